"""All that a model folder holds, for each kind of model, and how it is written."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from zoo.data import Tokenizer, tasks
from zoo.data.byte_pairs import BytePairTokenizer
from zoo.data.words import WordFeatures, WordTokenizer
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.files import staging
from zoo.models import Seq2Seq, Tagger
from zoo.models.labeller import Labeller
from zoo.models.weights import named_weights
from zoo.pretrained.backbone import WordPieces
from zoo.pretrained.whisper_tokens import WhisperTokens
from zoo.validation import check_text

FORMAT_VERSION = 1
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
_TOKENIZERS = (Tokenizer, BytePairTokenizer, WordFeatures, WordPieces)
_FILES = (CONFIG, WEIGHTS, CARD, *(kind.file_name for kind in _TOKENIZERS))


@dataclass(frozen=True)
class StoredModel:
    model: Any
    tokenizer: Any
    decoding: DecodingOptions = field(default_factory=DecodingOptions)
    card: str = ""

    def __post_init__(self) -> None:
        if self.tokenizer.size > self.model.config.vocabulary_size:
            raise ZooError("the tokenizer has more pieces than the model's vocabulary")

    def save(self, folder: str | Path, overwrite: bool = False, dtype: str = "float32") -> None:
        folder = Path(folder)
        check_free(folder, overwrite)
        weights = named_weights(self.model)
        config = {
            "format_version": FORMAT_VERSION,
            "architecture": self.model.architecture(),
            "decoding": self.decoding.changed(),
            **self._own_config(),
        }
        contents = {
            WEIGHTS: safetensors.numpy.save(
                {name: np.ascontiguousarray(x.numpy(), dtype) for name, x in weights.items()}
            ),
            self.tokenizer.file_name: self.tokenizer.proto,
            CARD: self.card.encode(errors="replace"),
            CONFIG: (json.dumps(config, indent=2, default=np.generic.item) + "\n").encode(),
        }
        # Nothing is replaced until all is written. The config goes last: it marks a whole model.
        with staging(folder) as scratch:
            for name, content in contents.items():
                (scratch / name).write_bytes(content)
            for name in contents:
                (scratch / name).replace(folder / name)

    def _own_config(self) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class TextModel(StoredModel):
    """A model from text to text.

    Attributes:
        prefix: goes before each source, as T5's tasks do.
        task: one of `text_to_text`'s. It settles how data is read and scored.
        symbols: that task's labels, for parsing and multi-label. The search is held to them.
    """

    model: Seq2Seq
    tokenizer: Tokenizer
    prefix: str = ""
    task: str | None = None
    symbols: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_text(self.prefix, "prefix")
        tasks.check_task(self.task)

    def source_ids(self, text: str) -> list[int]:
        encode, end = self.tokenizer.encode, self.model.config.end_id
        return [*encode(self.prefix), *encode(tasks.as_source(self.task, text)), end]

    def target_ids(self, text: str) -> list[int]:
        return [*self.tokenizer.encode(text), self.model.config.end_id]

    def _own_config(self) -> dict[str, Any]:
        return {"prefix": self.prefix, "task": self.task, "symbols": list(self.symbols)}


@dataclass(frozen=True)
class SpeechModel(StoredModel):
    """A speech recogniser. `whisper` is set for one that takes Whisper's prompts."""

    model: Seq2Seq
    tokenizer: Tokenizer | BytePairTokenizer
    whisper: WhisperTokens | None = None

    def _own_config(self) -> dict[str, Any]:
        return {"whisper": self.whisper and asdict(self.whisper)}


@dataclass(frozen=True)
class LabelModel(StoredModel):
    """A classifier or a tagger. `labels` names its outputs, in order."""

    model: Labeller
    tokenizer: WordTokenizer
    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for label in self.labels:
            check_text(label, "a label")
        if len(self.labels) != self.model.config.num_labels:
            raise ZooError(f"the model has {self.model.config.num_labels} labels to name")

    @property
    def tags_words(self) -> bool:
        return isinstance(self.model, Tagger)

    def _own_config(self) -> dict[str, Any]:
        return {"kind": "tagger" if self.tags_words else "classifier", "labels": list(self.labels)}


def check_free(folder: Path, overwrite: bool) -> None:
    """Raises `ZooError` if saving to `folder` would replace something unasked."""
    if folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder} is a file; name a folder")
    for name in _FILES:
        if (folder / name).exists() and not overwrite:
            raise ZooError(
                f"{folder} already holds {name}; name another folder, or use --overwrite"
            )
