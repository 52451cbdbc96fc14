"""Finds the texts that are clearly in another language than the rest of a corpus.

A wrong answer here deletes good data. So nothing is judged but natural language, in texts of some
length, and the thresholds leave alone the languages that the identifier confuses or does not know.
"""

import collections
import functools
from collections.abc import Sequence
from typing import Any

_NO_LANGUAGE = "zxx"  # ISO's code for what is not language, such as a URL
_MIN_BYTES = 20  # of letters, in UTF-8: about four English words, or seven Chinese characters
_MAX_CHARACTERS = 1000  # A longer text is identified by its start.
_MIN_TEXTS = 100
# A corpus is in a language if this share of its texts have at least this probability of it.
_USUAL_SHARE, _PLAUSIBLE = 0.75, 0.1
# A text is foreign if another language has this probability, and these odds against the usual one.
_SURE, _ODDS = 0.5, 1000


@functools.cache
def identifier() -> Any:
    """Returns py3langid's identifier, set to give probabilities."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # Its model is slow to load.

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def usual_language(texts: Sequence[str]) -> str | None:
    """Returns the code of the language of most `texts`. Returns None if they are too few or too
    short to tell, are in several languages, or are no natural language."""
    judged = [text[:_MAX_CHARACTERS] for text in texts if _is_long_enough(text)]
    if len(judged) < _MIN_TEXTS:
        return None
    votes = collections.Counter[str]()
    for text in judged:
        votes.update(code for code, chance in identifier().rank(text) if chance >= _PLAUSIBLE)
    code = max(votes, key=votes.__getitem__, default=_NO_LANGUAGE)
    return code if code != _NO_LANGUAGE and votes[code] >= _USUAL_SHARE * len(judged) else None


def is_foreign(text: str, usual: str) -> bool:
    """Whether `text` is clearly in another language than the `usual` one."""
    text = text[:_MAX_CHARACTERS]
    code, chance = identifier().classify(text)
    if code in (usual, _NO_LANGUAGE) or chance < _SURE or not _is_long_enough(text):
        return False
    return chance > _ODDS * dict(identifier().rank(text))[usual]


def _is_long_enough(text: str) -> bool:
    return len("".join(filter(str.isalpha, text[:_MAX_CHARACTERS])).encode()) >= _MIN_BYTES
