"""Manages the folder that TF Serving watches: numbered versions, and the configs beside them."""

import contextlib
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig, ModelServerConfig

from zoo._core.errors import ZooError, first_line
from zoo._core.files import flush_folder, locked, write_atomically

logger = logging.getLogger(__name__)

MOUNT = "/models/"  # where the server sees the folder that holds the configs
_HEADER = "# `zoo export` adds models here. It leaves all that you write as it is.\n"
# Protobuf's parser keeps no positions. This finds closing brackets outside comments and strings.
_TOKEN = re.compile(r"""#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?P<end>[}>])""")
_BATCHING = """\
# Yours to tune: `zoo export` writes this file only where there is none.
# A request may have up to 1024 rows, which run 64 at a time.
max_batch_size { value: 1024 }
enable_large_batch_splitting { value: true }
max_execution_batch_size { value: 64 }
batch_timeout_micros { value: 2000 }
max_enqueued_batches { value: 100 }
"""


@contextlib.contextmanager
def unfinished_version(model_folder: Path) -> Iterator[Path]:
    """Yields a scratch folder to write in. The server ignores it, as its name is not a number."""
    if model_folder.exists() and not model_folder.is_dir():
        raise ZooError(f"{model_folder} is a file; name a folder")
    if (model_folder / "saved_model.pb").exists():
        raise ZooError(f"{model_folder} is one version; name the folder that holds the versions")
    _read_config(model_folder.parent)  # Report a damaged config before the slow tracing.
    model_folder.mkdir(parents=True, exist_ok=True)
    scratch = model_folder / ".unfinished"
    with locked(model_folder):
        shutil.rmtree(scratch, ignore_errors=True)  # A killed export may have left one.
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def publish(scratch: Path) -> Path:
    """Renames an `unfinished_version` to the next number, and lists its model in the configs."""
    folder = scratch.parent
    flush_folder(scratch)
    versions = [int(path.name) for path in folder.iterdir() if path.name.isdecimal()]
    version = scratch.rename(folder / str(max(versions, default=0) + 1))
    with locked(folder.parent):
        _list_model(folder.parent, folder.name)
        if not (batching := folder.parent / "batching.config").exists():
            write_atomically(batching, _BATCHING.encode())
        elif re.search(
            rb"(?mi)^[^#\n]*pad_variable_length_inputs\s*:\s*[t1]", batching.read_bytes()
        ):
            logger.warning(
                f"{batching} sets pad_variable_length_inputs, with which one mis-shaped request "
                "aborts the server; remove that line unless you trust every client"
            )
    return version


def _list_model(root: Path, name: str) -> None:
    """Adds the model to `models.config` if it is not there, and leaves all else as it stands."""
    path = root / "models.config"
    text, config = _read_config(root)
    models = config.model_config_list.config
    for model in models:
        if model.base_path == MOUNT + model.name and not (root / model.name).is_dir():
            logger.warning(
                f"{path} lists {model.name}, which has no folder here; unless the server has it "
                "from elsewhere, remove that entry, or the server will not start"
            )
    if name in [model.name for model in models]:
        return
    model = ModelConfig(name=name, base_path=MOUNT + name, model_platform="tensorflow")
    entry = f"  config {{\n{text_format.MessageToString(model, indent=4)}  }}\n"
    ends = [match.start() for match in _TOKEN.finditer(text) if match["end"]]
    if ends:  # The last bracket closes `model_config_list`, which is the only outer field.
        at = len(text[: ends[-1]].rstrip(" \t"))
    else:
        text = text or _HEADER
        at, entry = len(text), f"model_config_list {{\n{entry}}}\n"
    if not text[:at].endswith("\n"):
        entry = "\n" + entry
    if "\r\n" in text:
        entry = entry.replace("\n", "\r\n")
    write_atomically(path.resolve(), (text[:at] + entry + text[at:]).encode())


def _read_config(root: Path) -> tuple[str, ModelServerConfig]:
    """Returns the text of `models.config`, without any byte order mark, and what it says."""
    path = root / "models.config"
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        config = text_format.Parse(text, ModelServerConfig())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise ZooError(f"{path}:{first_line(error):.200}; fix or delete that file") from None
    if config.HasField("custom_model_config"):
        raise ZooError(f"{path} has a custom_model_config, so no model can be added to it")
    return text, config
