"""The models known by name, and how a name becomes a folder."""

import re
from pathlib import Path

from zoo._core.errors import ZooError
from zoo.pretrained.folder import CONFIG, Folder

BUNDLED_TRANSLATOR = "multi30k-en-de"
T5_SMALL = "google-t5/t5-small"
T5_PAIRS = (("en", "de"), ("en", "fr"), ("en", "ro"))  # all that the original T5 models learnt
DEFAULT_TRANSCRIBER = "openai/whisper-base"
DEFAULT_CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_DETECTOR = "facebook/detr-resnet-50"
BUNDLED = Path(__file__).parent / "bundled"
_MULTI30K, _APACHE, _MIT = "non-commercial", "Apache-2.0", "MIT"
# Each model's licence and description, for `zoo list`.
CATALOGUE = {
    BUNDLED_TRANSLATOR: (_MULTI30K, "bundled; English to German, picture captions only"),
    "multi30k-en-de-ctc": (_MULTI30K, "bundled; the same in one pass: faster, less accurate"),
    "multi30k-en-de-nat": (_MULTI30K, "bundled; a parallel decoder whose length you can set"),
    "an4": ("free, with credit", "bundled; speech of spelt letters, numbers and a few commands"),
    "an4-nat": ("free, with credit", "bundled; the same in one pass, with word times"),
    "Helsinki-NLP/opus-mt-en-de": ("CC-BY-4.0", "300 MB; English to German. Most pairs have one"),
    "facebook/m2m100_418M": (_MIT, "1.9 GB; translates among 100 languages"),
    "facebook/nllb-200-distilled-600M": ("CC-BY-NC-4.0, non-commercial", "2.5 GB; among 200"),
    "facebook/mbart-large-50-many-to-many-mmt": ("see its page", "2.4 GB; among 50"),
    T5_SMALL: (_APACHE, "240 MB; the default for English to German, French or Romanian; summaries"),
    "google/flan-t5-small": (_APACHE, "310 MB; follows instructions"),
    "google/flan-t5-base": (_APACHE, "990 MB; follows instructions"),
    "facebook/bart-base": (_APACHE, "560 MB; fills <mask>, and is a start for fine-tuning"),
    "facebook/bart-large-cnn": (_MIT, "1.6 GB; summaries of English news"),
    "openai/whisper-tiny": (_APACHE, "150 MB; speech in 99 languages"),
    "openai/whisper-base": (_APACHE, "290 MB; speech in 99 languages"),
    "openai/whisper-small": (_APACHE, "970 MB; speech in 99 languages"),
    "openai/whisper-large-v3-turbo": (_MIT, "1.6 GB; most accurate on speech; does not translate"),
    "facebook/wav2vec2-base-960h": (_APACHE, "380 MB; English speech in one pass, as capitals"),
    "openai-community/gpt2": (_MIT, "550 MB; continues a text, in English"),
    DEFAULT_CHAT: (_APACHE, "270 MB; chats, in English"),
    DEFAULT_DETECTOR: (_APACHE, "170 MB; finds 80 kinds of object in pictures"),
}


def is_served(model: str | Path | None) -> bool:
    """Whether `model` is the address of a model on TF Serving."""
    return isinstance(model, str) and model.lower().startswith("grpc://")


def locate(model: str | Path) -> Folder:
    """Returns the folder of a bundled name, a path or a Hub id, which may end in `@revision`."""
    if is_served(model):
        raise ZooError(
            f"{model} has its weights on a server, so it cannot be trained, or be a teacher, a "
            "draft or a reranker; give the model that it was exported from"
        )
    if isinstance(model, str) and model in CATALOGUE and (BUNDLED / model).is_dir():
        return Folder(BUNDLED / model)
    path = Path(model).expanduser()
    if path.is_dir():
        return Folder(path)
    if path.exists():
        raise ZooError(f"{model} is a file; give the model's folder")
    if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@\w[\w./-]*)?", model):
        from zoo.pretrained.hub import fetch  # slow to import

        repository, _, revision = model.partition("@")
        if config := fetch(repository, CONFIG, revision or None, first=True):
            return Folder(config.parent, repository)
    raise ZooError(f"no model or folder named {str(model)!r}; `zoo list` shows the known models")
