"""What every processor offers, so that exports and explanations need not know the input's kind."""

import bisect
from collections.abc import Sequence
from typing import Any

from zoo.data.processors.prompter import Prompter
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.decoding.program import Input, Row

_TEXT = "Two men are playing football in a café's garden, and a dog watches them; "


class Processor:
    """Owns a model's special tokens and word boundaries. `writer` is its outputs' tokenizer."""

    prompter = Prompter()

    def __init__(self, tokenizer: Any, config: Any) -> None:
        self.tokenizer, self.writer, self.config = tokenizer, target_side(tokenizer), config
        self.token_input = Input((None,), padding=config.pad_id, longest=config.max_length)
        self.inputs = {"source": self.token_input}

    def encode(self, item: Any) -> Row:
        """A search's inputs, for an item that the model takes in one piece."""
        raise NotImplementedError

    def decode(self, ids: Sequence[int]) -> str:
        return self.writer.decode(ids)

    def prompt(self) -> list[int]:
        """What the decoder reads before it writes; nothing if that is the begin token alone."""
        return self.prompter.prompt()

    def target(self, text: str) -> list[int]:
        """What the model learns from, or scores: the prompt after the begin token, and the text."""
        return self.framed(self.writer.encode(text))

    def framed(self, ids: Sequence[int]) -> list[int]:
        return [*self.prompt()[1:], *ids, self.config.end_id]

    def source(self, inputs: Row) -> Any:
        """What the encoder takes of a batch."""
        return inputs["source"]

    def sample(self, above: int, width: int) -> Any:
        """An item whose source is wider than `above`, but not by much, and at most `width`."""
        text, wanted = _TEXT * (above // 8 + 4), min(max(above, self._width("a")) + 24, width)
        size = bisect.bisect(range(len(text)), wanted, 1, key=lambda n: self._width(text[:n]))
        return text[: max(size - 1, 1)].rstrip()

    def _width(self, text: str) -> int:
        return len(self.encode(text)["source"])
