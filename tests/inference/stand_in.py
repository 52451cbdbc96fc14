"""Runs the prose pipeline with a function in place of the model's search."""

import copy

from zoo.data.processors.prompter import Output
from zoo.inference.text import documents
from zoo.inference.text.documents import Document, Line


class StandIn:
    """A `Searcher` whose output is `change(source)`. `read` lists the sources that it was given."""

    def __init__(self, translator, change, target_language="de"):
        self._change, self.read = change, []
        self._processor = copy.copy(translator.stored.processor)
        self._processor.__class__ = type(
            "Declared", (type(self._processor),), {"target_language": target_language}
        )

    def __call__(self, requests):
        sources = [x.processor.tokenizer.decode(x.ids) for x in requests]
        self.read += sources
        return [[Output([5], self._change(x), 0.0, 0.0, False, [], {})] for x in sources]

    def keep(self, request, output):
        pass

    def attention(self, pairs):
        return [None] * len(pairs)

    def translate(self, text):
        """Returns the translation and its warnings."""
        (answer,) = documents.translate([Document(Line(1, text, self._processor, []), None)], self)
        return answer.outputs[0].text, answer.warnings
