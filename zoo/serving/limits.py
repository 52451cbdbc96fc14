"""The limits of a server, and the checks of uploads that are larger than they look."""

import io
import zipfile
from dataclasses import dataclass

from zoo._core.errors import ZooError
from zoo._core.validation import bounded, check_fields

TEXT_BYTES = 1_000_000  # in a request that has no file
MOST_TEXTS = 1024  # in a list
IDLE_SECONDS = 30  # for which a client may pause while it sends or reads


class TooLargeError(ZooError):
    """An input is past one of the server's limits."""


@dataclass(frozen=True)
class Limits:
    """See docs/server.md. Each field is a flag of `zoo serve`."""

    max_requests: int = bounded(64, 1, 4096)
    max_upload_mb: float = bounded(50.0, 0.001, 100_000)
    max_document_mb: float = bounded(5.0, 0.001, 100_000)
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

    def check_document(self, content: bytes, file_format: str) -> None:
        """A parsed document takes many times its size in memory, so its limit is lower than an
        upload's. Most of a Word file is pictures and styles, so that has an upload's, unpacked."""
        if file_format == "docx":
            size, limit, what = _unpacked_size(content), self.max_upload_mb, "unpacks to"
        else:
            size, limit, what = len(content), self.max_document_mb, "is"
        if size > limit * 1e6:
            raise TooLargeError(
                f"the document {what} more than this server's limit of {limit:g} MB"
            )


def _unpacked_size(content: bytes) -> int:
    """Adds the sizes that a zip file lists. Its parser reads no more, and reports any damage."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        return 0
