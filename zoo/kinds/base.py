"""The interface of a kind of model. Kinds that use a `Seq2Seq` also share `sequence.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.validation import Fields, record
from zoo.pretrained.checkpoint import Checkpoint, PlainDesign

if TYPE_CHECKING:
    from collections.abc import Callable

    from zoo.data import Corpus
    from zoo.export.graph.base import GraphProcessor
    from zoo.export.saved_model import Servable
    from zoo.inference.pipeline import Pipeline
    from zoo.pretrained.families.base import Family
    from zoo.pretrained.folder import Folder
    from zoo.pretrained.stored import StoredModel
    from zoo.training.evaluation import Evaluator


class EvaluationData(NamedTuple):
    """The input of `zoo evaluate`: the `path` from `--data`, or a `corpus` of aligned files."""

    path: str
    columns: list[str] | None = None
    corpus: Corpus | None = None


class Kind:
    """A subclass sets the attributes, and overrides the methods for what its models can do.

    Some arguments are typed `Any` so that each subclass can narrow them: `stored` is an instance of
    `stored_class`, `loaded` is one of `pipeline_class`, and `design` comes from `read_design`.

    Attributes:
        description: what to call such a model in a message.
        config_class: the dataclass of its architecture.
        stored_class: holds a network with its tokenizer and settings.
        pipeline_class: what `zoo.load` returns.
        converts: whether LiteRT can run such models.
        details_validation: whether a run with no test data ends with all scores on validation data.
    """

    description: str
    config_class: type
    stored_class: type[StoredModel]
    pipeline_class: type[Pipeline]
    converts = False
    details_validation = False

    # Storing and loading.

    def settings(self, stored: Any) -> dict[str, Any]:
        """Returns what `config.json` records besides the architecture, tokenizer and decoding."""
        return {}

    def read_settings(self, folder: Folder, config: Fields, design: Any) -> dict[str, Any]:
        """Returns the arguments of `stored_class`, other than the network and the card."""
        return {}

    def read_design(self, config: Fields) -> Any:
        """Reads the architecture from the config of one of our own folders."""
        fields = config.section("architecture").need("config", dict)
        return PlainDesign(record(self.config_class, fields))

    def estimate_weights(self, design: Any) -> int:
        """Estimates the design's number of weights, so that a wrong config cannot fill memory."""
        return 0

    def import_checkpoint(self, family: Family, folder: Folder, hf_config: Fields) -> Checkpoint:
        """Reads a published checkpoint, given its `config.json` as `hf_config`."""
        design = PlainDesign(record(self.config_class, family.config(folder, hf_config)))
        parts = family.parts(folder, hf_config)
        arrays, _ = family.read_weights(folder, tied=False, shared=False)
        return Checkpoint(self, design, parts, arrays, family)

    def build_network(self, design: Any) -> Any:
        """Builds the Keras model. The caller assigns its weights."""
        raise NotImplementedError

    # Using a loaded model.

    def pipeline(self, stored: Any, helpers: dict[str, Any], options: dict[str, Any]) -> Pipeline:
        """Builds the pipeline. `helpers` may hold a `draft` (a model or "source"), a `rerank`, or
        an `ensemble` (a list of models)."""
        if helpers:
            raise ZooError(f"{min(helpers)} does not apply to {self.description}; leave it out")
        return self.pipeline_class(stored, **options)

    def metric(self, stored: Any) -> str:
        """Returns the name of the metric by which validation picks the best checkpoint."""
        raise ZooError(f"there is no metric for {self.description}")

    def read_examples(self, loaded: Any, data: EvaluationData) -> Any:
        """Reads the examples that `evaluator` takes."""
        raise ZooError(f"`zoo evaluate` has no score for {self.description}")

    def evaluator(self, loaded: Any, examples: Any, tokenize: str | None = None) -> Evaluator:
        """Returns an evaluator. `tokenize` names sacreBLEU's tokenizer, for kinds that use BLEU."""
        raise ZooError(f"there is no score for {self.description}")

    def explainer(self, loaded: Any, progress: bool) -> Callable[[Any, str | None], Any]:
        """Returns a function that explains an input and, optionally, a given output."""
        raise ZooError(f"{self.description} cannot be explained")

    def graph_processor(self, processor: Any) -> GraphProcessor:
        """Returns the processor's counterpart in TensorFlow ops, for the default `service`."""
        raise ZooError(f"{self.description} cannot be exported")

    def service(self, loaded: Any, xla: bool) -> Servable:
        """Returns the signatures of a SavedModel, with the requests that check them."""
        from zoo.export.signatures import Service

        return Service(loaded, xla)


def need_data_file(data: EvaluationData) -> str:
    """Returns the path from `--data`, for a kind that cannot be scored on two aligned files."""
    if data.corpus:
        raise ZooError("this model needs --data, in the form that its recipe reads")
    return data.path
