"""The stored models: everything that a model folder holds, for each kind, and how it is saved."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from zoo import kinds
from zoo._core.errors import ZooError
from zoo._core.files import staging
from zoo._core.validation import Fields, check_text
from zoo.data import tasks
from zoo.data.language_codes import Pair
from zoo.data.processors.audio import AudioProcessor
from zoo.data.processors.features import FeatureProcessor
from zoo.data.processors.prompter import Prompter
from zoo.data.processors.text import TextProcessor
from zoo.data.processors.words import WordProcessor
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.decoding.options import DecodingOptions
from zoo.pretrained import tokenizer_file
from zoo.pretrained.folder import CARD, CONFIG, WEIGHTS

if TYPE_CHECKING:
    from zoo.kinds.base import Kind

FORMAT_VERSION = 3
MODES = ("raw", "prose", "by_prefix")
_FILES = (CONFIG, WEIGHTS, CARD, *tokenizer_file.TOKENIZERS)
_SUMMARISE = re.compile(r"\s*summari[sz]e\b", re.IGNORECASE)
_TRANSLATE = re.compile(r"\s*translate\b", re.IGNORECASE)


@dataclass(frozen=True)
class StoredModel:
    """A network (`model`), its `tokenizer`, its default `decoding`, and its `card` in Markdown."""

    model: Any
    tokenizer: Any
    decoding: DecodingOptions = field(default_factory=DecodingOptions)
    card: str = ""

    def __post_init__(self) -> None:
        if target_side(self.tokenizer).size > self.model.config.vocabulary_size:
            raise ZooError("the tokenizer has more pieces than the model's vocabulary")

    def save(self, folder: str | Path, overwrite: bool = False, dtype: str = "float32") -> None:
        """Writes the model to `folder`, with weights of this `dtype`. An existing model is replaced
        only with `overwrite`. Adapters are merged in, and int8 weights are dequantised."""
        import safetensors.numpy

        from zoo.models.weights import plain_weights  # The model has imported Keras already.

        folder = Path(folder)
        check_can_save(folder, overwrite)
        arrays = {name: np.asarray(x, dtype, order="C") for name, x in plain_weights(self.model)}
        files = contents(self, CONFIG, {"format_version": FORMAT_VERSION})
        # Nothing is replaced until all is written. The config goes last, to mark completion.
        with staging(folder) as scratch:
            (scratch / WEIGHTS).write_bytes(safetensors.numpy.save(arrays))
            for name, content in files.items():
                (scratch / name).write_bytes(content)
            for name in (WEIGHTS, *files):
                (scratch / name).replace(folder / name)

    @property
    def kind_name(self) -> str:
        """The kind's key in `zoo.kinds.MODULES`. For a `Seq2Seq` it is the config's `source`."""
        return self.model.config.source

    @property
    def kind(self) -> "Kind":
        return kinds.named(self.kind_name)

    @functools.cached_property
    def processor(self) -> Any:
        return self._processor()

    def _processor(self) -> Any:
        raise NotImplementedError


class Confidence(NamedTuple):
    """How sure a model was of its outputs for validation data, as log-probabilities per token.

    Attributes:
        usual: the median.
        low: the level below which an output gets a warning.
    """

    usual: float
    low: float


@dataclass(frozen=True)
class TextModel(StoredModel):
    """A model from text to text.

    It holds the Keras `model`, its `tokenizer`, its default `decoding` options and its model
    `card`. `save` writes a folder that `zoo.load` opens.

    Attributes:
        prefix: text that goes before each source, such as a T5 task prefix.
        task: a task of the `text_to_text` recipe. It decides how data is read and scored.
        symbols: the labels of a parsing or multi-label task, to which the search is constrained.
        mode: `"raw"` passes each input and output through whole and unchanged. `"prose"` splits
            the input into sentences, and protects markup. `"by_prefix"` is for T5: it means prose
            if the prefix starts with `translate`, and otherwise raw.
        split: `"none"` turns off sentence splitting, so that a prose model gets each line whole, if
            it fits. It also stops a summariser from cutting a long input into parts.
        chat_template: a language model's chat template, in Jinja.
        language_pairs: the ISO 639-1 codes of all the pairs that it translates, such as
            `[("en", "de")]`. Any other pair is refused. Empty if they are not known.
        confidence: how sure it usually is, if a recipe has recorded that.

    Example:
        >>> from pathlib import Path
        >>> import keras
        >>> from zoo import data, inference, models  # Importing `models` registers its classes.
        >>> network = keras.saving.load_model("network.keras")  # a Seq2Seq
        >>> tokenizer = data.Tokenizer.load(Path("pieces.model"))
        >>> inference.TextModel(network, tokenizer, mode="prose").save("runs/mine")
    """

    prefix: str = ""
    task: str | None = None
    symbols: Sequence[str] = ()
    mode: str = "raw"
    split: str = "auto"
    chat_template: str = ""
    language_pairs: Sequence[Pair] = ()
    confidence: Confidence | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_text(self.prefix, "prefix")
        tasks.check_task(self.task)
        if self.mode not in MODES:
            raise ZooError(f"mode must be one of {', '.join(MODES)}, not {self.mode!r}")
        if self.mode == "prose" and self.task not in (None, "summarisation"):
            raise ZooError(f"an input for {self.task} cannot be split, so it cannot be prose")

    @property
    def kind_name(self) -> str:
        return "text"

    def source_ids(self, text: str) -> list[int]:
        """Returns the encoder's input for `text`: any prefix, the text's tokens, the end token."""
        return self.processor.encode(text)["source"]

    def target_ids(self, text: str) -> list[int]:
        """Returns the decoder's training target for `text`, including the end token."""
        return self.processor.target(text)

    @property
    def role(self) -> str | None:
        """`"translator"` if its input is handled as prose, `"summariser"`, or else None."""
        if self.mode == "prose":
            return "translator"
        if self.is_base_language_model:
            return None
        prefix = self.prefix if self.mode == "by_prefix" else ""
        if self.task == "summarisation" or _SUMMARISE.match(prefix):
            return "summariser"
        return "translator" if _TRANSLATE.match(prefix) and not self.task else None

    @property
    def is_base_language_model(self) -> bool:
        """Whether this is a base language model, which has no marker for the end of a source."""
        return self.model.config.is_language_model and not self.tokenizer.source_end

    def _processor(self) -> TextProcessor:
        is_prose = self.role == "translator"
        has_task = self.prefix or self.task or self.model.config.is_language_model
        return TextProcessor(
            self.tokenizer,
            self.model.config,
            self.prefix,
            self.task,
            is_prose=is_prose,
            splits=is_prose and self.split != "none",
            reads_prefix=self.mode == "by_prefix" and not has_task,
            language_pairs=self.language_pairs,
        )


