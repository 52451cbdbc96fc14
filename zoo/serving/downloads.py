"""Holds translated files in memory for a while, since LibreTranslate's API returns a link."""

import asyncio
import dataclasses
import secrets
import time

KEPT_SECONDS = 600
_FETCH_SECONDS = 5  # for which a server that is shutting down waits for a link to be followed
_MOST_FILES = 1024


@dataclasses.dataclass
class Download:
    name: str
    content: bytes
    expiry: asyncio.TimerHandle
    awaited_until: float


class Downloads:
    """Past `most_bytes`, the oldest files go early. Only the event loop's thread may use it."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._files: dict[str, Download] = {}

    def add(self, name: str, content: bytes) -> str:
        """Returns the file's token, which cannot be guessed, and so serves as its password."""
        while self._files and not self._has_room(len(content)):
            self._remove(next(iter(self._files)))
        token = secrets.token_urlsafe(24)
        expiry = asyncio.get_running_loop().call_later(KEPT_SECONDS, self._remove, token)
        self._files[token] = Download(name, content, expiry, time.monotonic() + _FETCH_SECONDS)
        return token

    def fetch(self, token: str) -> Download | None:
        if file := self._files.get(token):
            file.awaited_until = 0
        return file

    @property
    def is_awaited(self) -> bool:
        """Whether a client is probably about to fetch its file."""
        return any(file.awaited_until > time.monotonic() for file in self._files.values())

    def _has_room(self, size: int) -> bool:
        held = sum(len(file.content) for file in self._files.values())
        return held + size <= self._most_bytes and len(self._files) < _MOST_FILES

    def _remove(self, token: str) -> None:
        self._files.pop(token).expiry.cancel()
