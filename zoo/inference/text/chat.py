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

logger = logging.getLogger(__name__)


class Chat:
    """Holds a conversation, through the model's own template.

    Args:
        loaded: a language model from `zoo.load`, whose options hold for each reply.
        system: the system message, in place of any that the template has.

    Attributes:
        messages: each `{"role", "content"}` that the model still reads.
    """

    def __init__(self, loaded: Translator, system: str | None = None) -> None:
        if not getattr(loaded.stored, "chat_template", ""):
            raise ZooError(f"this model has no chat template; try {DEFAULT_CHAT}")
        if loaded.stored.prefix and not loaded.task:
            raise ZooError("a prefix does not apply to a chat; give a system message")
        check_text(system or "", "the system message")
        self._loaded, self._turns = loaded, 0
        self.messages = [] if system is None else [{"role": "system", "content": system}]

    def __call__(self, text: str, on_text: Callable[[str], Any] | None = None) -> Translation:
        """The reply to `text`. `on_text` gets each new piece of it, as it comes."""
        check_text(text, "the message")
        stored, shown = self._loaded.stored, ""
        messages, ids, warnings = self._fitting([*self.messages, {"role": "user", "content": text}])
        for warning in warnings:
            logger.warning(warning)

        def show(reply: str) -> None:
            nonlocal shown
            if on_text and len(reply) > len(shown):
                on_text(reply[len(shown) :])
                shown = reply

        def watch(tokens: list[int]) -> None:
            show(stored.tokenizer.decode(tokens).rstrip("\ufffd \n"))  # That is half a character.

        self._turns += 1
        bare = TextProcessor(framed(stored.tokenizer, (), ()), stored.model.config, "", None)
        search = searcher(self._loaded, watch)
        ((found, *_),) = search([TextRequest(bare, ids, [], (self._turns, 0))])
        show(reply := stored.tokenizer.decode(found.tokens))
        self.messages = [*messages, {"role": "assistant", "content": reply}]
        translation = Translation(reply, found.score, found.complete)
        translation.warnings = (*warnings, *search.faults(reply, found.complete))
        return translation

    def _fitting(self, messages: list[dict[str, str]]) -> tuple[list[Any], list[int], list[str]]:
        """The latest turns that leave room for a reply, their tokens, and what was dropped."""
        stored, warnings = self._loaded.stored, list[str]()
        config, first = stored.model.config, int(messages[0]["role"] == "system")
        most = config.max_length - min(stored.decoding.max_length or 2**31, config.max_length // 2)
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
