"""The `--output_dir` of `zoo transcribe`, in which a command can resume after a kill."""

import dataclasses
import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import fingerprint, write_atomically
from zoo._core.validation import Fields

logger = logging.getLogger(__name__)

_RECORDS = ".zoo"  # the subfolder that has a `Record` for each transcript


@dataclasses.dataclass(frozen=True)
class Record:
    """How a transcript was made.

    Attributes:
        recording: the recording's SHA-256, or "" for a pipe or a file that changed while read.
        transcript: the SHA-256 of the transcript, as it was written.
        options: the value of each flag that can change a transcript.
        warnings, damaged: those of the `Transcript`.
    """

    recording: str
    transcript: str
    options: Mapping[str, str]
    warnings: list[str]
    damaged: bool


class TranscriptFolder:
    """Writes each transcript with a `Record`, which later shows whether it can be kept.

    Args:
        outputs: the transcript's path for each recording.
        options: as in a `Record`.
    """

    def __init__(self, outputs: Mapping[Path, Path], options: Mapping[str, str]) -> None:
        self.outputs = outputs
        self._options = options
        self._states = {recording: _state(recording) for recording in outputs}
        recordings: dict[Path, Path] = {}
        for recording, output in outputs.items():
            if recordings.setdefault(output, recording) != recording:
                raise ZooError(f"{recordings[output]} and {recording} would both write {output}")

    def finished(self) -> dict[Path, Record]:
        """Returns the record of each recording that has a transcript. Raises `ZooError` for a file
        that is not known to be that recording's transcript, made with these options."""
        return {x: self._checked_record(x) for x, output in self.outputs.items() if output.exists()}

    def keep(self, recording: Path, record: Record) -> None:
        """Says that a finished transcript is kept, and repeats its warnings."""
        output = self.outputs[recording]
        if checksum(output) == record.transcript:
            logger.info(f"{output} is already done")
        else:
            logger.warning(f"{output} was changed after it was transcribed, and is kept as it is")
        for warning in record.warnings:
            logger.warning(f"{recording}: {warning}")

    def write(self, recording: Path, content: str, warnings: Sequence[str], damaged: bool) -> None:
        output, encoded = self.outputs[recording], content.encode()
        source = checksum(recording)
        if _state(recording) != self._states[recording]:
            source = ""  # It may have grown since it was read.
        written = hashlib.sha256(encoded).hexdigest()
        record = Record(source, written, self._options, list(warnings), damaged)
        # In this order, a kill never leaves a transcript without its record, or with another's.
        output.unlink(missing_ok=True)
        write_atomically(_record_path(output), json.dumps(dataclasses.asdict(record)).encode())
        write_atomically(output, encoded)

    def _checked_record(self, recording: Path) -> Record:
        output = self.outputs[recording]
        record = _read_record(_record_path(output))
        if record is None:
            cause = "nothing shows how it was made"
        elif not record.recording or record.recording != checksum(recording):
            cause = f"was not made from {recording} as it is now"
        elif changed := set(record.options.items()) ^ set(self._options.items()):
            cause = f"was made with another --{min(changed)[0]}"
        else:
            return record
        raise ZooError(f"{output} exists, and {cause}; move it away, or use --overwrite")


def checksum(path: Path) -> str:
    """Returns a file's SHA-256, or "" for a pipe or a file that is missing."""
    if not _is_file(path):
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _state(recording: Path) -> str:
    return fingerprint([recording]) if _is_file(recording) else ""


def _is_file(path: Path) -> bool:
    return str(path) != "-" and os.path.isfile(path)  # noqa: PTH113  It never raises.


def _record_path(output: Path) -> Path:
    return output.parent / _RECORDS / f"{output.name}.record"


def _read_record(path: Path) -> Record | None:
    try:
        fields = Fields.parse(path.read_bytes(), str(path))
        return Record(
            fields.need("recording", str),
            fields.need("transcript", str),
            fields.need("options", dict[str, str]),
            fields.need("warnings", list[str]),
            fields.need("damaged", bool),
        )
    except (OSError, ZooError):
        return None
