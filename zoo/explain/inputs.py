"""Cuts an input into labelled units (tokens or stretches of audio), and groups them into words."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.audio.read import SAMPLE_RATE
from zoo.data.processors.audio import AudioProcessor
from zoo.data.processors.text import UNKNOWN, TextProcessor
from zoo.data.processors.words import WordProcessor
from zoo.data.tokenizers.base import TextTokenizer
from zoo.decoding.program import Row
from zoo.inference.speech.vad import FRAME
from zoo.inference.speech.windows import Window

_UNIT_SAMPLES = 1280  # Audio is explained in stretches of about 80 ms.
BEGIN, END = "<s>", "</s>"
PADDING = "silence"  # names the silence with which some models fill their window


class Axis(NamedTuple):
    """One side of a map: the tokens' labels, the words' labels, and each token's word index."""

    tokens: list[str]
    words: list[str]
    word_of: list[int]

    @classmethod
    def of(cls, *labels: str) -> "Axis":
        """Returns an axis on which each label is both a token and a word."""
        return cls(list(labels), list(labels), list(range(len(labels))))

    def then(self, other: "Axis") -> "Axis":
        later = [len(self.words) + word for word in other.word_of]
        return Axis(self.tokens + other.tokens, self.words + other.words, self.word_of + later)

    def labels(self, words: bool) -> list[str]:
        return self.words if words else self.tokens


def from_text(text: str, tokenizer: TextTokenizer) -> tuple[list[int], Axis]:
    """Returns the text's ids and their axis. Words are split at spaces, as in alignments."""
    words = text.split()
    parts = [tokenizer.encode(word) for word in re.findall(r"\s*\S+(?:\s+$)?", text)]
    ids = [token for part in parts for token in part]
    word_of = [word for word, part in enumerate(parts) for _ in part]
    return ids, Axis(list(map(tokenizer.piece, ids)), words, word_of)


def from_ids(ids: Sequence[int], tokenizer: TextTokenizer) -> Axis:
    pieces = [tokenizer.piece(token) if token < tokenizer.size else "" for token in ids]
    words: list[list[int]] = []
    word_of = []
    for token, piece in zip(ids, pieces, strict=True):
        if not words or (piece.startswith(("▁", "\n")) and tokenizer.decode(words[-1])):
            words.append([])
        words[-1].append(token)
        word_of.append(len(words) - 1)
    return Axis(pieces, [tokenizer.decode(word, UNKNOWN) for word in words], word_of)


def pooling(group_of: Sequence[int] | np.ndarray, groups: int, mean: bool = False) -> np.ndarray:
    """Returns a `[members, groups]` matrix that sums, or averages, the members of each group."""
    matrix = np.equal.outer(group_of, np.arange(groups)).astype("float32")
    return matrix / np.maximum(matrix.sum(axis=0), 1) if mean else matrix


class Units(NamedTuple):
    """An input as an explanation sees it: tokens, or stretches of audio."""

    row: Row
    removed: Row  # `row`, with every unit replaced by the unknown token or by silence
    axis: Axis
    removable: np.ndarray  # [units]
    stride: int = 1  # the encoder's positions in a unit


def text_units(processor: TextProcessor, ids: list[int], body: Axis) -> Units:
    """Returns the units of a text's `ids`, with the tokens that the processor puts around them."""
    tokenizer = processor.tokenizer
    start = Axis.of(*map(tokenizer.piece, tokenizer.source_start))
    before = start.then(from_text(processor.prefix, tokenizer)[1])
    after = map(tokenizer.piece, processor.tail) if processor.config.is_language_model else [END]
    filler_id = tokenizer.unknown_id if tokenizer.unknown_id >= 0 else processor.config.end_id
    return Units(
        processor.row(ids),
        processor.row([filler_id] * len(ids)),
        before.then(body).then(Axis.of(*after)),
        np.repeat([False, True, False], [len(processor.lead), len(ids), len(processor.tail)]),
    )


def audio_units(processor: AudioProcessor, window: Window) -> Units:
    """Returns a window's stretches of audio, each named by its start in the recording."""
    config = processor.config
    samples = window.samples[: config.max_samples]
    stride = max(round(_UNIT_SAMPLES / processor.frame_samples), 1)
    count = math.ceil(config.frames(len(samples)) / stride)
    labels = []
    for unit in range(count):
        frame, offset = divmod(
            min(unit * stride * processor.frame_samples, len(samples) - 1), FRAME
        )
        # A window leaves out long pauses, so its frames' numbers may jump.
        labels.append(f"{(window.frames[frame].number * FRAME + offset) / SAMPLE_RATE:.2f}")
    if config.pad_audio and count * stride < config.frames(config.max_samples):
        labels.append(PADDING)
    silence = processor.encode(samples * 0)
    removable = np.arange(len(labels)) < count
    return Units(processor.encode(samples), silence, Axis.of(*labels), removable, stride)


def word_units(processor: WordProcessor, item: str) -> Units:
    check_text(item, "the source")
    tokenizer, words = processor.tokenizer, item.split()
    pieces = [(x.text, i) for i, word in enumerate(words) for x in tokenizer.pieces(word)]
    if not 0 < len(pieces) <= processor.room:
        raise ZooError(f"the source must have 1 to {processor.room} tokens")
    before = Axis.of(*(piece.text for piece in tokenizer.before))
    after = Axis.of(*(piece.text for piece in tokenizer.after))
    body = Axis([text for text, _ in pieces], words, [word for _, word in pieces])
    row = processor.encode(item)
    removable = np.repeat([False, True, False], [len(x.tokens) for x in (before, body, after)])
    removed = {"source": np.where(removable[:, None], processor.unknown_row, row["source"])}
    return Units(row, removed, before.then(body).then(after), removable)
