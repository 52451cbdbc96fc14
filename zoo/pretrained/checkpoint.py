"""Reads a model's files, in our format or a published family's, for Keras or LiteRT to build."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from zoo import kinds
from zoo._core.errors import UnavailableError, UnsupportedError, ZooError
from zoo._core.validation import Fields
from zoo.config import ModelConfig
from zoo.pretrained import families
from zoo.pretrained.families import generation
from zoo.pretrained.families.base import Family
from zoo.pretrained.folder import CARD, CONFIG, WEIGHTS, Arrays, Folder
from zoo.pretrained.stored import FORMAT_VERSION, StoredModel

if TYPE_CHECKING:
    from zoo.kinds.base import Kind

logger = logging.getLogger(__name__)


class PlainDesign(NamedTuple):
    """The architecture of a network that its config describes in full."""

    config: Any


class Checkpoint(NamedTuple):
    """A model's files, read but not yet built.

    Attributes:
        design: its architecture, as its `kind` reads it.
        parts: the arguments of the stored model, other than the network.
        arrays: the weights, under the `family`'s names if there is one, or else under ours.
    """

    kind: "Kind"
    design: Any
    parts: dict[str, Any]
    arrays: Arrays
    family: Family | None = None

    def weights(self, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
        """Returns the arrays under our names and in our layout, given our weights' shapes."""
        return self.family.renamed(self.arrays, shapes) if self.family else self.arrays

    def stored(self, model: Any) -> StoredModel:
        return self.kind.stored_class(model, **self.parts)


@contextlib.contextmanager
def blame_files(name: str | Path) -> Iterator[None]:
    """Reports a reader's `ZooError` as a fault of the model's files. A bug keeps its traceback."""
    try:
        yield
    except UnavailableError:
        raise
    except UnsupportedError as error:
        raise ZooError(f"{name} is not supported: {error}") from None
    except ZooError as error:
        raise ZooError(
            f"{name} is damaged: {error}; copy, download or train the model again"
        ) from None


def kind_of(config: Fields) -> "Kind":
    """Returns the kind of model that a `config.json` declares, in our format or a family's."""
    if "format_version" not in config.values:
        return kinds.named(_family_of(config).kind)
    # Before format version 3, a `Seq2Seq` recorded only its source.
    source = config.section("architecture").section("config").get("source", "text")
    name = config.get("kind", source)
    if name not in kinds.MODULES:
        raise UnsupportedError(f"it is of the kind {name!r}; upgrade seq2seq-zoo to open it")
    return kinds.named(name)


def read_checkpoint(folder: Folder, config: Fields) -> Checkpoint:
    if "format_version" not in config.values:
        return kind_of(config).import_checkpoint(_family_of(config), folder, config)
    check_version(config, FORMAT_VERSION)
    kind = kind_of(config)
    design = kind.read_design(config)
    arrays = folder.weights()
    check_weight_count(arrays, kind.estimate_weights(design))
    return Checkpoint(kind, design, read_parts(folder, config, design), arrays)


def warn_of_unapplied_settings(folder: Folder, stored: StoredModel) -> None:
    """Names any generation settings of a published checkpoint that the `stored` model lacks.

    This is apart from `read_checkpoint`, which a model that is already converted does not run.
    """
    config = stored.model.config
    if not isinstance(config, ModelConfig) or config.is_encoder_only or not folder.has(CONFIG):
        return
    if "format_version" not in (hf_config := folder.fields()).values:
        settings = generation.read_settings(folder, hf_config)
        for name in generation.unapplied(settings, stored):
            logger.warning(f"{settings.file} sets {name}, which is not applied")


def read_parts(folder: Folder, config: Fields, design: Any) -> dict[str, Any]:
    return kind_of(config).read_settings(folder, config, design) | {"card": read_card(folder)}


def _family_of(config: Fields) -> Family:
    name = config.get("model_type", "nameless")
    if name not in families.NAMES:
        known = ", ".join(families.NAMES)
        raise UnsupportedError(f"it is a {name!r} model; those that load are {known}")
    return families.family(name)


def check_version(config: Fields, latest: int) -> None:
    if (version := config.need("format_version")) > latest:
        raise UnsupportedError(f"it has format version {version}; upgrade seq2seq-zoo to open it")


def read_card(folder: Folder) -> str:
    return folder.read(CARD).decode(errors="replace") if folder.has(CARD) else ""


def check_weight_count(arrays: Arrays, weights: int) -> None:
    """Refuses, before anything is allocated, a config that claims far more weights than the file
    holds. A subclassed block may have fewer weights than ours, so the bound is loose."""
    if weights > 4 * sum(array.size for array in arrays.values()):
        raise ZooError(f"{CONFIG} describes a larger model than {WEIGHTS} holds")
