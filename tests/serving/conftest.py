import io

import numpy as np
import pytest
import soundfile

import zoo
from tests.serving.servers import CHECKPOINTS, TRANSLATOR, command
from tests.support import shared

LIMITS = ["--max_upload_mb=3", "--max_document_mb=0.1", "--max_audio_minutes=1"]
# The server must run without these, and may put no upload in a temporary file.
PRELUDE = (
    "import sys, tempfile, zoo; sys.modules['tensorflow'] = sys.modules['keras'] = None; "
    "tempfile.SpooledTemporaryFile.rollover = None; "
)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    models = [TRANSLATOR, "an4", f"whisper-1={CHECKPOINTS / 'whisper'}", CHECKPOINTS / "nllb"]
    flags = [*(f"--model={x}" for x in models), *LIMITS]
    with command(tmp_path_factory.mktemp("server"), *flags, prelude=PRELUDE) as running:
        yield running
        # No test's text, warning or mistake has reached the log.
        lines = running.log.read_text().splitlines()
        assert lines[-1].startswith("Listening on http://127.0.0.1:"), "\n".join(lines)


@pytest.fixture(scope="session")
def an4():
    return zoo.load("an4")


@pytest.fixture(scope="session")
def speech():
    """Three of AN4's clips with pauses between them, as 16-bit samples."""
    paths = sorted(shared("data/speech/an4/test").glob("an40[678]-fcaw*"))
    pause = np.zeros(40_000, "int16")
    return np.concatenate([x for y in paths for x in (soundfile.read(y, dtype="int16")[0], pause)])


@pytest.fixture(scope="session")
def wav(speech):
    soundfile.write(file := io.BytesIO(), speech, 16_000, format="WAV")
    return file.getvalue()
