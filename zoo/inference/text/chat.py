"""A conversation with a language model."""

import logging
from collections.abc import Callable
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.processors.chat_template import conversation_ids
from zoo.data.processors.text import TextProcessor, framed
from zoo.inference.text.search import TextRequest, Translation
from zoo.inference.text.translator import Translator, searcher
from zoo.pretrained.catalogue import DEFAULT_CHAT
from zoo.pretrained.stored import TextModel

logger = logging.getLogger(__name__)


class Chat:
    """Holds a conversation, formatted by the model's chat template.

    Args:
        loaded: a language model from `zoo.load`, whose options apply to each reply.
        system: the system message, which replaces the template's default.

    Attributes:
        messages: the `{"role", "content"}` dicts that still fit the model's context.

    Example:
        >>> import zoo
        >>> from zoo.inference import Chat
        >>> chat = Chat(zoo.load("HuggingFaceTB/SmolLM2-135M-Instruct"), system="Answer briefly.")
        >>> reply = chat("What is the capital of France?").text
        >>> reply = chat("And of Spain?").text
    """

    def __init__(self, loaded: Translator, system: str | None = None) -> None:
        if not (isinstance(loaded.stored, TextModel) and loaded.stored.chat_template):
            raise ZooError(f"this model has no chat template; try {DEFAULT_CHAT}")
        if loaded.stored.prefix and not loaded.task:
            raise ZooError("a prefix does not apply to a chat; give a system message")
        check_text(system or "", "the system message")
        self._loaded = loaded
        self._turns = 0
        self.messages = [] if system is None else [{"role": "system", "content": system}]

    def __call__(self, text: str, on_text: Callable[[str], Any] | None = None) -> Translation:
        """Returns the reply to `text`. `on_text` is called with each new piece of the reply."""
        check_text(text, "the message")
        stored = self._loaded.stored
        shown = ""
        messages, ids, warnings = self._fitting([*self.messages, {"role": "user", "content": text}])
        for warning in warnings:
            logger.warning(warning)

        def show(reply: str) -> None:
            nonlocal shown
            if on_text and len(reply) > len(shown):
                on_text(reply[len(shown) :])
                shown = reply

        def watch(tokens: list[int]) -> None:
            show(stored.tokenizer.decode(tokens).rstrip("\ufffd \n"))  # U+FFFD is half a character.

        self._turns += 1
        bare = TextProcessor(framed(stored.tokenizer, (), ()), stored.model.config, "", None)
        search = searcher(self._loaded, watch)
        ((output, *_),) = search([TextRequest(bare, ids, [], (self._turns, 0))])
        reply = stored.tokenizer.decode(output.tokens)
        show(reply)
        self.messages = [*messages, {"role": "assistant", "content": reply}]
        translation = Translation(reply, output.score, output.complete)
        translation.warnings = (*warnings, *search.faults(reply, output.complete))
        return translation

    def _fitting(self, messages: list[dict[str, str]]) -> tuple[list[Any], list[int], list[str]]:
        """Drops the oldest turns until a reply fits. Returns the messages, ids and warnings."""
        stored = self._loaded.stored
        config = stored.model.config
        first = int(messages[0]["role"] == "system")  # The system message is never dropped.
        most = config.max_length - min(stored.decoding.max_length or 2**31, config.max_length // 2)
        warnings: list[str] = []
        while True:
            ids = conversation_ids(stored.chat_template, messages, stored.tokenizer, config)
            if len(ids) <= most:
                return messages, ids, warnings
            if len(messages) == first + 1:
                raise ZooError(f"that makes {len(ids)} tokens, over the model's {most}; shorten it")
            warnings.append(
                f"the conversation is over the model's {most} tokens, so it forgets "
                f"{messages[first]['content']!r:.60} and its reply"
            )
            del messages[first : first + 2]
