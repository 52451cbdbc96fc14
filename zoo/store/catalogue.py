"""The models known by name, and how a name becomes a folder."""

import re
from pathlib import Path

from zoo.errors import ZooError
from zoo.store.folder import CONFIG, Folder

DEFAULT_TRANSLATOR = "multi30k-en-de"
DEFAULT_TRANSCRIBER = "openai/whisper-base"
BUNDLED = Path(__file__).parents[1] / "pretrained" / "bundled"
CATALOGUE = {
    "multi30k-en-de": "bundled; English to German, picture captions only",
    "multi30k-en-de-nat": "bundled; the same task with the parallel decoder: faster, less exact",
    "an4": "bundled; speech of spelt letters, numbers and a few commands",
    "google-t5/t5-small": "240 MB download; English to German, French or Romanian, summaries",
    "google/flan-t5-small": "310 MB download; follows instructions",
    "google/flan-t5-base": "990 MB download; follows instructions",
    "facebook/bart-base": "560 MB download; fills <mask>, and is a start for fine-tuning",
    "facebook/bart-large-cnn": "1.6 GB download; summaries of English news",
    "openai/whisper-tiny": "150 MB download; speech in 99 languages",
    "openai/whisper-base": "290 MB download; speech in 99 languages",
    "openai/whisper-small": "970 MB download; speech in 99 languages",
}


def locate(model: str | Path) -> Folder:
    """The folder of a bundled name, a path or a Hub id."""
    if isinstance(model, str) and model in CATALOGUE and (BUNDLED / model).is_dir():
        return Folder(BUNDLED / model)
    path = Path(model).expanduser()
    if path.is_dir():
        return Folder(path)
    if path.exists():
        raise ZooError(f"{model} is a file; give the model's folder")
    if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model):
        from zoo.store.hub import fetch  # slow to import

        if config := fetch(model, CONFIG):
            return Folder(config.parent, model)
    raise ZooError(f"no model or folder named {str(model)!r}; `zoo list` shows the known models")
