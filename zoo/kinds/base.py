"""What every kind of model provides. The kinds that are a `Seq2Seq` share `sequence.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.validation import Fields, record
from zoo.pretrained.checkpoint import Checkpoint, PlainDesign

if TYPE_CHECKING:
    from collections.abc import Callable

    from zoo.data import Corpus
    from zoo.export.graph.base import GraphProcessor
    from zoo.inference.pipeline import Pipeline
    from zoo.pretrained.families.base import Family
    from zoo.pretrained.folder import Folder
    from zoo.pretrained.stored import StoredModel
    from zoo.training.evaluation import Evaluator


class EvaluationData(NamedTuple):
    """What `zoo evaluate` was given: the `path` of `--data`, or a `corpus` of aligned files."""

    path: str
    columns: list[str] | None = None
    corpus: Corpus | None = None


class Kind:
    """A subclass sets the attributes, and overrides the methods for what its models can do.

    Attributes:
        description: what to call such a model in a message.
        config_class: the dataclass of its architecture.
        stored_class: holds a network with its tokenizer and settings.
        pipeline_class: what `zoo.load` returns.
        converts: whether LiteRT can run such models.
    """

    description: str
    config_class: type
    stored_class: type[StoredModel]
    pipeline_class: type[Pipeline]
    converts = False

    # Storing and loading.

    def settings(self, stored: Any) -> dict[str, Any]:
        """What `config.json` records, besides the architecture, tokenizer and decoding options."""
        return {}

    def read_settings(self, folder: Folder, config: Fields, design: Any) -> dict[str, Any]:
        """The arguments of `stored_class`, other than the network and the card."""
        return {}

    def read_design(self, config: Fields) -> Any:
        """The architecture that one of our own folders records."""
        fields = config.section("architecture").need("config", dict)
        return PlainDesign(record(self.config_class, fields))

    def least_weights(self, design: Any) -> int:
        """About how many weights the design has. It keeps a false config from filling memory."""
        return 0

    def import_checkpoint(self, family: Family, folder: Folder, theirs: Fields) -> Checkpoint:
        """Reads a published checkpoint, whose `config.json` is `theirs`."""
        design = PlainDesign(record(self.config_class, family.config(folder, theirs)))
        parts = family.parts(folder, theirs)
        arrays, _ = family.read_weights(folder, tied=False, shared=False)
        return Checkpoint(self, design, parts, arrays, family)

    def build_network(self, design: Any) -> Any:
        """The Keras model. The caller gives it its weights."""
        raise NotImplementedError

    # Using a loaded model.

    def pipeline(self, stored: Any, helpers: dict[str, Any], options: dict[str, Any]) -> Pipeline:
        """`helpers` may hold a `draft` and a `rerank`: stored models of this kind, or "source"."""
        if helpers:
            raise ZooError(f"{min(helpers)} does not apply to {self.description}; leave it out")
        return self.pipeline_class(stored, **options)

    def metric(self, stored: Any) -> str:
        """The name of the score that validation keeps checkpoints by."""
        raise ZooError(f"there is no metric for {self.description}")

    def read_examples(self, loaded: Any, data: EvaluationData) -> Any:
        """The examples that `evaluator` takes."""
        raise ZooError(f"`zoo evaluate` has no score for {self.description}")

    def evaluator(self, loaded: Any, examples: Any, tokenize: str | None = None) -> Evaluator:
        """`tokenize` is sacreBLEU's tokenizer, for a kind that is scored by BLEU."""
        raise ZooError(f"there is no score for {self.description}")

    def explainer(self, loaded: Any, progress: bool) -> Callable[[Any, str | None], Any]:
        """A function from an input, and any given output, to an explanation."""
        raise ZooError(f"{self.description} cannot be explained")

    def graph_processor(self, processor: Any) -> GraphProcessor:
        """The processor's work in TensorFlow ops, for the default `service`."""
        raise ZooError(f"{self.description} cannot be exported")

    def service(self, loaded: Any, xla: bool) -> Any:
        """The signatures of a SavedModel, with the requests that check them."""
        from zoo.export.signatures import Service

        return Service(loaded, xla)


def need_data_file(data: EvaluationData) -> str:
    """The path of `--data`, for a kind that cannot be scored on two aligned files."""
    if data.corpus:
        raise ZooError("this model needs --data, in the form that its recipe reads")
    return data.path
