"""A model's files, whether they are on disk or still on the Hub."""

from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import safetensors

from zoo.errors import UnsupportedError, ZooError, first_line
from zoo.fields import Fields
from zoo.files import fingerprint

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
Arrays: TypeAlias = dict[str, np.ndarray]


class Folder(NamedTuple):
    """With a `repository`, each file is downloaded when it is first asked for. So a model whose
    config we refuse costs no large download."""

    path: Path
    repository: str | None = None

    @property
    def fingerprint(self) -> str:
        """Changes when the model does. The Hub's cache has a folder for each revision."""
        return str(self.path) if self.repository else fingerprint(self.path.iterdir())

    def has(self, name: str) -> bool:
        if self.repository and not (self.path / name).is_file():
            from zoo.store.hub import fetch  # slow to import

            fetch(self.repository, name, revision=self.path.name)
        return (self.path / name).is_file()

    def read(self, name: str) -> bytes:
        if not self.has(name):
            raise ZooError(f"{name} is missing")
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise ZooError(f"{name}: {error.strerror}") from None

    def fields(self, name: str = CONFIG) -> Fields:
        return Fields.parse(self.read(name), name)

    def weights(self) -> Arrays:
        if not self.has(WEIGHTS):
            others = (f"{WEIGHTS}.index.json", "pytorch_model.bin")
            if self.repository or any(map(self.has, others)):
                raise UnsupportedError(f"its weights are not in one file, {WEIGHTS}")
            raise ZooError(f"{WEIGHTS} is missing")
        try:
            with safetensors.safe_open(self.path / WEIGHTS, "numpy") as file:
                return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, OSError) as error:
            raise ZooError(f"{WEIGHTS} cannot be read ({first_line(error)})") from None
