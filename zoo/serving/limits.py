"""The limits of a server, and the checks of uploads that are larger than they look."""

import contextlib
import io
import zipfile
from dataclasses import dataclass

from zoo._core.errors import ZooError
from zoo._core.validation import bounded, check_fields

TEXT_BYTES = 1_000_000  # in a request that has no file
MOST_TEXTS = 1024  # in a list
IDLE_SECONDS = 30  # for which a client may pause while it sends


class TooLargeError(ZooError):
    """An input is past one of the server's limits."""


@dataclass(frozen=True)
class Limits:
    """See docs/server.md. Each field is a flag of `zoo serve`."""

    max_requests: int = bounded(64, 1, 4096)
    max_upload_mb: float = bounded(50.0, 0.001, 100_000)
    max_audio_minutes: float = bounded(120.0, 0.001)

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def upload_bytes(self) -> int:
        return round(self.max_upload_mb * 1e6)

    def check_seconds(self, seconds: float) -> None:
        if seconds > 60 * self.max_audio_minutes:
            limit = f"{self.max_audio_minutes:g} minutes"
            raise TooLargeError(f"the audio is longer than this server's limit of {limit}")

    def check_unpacked_size(self, content: bytes) -> None:
        """Refuses a zip file by the sizes that it lists. Its parser reads no more than those, and
        reports a damaged file."""
        errors = (zipfile.BadZipFile, NotImplementedError, OSError, ValueError)
        size = 0
        with contextlib.suppress(*errors), zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > self.upload_bytes:
            limit = f"{self.max_upload_mb:g} MB"
            raise TooLargeError(f"the document unpacks to more than this server's limit of {limit}")
