"""Splits text that is too long for a model into pieces that fit. Nothing is left out."""

import re
from collections.abc import Iterator

from zoo.processors.text import TextProcessor

_SENTENCE_END = re.compile(r"""[.!?…؟।]["'”’»)\]]{0,3}\s|[。！？][」』）]?""")  # noqa: RUF001
_ABBREVIATION = re.compile(r"\b([^\W\d]|Mr|Mrs|Ms|Dr|Prof|St|Mt|Nr|No|vs|ca|Hr|Fr|bzw)\.$")
_CLAUSE_ENDS = (",", ";", ":", "，", "、")  # noqa: RUF001


def split_to_fit(text: str, processor: TextProcessor) -> list[list[int]]:
    """Sentences are not packed together: a model that learnt single ones tends to drop the rest."""
    sentences = (processor.ids(sentence.strip()) for sentence in _sentences(text))
    return [piece for ids in sentences for piece in _break_up(ids, processor)]


def _sentences(text: str) -> Iterator[str]:
    start = 0
    for end in _SENTENCE_END.finditer(text):
        if not _ABBREVIATION.search(text, max(end.start() - 5, 0), end.start() + 1):
            yield text[start : end.end()]
            start = end.end()
    yield text[start:]


def _break_up(ids: list[int], processor: TextProcessor) -> Iterator[list[int]]:
    """Breaks an overlong sentence after a clause, or else between words, or else anywhere."""
    tokenizer, room = processor.tokenizer, processor.room

    def merit(cut: int) -> tuple[bool, bool, int]:
        ends_clause = tokenizer.piece(ids[cut - 1]).endswith(_CLAUSE_ENDS)
        return tokenizer.piece(ids[cut]).startswith("▁"), ends_clause, cut

    start = 0
    while len(ids) - start > room:
        cut = max(range(start + room // 4 + 1, start + room + 1), key=merit)
        yield ids[start:cut]
        start = cut
    if ids[start:]:
        yield ids[start:]
