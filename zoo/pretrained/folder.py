"""A model's files, whether they are on disk or still on the Hub."""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.files import fingerprint
from zoo._core.validation import Fields
from zoo.pretrained.weight_files import tensors_in

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
LITE_CONFIG, LITE_MODEL = "litert.json", "model.tflite"
_WEIGHT_FILES = (
    WEIGHTS,
    f"{WEIGHTS}.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
Arrays: TypeAlias = dict[str, Any]  # Each value is a NumPy array or a `LazyArray`.

# All that loading a model may read. Users also keep outputs and scores in a model's folder.
MODEL_FILES = (
    "README.md",
    "*.model",
    "*.safetensors",
    "*.spm",
    "*.tflite",
    "*.index.json",
    "pytorch_model*.bin",
    "config.json",
    "generation_config.json",
    "litert.json",
    "preprocessor_config.json",
    "processor_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "merges.txt",
    "pieces.json",
    "special_tokens_map.json",
    "target_vocab.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "wordpieces.json",
    "words.json",
)
_SMALL_BYTES = 2**24


class Folder(NamedTuple):
    """A model's folder. With a Hub `repository`, each file is downloaded on first use, so refusing
    a model's config costs no large download."""

    path: Path
    repository: str | None = None

    @property
    def fingerprint(self) -> str:
        """A key that changes with the model, and not with other files in its folder."""
        if self.repository:
            return str(self.path)  # The Hub's cache has a folder for each revision.
        paths = sorted(x for pattern in MODEL_FILES for x in self.path.glob(pattern))
        return repr([(path.name, _version(path)) for path in paths if path.is_file()])

    def has(self, name: str, required: bool = False) -> bool:
        """Whether the model has this file. If the Hub cannot be asked, a cache that holds the
        weights is taken to be whole, unless the file is `required`."""
        if self.repository and not (self.path / name).is_file():
            from zoo.pretrained import hub  # slow to import

            fetch = hub.fetch if required or not self._stored_weights() else hub.fetch_if_online
            fetch(self.repository, name, self.path.name)
        return (self.path / name).is_file()

    def read(self, name: str) -> bytes:
        if not self.has(name, required=True):
            raise ZooError(f"{name} is missing")
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise ZooError(f"{name}: {error.strerror}") from None

    def fields(self, name: str = CONFIG, optional: bool = False) -> Fields:
        is_absent = optional and not self.has(name)
        return Fields({}, name) if is_absent else Fields.parse(self.read(name), name)

    def weights(self) -> Arrays:
        for name in self._stored_weights() or filter(self.has, _WEIGHT_FILES):
            if not name.endswith(".json"):
                return tensors_in(self.path / name)
            shards = sorted(set(self.fields(name).need("weight_map", dict[str, str]).values()))
            for shard in shards:
                if Path(shard).name != shard or not self.has(shard, required=True):
                    raise ZooError(f"{shard}, which {name} lists, is missing")
            return {k: x for shard in shards for k, x in tensors_in(self.path / shard).items()}
        if self.repository or any(self.path.glob("*_model.*")):
            raise UnsupportedError("its weights are neither safetensors nor PyTorch's")
        raise ZooError(f"{WEIGHTS} is missing")

    def _stored_weights(self) -> list[str]:
        """Returns the weight files that are on disk already, so no second copy is downloaded."""
        return [name for name in _WEIGHT_FILES if (self.path / name).is_file()]


def _version(path: Path) -> str:
    """Identifies a large file by its time, and a small one by content, which a reinstall keeps."""
    if path.stat().st_size <= _SMALL_BYTES and os.access(path, os.R_OK):
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return fingerprint([path])
