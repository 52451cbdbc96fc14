"""Opens any model: one of our folders, or a checkpoint of a family that we import."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from zoo.errors import ZooError, first_line
from zoo.models.base import UnknownBlockError
from zoo.pretrained.catalogue import locate
from zoo.pretrained.folder import read_config, read_folder
from zoo.pretrained.stored import CONFIG, FORMAT_VERSION, StoredModel, TextModel
from zoo.pretrained.t5 import read_t5
from zoo.pretrained.whisper import read_whisper

_IMPORTERS: dict[str, Callable[..., StoredModel]] = {
    "t5": read_t5,
    "whisper": read_whisper,
}


def load_model(name: str | Path) -> StoredModel:
    """Reads a bundled name, a folder or a Hub id. It runs no code from the model's files."""
    folder = locate(name)
    if not (folder / CONFIG).is_file():
        raise ZooError(f"{name} is not a model folder: it has no {CONFIG}")
    with _blamed_on(name):
        config = read_config(folder)
        family = config.get("model_type")
        version = None if family else int(config["format_version"])
    if version is None and str(family) not in _IMPORTERS:
        raise ZooError(f"{name} is a {family!r} model; those that load are {', '.join(_IMPORTERS)}")
    if version is not None and version > FORMAT_VERSION:
        raise ZooError(f"{name} has format version {version}; upgrade seq2seq-zoo to open it")
    with _blamed_on(name):
        return _IMPORTERS.get(str(family), read_folder)(folder, config)


def load_text_model(name: str | Path) -> TextModel:
    loaded = load_model(name)
    if not isinstance(loaded, TextModel):
        raise ZooError(f"{name} is not a model from text to text, which this needs")
    return loaded


@contextlib.contextmanager
def _blamed_on(name: str | Path) -> Iterator[None]:
    try:
        yield
        return
    except UnknownBlockError as error:
        raise ZooError(f"{name}: {error}") from None
    except KeyError as error:
        problem = f"{CONFIG} lacks {error}"
    except OSError as error:
        problem = f"{Path(error.filename or '').name}: {error.strerror}"
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        problem = first_line(error)
    raise ZooError(f"{name} is damaged: {problem}; copy, download or train the model again")
