"""The model folder: a config, weights, a tokenizer and a card. docs/models.md gives the format."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from zoo.data import Tokenizer
from zoo.data.byte_pairs import BytePairTokenizer
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError, first_line
from zoo.files import staging
from zoo.models import ModelConfig, Seq2Seq
from zoo.models.weights import assign_weights, named_weights
from zoo.pretrained.whisper_tokens import WhisperTokens
from zoo.validation import check_names, check_text

FORMAT_VERSION = 1
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
FILES = (CONFIG, WEIGHTS, CARD, Tokenizer.file_name, BytePairTokenizer.file_name)


@dataclass(frozen=True)
class StoredModel:
    """All that a model folder holds."""

    model: Seq2Seq
    tokenizer: Tokenizer | BytePairTokenizer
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
                {
                    name: np.ascontiguousarray(weight.numpy(), dtype)
                    for name, weight in weights.items()
                }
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
        return {}


@dataclass(frozen=True)
class TextModel(StoredModel):
    """`prefix` goes before each source, as T5's tasks do."""

    tokenizer: Tokenizer
    prefix: str = ""

    def _own_config(self) -> dict[str, Any]:
        return {"prefix": self.prefix}


@dataclass(frozen=True)
class SpeechModel(StoredModel):
    """`whisper` is set for a model that takes Whisper's prompts."""

    whisper: WhisperTokens | None = None

    def _own_config(self) -> dict[str, Any]:
        return {"whisper": self.whisper and asdict(self.whisper)}


def check_free(folder: Path, overwrite: bool) -> None:
    """Raises `ZooError` if saving to `folder` would replace something unasked."""
    if folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder} is a file; name a folder")
    for name in FILES:
        if (folder / name).exists() and not overwrite:
            raise ZooError(
                f"{folder} already holds {name}; name another folder, or use --overwrite"
            )


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{CONFIG} is not valid JSON ({first_line(error)})") from None
    if not isinstance(config, dict):
        raise ZooError(f"{CONFIG} is not a JSON object")
    return config


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    if not (folder / WEIGHTS).is_file():
        raise ZooError(f"{WEIGHTS} is missing")
    try:
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ZooError(f"{WEIGHTS} is damaged ({first_line(error)})") from None


def check_size(config: ModelConfig, arrays: dict[str, np.ndarray]) -> None:
    """Refuses, before anything is allocated, a config that claims far more than the file holds."""
    heads = config.num_heads * config.head_dim if config.head_dim else config.hidden_dim
    depth = config.num_encoder_layers + config.num_decoder_layers
    rows = config.vocabulary_size + depth * (heads + config.intermediate_dim)
    # A subclassed block may have fewer weights than ours, so this is a loose lower bound.
    if rows * config.hidden_dim > 4 * sum(array.size for array in arrays.values()):
        raise ZooError(f"{CONFIG} describes a larger model than {WEIGHTS} holds")


def read_folder(folder: Path, config: dict[str, Any]) -> TextModel | SpeechModel:
    architecture = {
        key: config["architecture"][key] for key in ("config", "encoder_block", "decoder_block")
    }
    arrays = read_weights(folder)
    check_names(ModelConfig, architecture["config"])
    check_size(ModelConfig(**architecture["config"]), arrays)
    model = Seq2Seq.from_config(architecture)
    assign_weights(model, arrays)
    check_names(DecodingOptions, config["decoding"])
    decoding = DecodingOptions(**config["decoding"])
    card = (folder / CARD).read_text("utf-8", errors="replace") if (folder / CARD).is_file() else ""
    if config.get("whisper"):
        byte_pairs = BytePairTokenizer((folder / BytePairTokenizer.file_name).read_bytes())
        return SpeechModel(model, byte_pairs, decoding, card, WhisperTokens(**config["whisper"]))
    tokenizer = Tokenizer.load(folder / Tokenizer.file_name)
    if model.config.source == "audio":
        return SpeechModel(model, tokenizer, decoding, card)
    check_text(config["prefix"], "prefix")
    return TextModel(model, tokenizer, decoding, card, config["prefix"])
