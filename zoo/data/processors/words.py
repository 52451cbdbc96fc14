"""Prepares words for a classifier or a tagger, and turns label ids into text."""

from collections.abc import Sequence

from zoo.config import LabellerConfig
from zoo.data.processors.base import Processor
from zoo.data.tokenizers.words import WordTokenizer
from zoo.decoding.program import Row


class WordProcessor(Processor):
    def __init__(
        self, tokenizer: WordTokenizer, config: LabellerConfig, labels: Sequence[str]
    ) -> None:
        super().__init__(tokenizer, config)
        self.labels = labels
        self.room = tokenizer.room(config.max_length)
        self.inputs = {"source": self.token_input._replace(shape=(None, len(self.unknown_row)))}

    def encode(self, item: str) -> Row:
        (source,) = self.tokenizer.windows(item.split(), 2**31)
        return {"source": source}

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self.labels[i] for i in ids)

    @property
    def unknown_row(self) -> list[int]:
        return [*self.tokenizer.unknown.ids, 0]
