"""Models from text to text: translators, summarisers and language models."""

import re
from typing import TYPE_CHECKING, Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.config import Design
from zoo.data import TASKS, Corpus, read_pairs, read_task
from zoo.data.lines import read_lines
from zoo.data.processors.text import TextProcessor
from zoo.inference import TextModel, Translator
from zoo.inference.engine import Engine
from zoo.kinds.base import EvaluationData, need_data_file
from zoo.kinds.sequence import SequenceKind
from zoo.pretrained.adapting import with_task
from zoo.pretrained.folder import Folder
from zoo.pretrained.stored import read_text_settings, text_settings

if TYPE_CHECKING:
    from zoo.export.graph.base import GraphProcessor
    from zoo.training.evaluation import Evaluator

_TABLE = re.compile(r"\.(tsv|csv|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)


class TextKind(SequenceKind):
    description = "a model from text to text"
    stored_class = TextModel
    pipeline_class = Translator

    def settings(self, stored: TextModel) -> dict[str, Any]:
        return text_settings(stored)

    def read_own_settings(self, folder: Folder, config: Fields, design: Design) -> dict[str, Any]:
        return read_text_settings(config, design.config.end_id)

    def pipeline(
        self, stored: TextModel, helpers: dict[str, Any], options: dict[str, Any]
    ) -> Translator:
        options = dict(options)
        task = options.pop("task", None)
        if task and task != stored.task:
            if isinstance(stored.model, Engine):
                raise ZooError(f"this export was made for task={stored.task}; export it again")
            stored = with_task(stored, task)
            if members := helpers.get("ensemble"):
                helpers = helpers | {"ensemble": [with_task(member, task) for member in members]}
        return Translator(stored, **helpers, **options)

    def metric(self, stored: TextModel) -> str:
        return TASKS[stored.task].metric if stored.task else "BLEU"

    def read_examples(self, loaded: Translator, data: EvaluationData) -> Corpus | list[str]:
        """Reads pairs, or plain lines for a base language model whose data is not a table."""
        if data.corpus and loaded.task in (None, "summarisation"):
            return data.corpus
        if loaded.task:
            return read_task(loaded.task, need_data_file(data), data.columns, loaded.stored.symbols)
        if loaded.stored.is_base_language_model and not (data.columns or _TABLE.search(data.path)):
            return list(read_lines(data.path))
        return read_pairs(data.path, data.columns)

    def evaluator(
        self, loaded: Translator, examples: Any, tokenize: str | None = None
    ) -> "Evaluator":
        from zoo.training import evaluation, task_scores

        if loaded.task:
            return task_scores.task_evaluator(loaded, examples)
        if loaded.stored.is_base_language_model:
            return evaluation.perplexity_evaluator(loaded, examples)
        return evaluation.translation_evaluator(loaded, examples, tokenize)

    def explainer(self, loaded: Translator, progress: bool) -> Any:
        from zoo.explain.text import TextExplainer

        return TextExplainer(loaded, progress)

    def graph_processor(self, processor: TextProcessor) -> "GraphProcessor":
        from zoo.export.graph.text import in_graph

        return in_graph(processor)


KIND = TextKind()