def text_settings(stored: TextModel) -> dict[str, Any]:
    """Returns what a text model's folder records besides its weights, tokenizer and decoding."""
    names = ("prefix", "task", "symbols", "mode", "split", "chat_template")
    return {name: getattr(stored, name) for name in names} | {
        "language_pairs": ["-".join(pair) for pair in stored.language_pairs],
        "confidence": stored.confidence and stored.confidence._asdict(),
    }


def read_text_settings(config: Fields, end_id: int) -> dict[str, Any]:
    return {
        "prefix": config.need("prefix", str),
        "task": config.get("task", None, str),
        "symbols": tuple(config.get("symbols", [], list[str])),
        "mode": config.get("mode", "") or _migrated_mode(config, end_id),
        "split": "none" if config.get("split", "auto") == "none" else "auto",
        "chat_template": config.get("chat_template", ""),
        "language_pairs": _read_language_pairs(config),
        "confidence": _read_confidence(config.section("confidence")),
    }


def _read_language_pairs(config: Fields) -> tuple[Pair, ...]:
    pairs = []
    for pair in config.get("language_pairs", [], list[str]):
        if not (match := re.fullmatch("([^-]+)-([^-]+)", pair)):
            raise ZooError(f"language_pairs in {config.file} has {pair!r:.40}, not such as 'en-de'")
        pairs.append((match[1], match[2]))
    return tuple(pairs)


def _read_confidence(recorded: Fields) -> Confidence | None:
    if not recorded.values:
        return None
    return Confidence(recorded.need("usual", float), recorded.need("low", float))


def _migrated_mode(config: Fields, end_id: int) -> str:
    """Infers the mode of a folder that was saved before `mode` existed, keeping its behaviour."""
    if config.get("split", "auto") == "sentences":
        return "prose"
    decoder = config.section("architecture").section("config").get("decoder", "")
    has_source_end = config.section("tokenizer").get("source_end", [])
    if config.get("task", "") or (decoder == "language_model" and not has_source_end):
        return "raw"
    # Format version 1 lacks `translates`. Only T5 had prefixes then, and its end token is 1.
    translates = config.get("translates", end_id != 1)
    summarises = _SUMMARISE.match(config.need("prefix", str))
    return "prose" if translates and not summarises else "by_prefix"


