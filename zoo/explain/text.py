"""Explains a model from text to text, by following the pipeline that `zoo translate` runs."""

import logging

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.processors.text import TextProcessor
from zoo.data.tasks import as_source
from zoo.data.tokenizers.languages import check_chosen
from zoo.explain.explanation import Explanation
from zoo.explain.inputs import Axis, from_ids, from_text, text_units
from zoo.explain.sequence import EMPTY_OUTPUT, PartMaker
from zoo.inference import Translator
from zoo.inference.search import AT_LIMIT
from zoo.inference.text.translator import traced

logger = logging.getLogger(__name__)


class TextExplainer:
    def __init__(self, translator: Translator, progress: bool) -> None:
        self._translator = translator
        self._parts = PartMaker(translator, progress)

    def __call__(self, source: str, target: str | None) -> Explanation:
        check_text(source, "the source")
        if not source.strip():
            raise ZooError("the source is empty, so there is nothing to explain")
        return self._own(source) if target is None else self._given(source, target)

    def _own(self, source: str) -> Explanation:
        try:
            translation, searches = traced(self._translator, source)
        except ZooError as error:
            raise ZooError(str(error).replace("line 1 ", "the source ", 1)) from None
        for warning in translation.warnings:
            logger.warning(warning)
        if not searches:
            raise ZooError("the source has no words that the model reads, so it stays as it is")
        parts, read, written = [], [], []
        for request, output in searches:
            processor = request.processor
            ids, axis = _whole(processor, source)
            if ids == request.ids:
                read.append(source)
            else:
                axis = from_ids(request.ids, processor.tokenizer)
                read += axis.words
            written.append(processor.decode(output.tokens))
            if output.tokens:
                parts.append(self._parts.written(text_units(processor, request.ids, axis), output))
        if not parts:
            raise ZooError(EMPTY_OUTPUT)
        # A T5 task that starts the line becomes the prefix, which the maps show too.
        is_as_typed = _letters(source) in (_letters(*read), _letters(processor.prefix, *read))
        return Explanation(
            parts,
            translation.text,
            warnings=[warning for warning in translation.warnings if warning != AT_LIMIT],
            is_cut=not translation.complete,
            is_rewritten=not is_as_typed or _letters(*written) != _letters(translation.text),
        )

    def _given(self, source: str, target: str) -> Explanation:
        """Explains a pair whole and as it stands, since its sentences cannot be matched up."""
        processor = self._translator.stored.processor
        check_chosen(processor.tokenizer)
        ids, axis = _whole(processor, source)
        if not 0 < len(ids) <= processor.room:
            raise ZooError(
                f"the source has {len(ids)} tokens; with a target, give 1 to {processor.room}"
            )
        part = self._parts.given(text_units(processor, ids, axis), processor.prompt(), target)
        return Explanation([part], target, is_given=True)


def _whole(processor: TextProcessor, source: str) -> tuple[list[int], Axis]:
    return from_text(processor.joint + as_source(processor.task, source), processor.tokenizer)


def _letters(*texts: str) -> str:
    """Joins the texts without any white space."""
    return "".join("".join(texts).split())
