"""Which way data is prepared. A run that was begun in an earlier way must go on in that way."""

from contextvars import ContextVar

LATEST = 2
# 1 holds out by row, and learns vocabularies with NFKC and without byte fallback.
PREPARATION = ContextVar("preparation", default=LATEST)


def is_first_way() -> bool:
    return PREPARATION.get() == 1
