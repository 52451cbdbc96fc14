"""Measures an uploaded recording before any model runs on it."""

import contextlib

from zoo._core.errors import ZooError
from zoo.data.audio.containers import stated_seconds
from zoo.data.audio.read import SAMPLE_RATE, stream_channels
from zoo.serving.jobs import current_job
from zoo.serving.limits import Limits


def checked_seconds(audio: bytes, limits: Limits, earlier: float = 0.0) -> float:
    """Returns the recording's length. Raises `ZooError` if it cannot be read, or if it passes the
    limit together with the `earlier` seconds of the same request."""
    stated = None
    with contextlib.suppress(ZooError):  # Decoding it raises the error again, with its subject.
        stated = stated_seconds(audio, exact=True)
    limits.check_seconds(earlier + (stated or 0))
    # A header may be missing or wrong. Decoding costs little beside transcribing.
    seconds = 0.0
    for block in stream_channels(audio, lambda _: None):
        current_job().check()
        seconds += len(block) / SAMPLE_RATE
        limits.check_seconds(earlier + seconds)
    return seconds
