"""Words as a classifier or a tagger reads them, and its labels as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.processors.axes import Axis
from zoo.data.processors.base import Processor, Units
from zoo.data.tokenizers.words import WordTokenizer
from zoo.decoding.program import Row


class WordProcessor(Processor):
    def __init__(self, tokenizer: WordTokenizer, config: Any, labels: Sequence[str]) -> None:
        super().__init__(tokenizer, config)
        self.labels, self.room = labels, tokenizer.room(config.max_length)
        self.inputs = {"source": self.token_input._replace(shape=(None, len(self._unknown)))}

    def encode(self, item: str) -> Row:
        (source,) = self.tokenizer.windows(item.split(), 2**31)
        return {"source": source}

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self.labels[i] for i in ids)

    def units(self, item: str) -> Units:
        check_text(item, "the source")
        tokenizer, words = self.tokenizer, item.split()
        pieces = [(x.text, i) for i, word in enumerate(words) for x in tokenizer.pieces(word)]
        if not 0 < len(pieces) <= self.room:
            raise ZooError(f"the source must have 1 to {self.room} tokens")
        before, after = (Axis.of(*(x.text for x in y)) for y in (tokenizer.before, tokenizer.after))
        own, row = Axis([x for x, _ in pieces], words, [i for _, i in pieces]), self.encode(item)
        removable = np.repeat([False, True, False], [len(x.tokens) for x in (before, own, after)])
        removed = {"source": np.where(removable[:, None], self._unknown, row["source"])}
        return Units(row, removed, before.then(own).then(after), removable)

    def in_graph(self) -> Any:
        from zoo.export.graph.words import in_graph

        return in_graph(self)

    @property
    def _unknown(self) -> list[int]:
        return [*self.tokenizer.unknown.ids, 0]