@dataclass(frozen=True)
class SpeechModel(StoredModel):
    """A speech recogniser. Its `prompter`, if any, supplies the language and task tokens.

    It holds the Keras `model`, its `tokenizer`, its default `decoding` options and its model
    `card`. `save` writes a folder that `zoo.load` opens.

    Example:
        See `zoo.training.new_speech_model`.
    """

    prompter: Prompter | None = None

    def _processor(self) -> AudioProcessor:
        return AudioProcessor(self.tokenizer, self.model.config, self.prompter or Prompter())


def with_language(stored: SpeechModel, language: str | None, **options: bool) -> SpeechModel:
    """Returns the model with `language` as its default. See `Prompter.with_language`."""
    if stored.prompter is None:
        return stored
    return replace(stored, prompter=stored.prompter.with_language(language, **options))


@dataclass(frozen=True)
class FeatureModel(StoredModel):
    """A model from series of vectors to text: a `Seq2Seq` with `source="features"`.

    It holds the Keras `model`, its `tokenizer`, its default `decoding` options and its model
    `card`. `save` writes a folder that `zoo.load` opens.

    Example:
        >>> from zoo import data, inference, models
        >>> tokenizer = data.Tokenizer.learn(["rises", "falls"], size=20, kind="word")
        >>> config = models.ModelConfig(source="features", vocabulary_size=tokenizer.size)
        >>> network = models.Seq2Seq(config)  # Train it with `fit`.
        >>> inference.FeatureModel(network, tokenizer).save("runs/trends")
    """

    def _processor(self) -> FeatureProcessor:
        return FeatureProcessor(self.tokenizer, self.model.config)


@dataclass(frozen=True)
class LabelModel(StoredModel):
    """A classifier or a tagger. `labels` names its outputs, in order.

    It holds the Keras `model`, its `tokenizer`, its default `decoding` options and its model
    `card`. `save` writes a folder that `zoo.load` opens.

    Example:
        See `zoo.training.new_label_model`.
    """

    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_labels(self.labels, self.model.config.num_labels)

    @property
    def kind_name(self) -> str:
        return "tagger" if self.tags_words else "classifier"

    @property
    def tags_words(self) -> bool:
        return self.model.tags_words

    def _processor(self) -> WordProcessor:
        return WordProcessor(self.tokenizer, self.model.config, self.labels)


@dataclass(frozen=True)
class DetectorModel(StoredModel):
    """An object detector. It has no tokenizer, and `labels` names its classes, in order.

    Example:
        >>> from zoo import inference, models
        >>> network = models.SetPredictor(models.DetectorConfig(num_labels=2))
        >>> inference.DetectorModel(network, labels=["cat", "dog"]).save("runs/pets")
    """

    tokenizer: None = None
    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        _check_labels(self.labels, self.model.config.num_labels)

    @property
    def kind_name(self) -> str:
        return "detector"

    def _processor(self) -> Any:
        from zoo.data.processors.image import PictureProcessor  # Only pictures need Pillow.

        return PictureProcessor(self.model.config)


def _check_labels(labels: Sequence[str], count: int) -> None:
    for label in labels:
        check_text(label, "a label")
    if len(labels) != count:
        raise ZooError(f"the model has {count} labels; give a name for each")


def contents(stored: StoredModel, config_name: str, header: dict[str, Any]) -> dict[str, bytes]:
    """Returns a folder's files by name, except for the weights. The config comes last."""
    config = header | {
        "kind": stored.kind_name,
        "architecture": stored.model.architecture(),
        "tokenizer": stored.tokenizer and tokenizer_file.describe(stored.tokenizer),
        "decoding": stored.decoding.changed(),
    }
    config |= stored.kind.settings(stored)
    files = {stored.tokenizer.file_name: stored.tokenizer.proto} if stored.tokenizer else {}
    files[CARD] = stored.card.encode(errors="replace")
    files[config_name] = (json.dumps(config, indent=2, default=np.generic.item) + "\n").encode()
    return files


def check_can_save(folder: Path, overwrite: bool) -> None:
    """Raises `ZooError` if `folder` is a file, or holds a model's files without `overwrite`."""
    if folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder} is a file; name a folder")
    for name in _FILES:
        if (folder / name).exists() and not overwrite:
            raise ZooError(
                f"{folder} already holds {name}; name another folder, or use --overwrite"
            )
