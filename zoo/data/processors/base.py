"""The interface of every processor, so that callers need not know the kind of input."""

import bisect
from collections.abc import Sequence
from typing import Any

from zoo.data.processors.prompter import Prompter
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.decoding.program import Input, Row

_SAMPLE_TEXT = "Two men are playing football in a café's garden, and a dog watches them; "


class Processor:
    """Pre- and postprocessing, with a model's special tokens."""

    prompter = Prompter()

    # The types of the tokenizer and the config depend on the subclass.
    def __init__(self, tokenizer: Any, config: Any) -> None:
        self.tokenizer, self.config = tokenizer, config
        self.target_tokenizer = target_side(tokenizer)
        self.token_input = Input((None,), padding=config.pad_id, longest=config.max_length)
        self.inputs = {"source": self.token_input}

    def encode(self, item: Any) -> Row:
        """Returns a search's inputs for an item that fits the model without splitting."""
        raise NotImplementedError

    def decode(self, ids: Sequence[int]) -> str:
        return self.target_tokenizer.decode(ids)

    def prompt(self) -> list[int]:
        """Returns the decoder's prompt, which is empty if it would be only the begin token."""
        return self.prompter.prompt()

    def target(self, text: str) -> list[int]:
        """Returns the ids to train on or score: the prompt after its begin token, text, and end."""
        return self.framed(self.target_tokenizer.encode(text))

    def framed(self, ids: Sequence[int]) -> list[int]:
        return [*self.prompt()[1:], *ids, self.config.end_id]

    def source(self, inputs: Row) -> Any:
        """Returns the encoder's input from a batch of `inputs`."""
        return inputs["source"]

    def sample(self, above: int, width: int) -> Any:
        """Returns a dummy item whose source is a little wider than `above`, and at most `width`."""
        text = _SAMPLE_TEXT * (above // 8 + 4)
        wanted = min(max(above, self._width("a")) + 24, width)
        size = bisect.bisect(range(len(text)), wanted, 1, key=lambda n: self._width(text[:n]))
        return text[: max(size - 1, 1)].rstrip()

    def _width(self, text: str) -> int:
        return len(self.encode(text)["source"])
