"""Classifiers and taggers."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

from zoo._core.validation import Fields, record
from zoo.config import LabellerConfig
from zoo.data import read_classified, read_tagged
from zoo.data.labelled import Labelled
from zoo.data.processors.words import WordProcessor
from zoo.data.tokenizers.words import WordFeatures, WordPieces
from zoo.inference import LabelModel, Predictor
from zoo.kinds.base import EvaluationData, Kind, need_data_file
from zoo.pretrained import tokenizer_file
from zoo.pretrained.checkpoint import read_card
from zoo.pretrained.folder import Folder

if TYPE_CHECKING:
    from zoo.export.graph.base import GraphProcessor
    from zoo.training.evaluation import Evaluator


class LabellerDesign(NamedTuple):
    config: LabellerConfig
    tags_words: bool
    encoder_block: str
    backbone: Fields  # a KerasHub encoder's class and sizes; empty for our own encoder


class LabelKind(Kind):
    description = "a classifier or a tagger"
    config_class = LabellerConfig
    stored_class = LabelModel
    pipeline_class = Predictor
    details_validation = True  # The confusion matrix says more than the accuracy does.

    def settings(self, stored: LabelModel) -> dict[str, Any]:
        return {"labels": stored.labels}

    def read_settings(
        self, folder: Folder, config: Fields, design: LabellerDesign
    ) -> dict[str, Any]:
        default = WordPieces if design.backbone.values else WordFeatures
        tokenizer = tokenizer_file.read(folder, config, default)
        tokenizer_file.check(tokenizer, design.config, config, by_hand=not read_card(folder))
        return {"tokenizer": tokenizer, "labels": tuple(config.need("labels", list[str]))}

    def read_design(self, config: Fields) -> LabellerDesign:
        architecture = config.section("architecture")
        return LabellerDesign(
            record(LabellerConfig, architecture.need("config", dict)),
            tags_words=config.need("kind", str) == "tagger",
            encoder_block=architecture.need("encoder_block", str),
            backbone=architecture.section("backbone"),
        )

    def estimate_weights(self, design: LabellerDesign) -> int:
        config = design.config
        sizes = design.backbone.section("config")
        if not design.backbone.values:
            sizes = sizes._replace(values=dataclasses.asdict(config))
        width = sizes.need("hidden_dim")
        depth = sizes.need("num_layers") if config.context == "attention" else 0
        tables = ("vocabulary_size", "max_sequence_length", "num_segments")
        rows = sum(sizes.get(name, 0) for name in tables)
        if config.input == "one_hot" and config.context != "none":
            rows *= config.window
        blocks = depth * (width + sizes.need("intermediate_dim")) + config.num_labels + width
        return rows * sizes.get("embedding_dim", width) + blocks * width

    def build_network(self, design: LabellerDesign) -> Any:
        from zoo.models import Classifier, Tagger

        described = {
            "config": dataclasses.asdict(design.config),
            "backbone": design.backbone.values or None,
            "encoder_block": design.encoder_block,
        }
        return (Tagger if design.tags_words else Classifier).from_config(described)

    def metric(self, stored: LabelModel) -> str:
        return "accuracy"

    def read_examples(self, loaded: Predictor, data: EvaluationData) -> list[Labelled]:
        read = read_tagged if loaded.stored.tags_words else read_classified
        return read(need_data_file(data), data.columns)

    def evaluator(
        self, loaded: Predictor, examples: list[Labelled], tokenize: str | None = None
    ) -> "Evaluator":
        from zoo.training.labelling import label_evaluator

        return label_evaluator(loaded, examples)

    def explainer(self, loaded: Predictor, progress: bool) -> Any:
        from zoo.explain.labels import LabelExplainer

        return LabelExplainer(loaded, progress)

    def graph_processor(self, processor: WordProcessor) -> "GraphProcessor":
        from zoo.export.graph.words import in_graph

        return in_graph(processor)


KIND = LabelKind()
