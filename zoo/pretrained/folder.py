"""A model's files, whether they are on disk or still on the Hub."""

from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.files import fingerprint
from zoo._core.validation import Fields
from zoo.pretrained.weight_files import tensors_in

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
LITE_CONFIG, LITE_MODEL = "litert.json", "model.tflite"
Arrays: TypeAlias = dict[str, Any]  # Each value is a NumPy array or a `LazyArray`.


class Folder(NamedTuple):
    """A model's folder. With a Hub `repository`, each file is downloaded on first use, so refusing
    a model's config costs no large download."""

    path: Path
    repository: str | None = None

    @property
    def fingerprint(self) -> str:
        """A key that changes with the model. The Hub's cache has a folder for each revision."""
        return str(self.path) if self.repository else fingerprint(self.path.iterdir())

    def has(self, name: str) -> bool:
        if self.repository and not (self.path / name).is_file():
            from zoo.pretrained.hub import fetch  # slow to import

            fetch(self.repository, name, revision=self.path.name)
        return (self.path / name).is_file()

    def read(self, name: str) -> bytes:
        if not self.has(name):
            raise ZooError(f"{name} is missing")
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise ZooError(f"{name}: {error.strerror}") from None

    def fields(self, name: str = CONFIG, optional: bool = False) -> Fields:
        is_absent = optional and not self.has(name)
        return Fields({}, name) if is_absent else Fields.parse(self.read(name), name)

    def weights(self) -> Arrays:
        for name in (WEIGHTS, "pytorch_model.bin"):
            if self.has(name):
                return tensors_in(self.path / name)
            if self.has(index := f"{name}.index.json"):
                shards = sorted(set(self.fields(index).need("weight_map", dict[str, str]).values()))
                for shard in shards:
                    if Path(shard).name != shard or not self.has(shard):
                        raise ZooError(f"{shard}, which {index} lists, is missing")
                return {k: x for shard in shards for k, x in tensors_in(self.path / shard).items()}
        if self.repository or any(self.path.glob("*_model.*")):
            raise UnsupportedError("its weights are neither safetensors nor PyTorch's")
        raise ZooError(f"{WEIGHTS} is missing")
