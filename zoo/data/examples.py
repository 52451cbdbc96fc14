"""Tokenises a corpus once, into cached files that later runs memory-map."""

import array
import hashlib
import itertools
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.files import cache_folder, new_folder, write_atomically
from zoo._core.progress import tracked
from zoo.data.corpus import Chain, Corpus
from zoo.data.tokenizers.languages import SIDES, check_chosen, starts, with_languages
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.data.tokenizers.sentence_pieces import Tokenizer

logger = logging.getLogger(__name__)

_VOCABULARY_PAIRS = 500_000  # A sample this large gives much the same pieces, in bounded memory.
_CHUNK = 4096


class Example(NamedTuple):
    """A pair's token ids, each side with its end token, or a `Labeller`'s source and labels."""

    source: Any
    target: list[int]


class Examples(Sequence[Example]):
    """Examples that are read from `ids` on demand. `lengths` is `[examples, 2]`.

    Each side starts with its tokens in `leads`, and ends with those in `tails`. Any
    `row_weights`, `[examples]`, multiply the loss.
    """

    def __init__(
        self,
        ids: np.ndarray,
        offsets: np.ndarray,
        sizes: np.ndarray,
        leads: Example,
        tails: Example,
        row_weights: np.ndarray | None = None,
    ) -> None:
        self._ids, self._starts, self._sizes = ids, offsets, sizes
        self.row_weights = row_weights
        self._leads, self._tails = leads, tails
        added = [len(lead) + len(tail) for lead, tail in zip(leads, tails, strict=True)]
        self.lengths = sizes + np.array(added, "int32")

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self._leads).encode())
        for array_ in (self._ids, self._starts, self._sizes, self.row_weights):
            if array_ is not None:
                digest.update(np.ascontiguousarray(array_).data)
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        start, (source, target) = self._starts[index], self._sizes[index]
        both = self._ids[start : start + source + target].tolist()
        sides = zip(self._leads, (both[:source], both[source:]), self._tails, strict=True)
        return Example(*([*lead, *body, *tail] for lead, body, tail in sides))


class MixedExamples(Chain[Example]):
    """The examples of several corpora, end to end. It has the attributes of `Examples`.

    Attributes:
        shares: for each corpus, its number of examples, and its share of those in an epoch.
    """

    def __init__(self, parts: Sequence[Examples], weights: Sequence[float]) -> None:
        super().__init__(parts)
        self._parts = parts
        self.shares = [(len(x), y / sum(weights)) for x, y in zip(parts, weights, strict=True)]
        self.lengths = np.concatenate([part.lengths for part in parts])
        self.row_weights = None
        if any(part.row_weights is not None for part in parts):
            each = [np.ones(len(x)) if x.row_weights is None else x.row_weights for x in parts]
            self.row_weights = np.concatenate(each, dtype="float32")

    @property
    def digest(self) -> str:
        described = [self.shares, [part.digest for part in self._parts]]
        return hashlib.sha256(repr(described).encode()).hexdigest()


def tokenizer_for(tokenizer: Any, corpus: Corpus) -> Any:
    """Returns the tokenizer with the language tokens of `corpus`, if it takes such tokens."""
    named = dict(zip(SIDES, corpus.languages or (), strict=False))
    told = {side: code for side, code in named.items() if side in starts(tokenizer)}
    return with_languages(tokenizer, **told) if told else tokenizer


def learn_vocabulary(corpus: Corpus, size: int, seed: int, kind: str = "bpe") -> Tokenizer:
    settings = f"{size} {seed} {kind}"
    path = _cache_path(corpus, settings.encode()).with_suffix(".model")
    if not path.is_file():
        texts = (text for _, *sides in corpus.sample(_VOCABULARY_PAIRS) for text in sides)
        write_atomically(path, Tokenizer.learn(texts, size, seed, kind).proto)
    return Tokenizer.load(path)


def encode_pairs(
    corpus: Corpus,
    tokenizer: Tokenizer,
    end_id: int,
    max_length: int,
    prefix: str = "",
    fits: Callable[[list[int], list[int]], bool] | None = None,
    *,
    misfit: str = "a target too long for the canvas (see --upsample)",
) -> Examples | MixedExamples:
    """Returns the `(source, target)` lists of ids of each pair. Reports the pairs that it skips.

    Args:
        corpus, tokenizer: the pairs, and the tokenizer that encodes them.
        end_id: ends each side.
        max_length: the most tokens in a side.
        prefix: goes before each source.
        fits, misfit: whether the decoder can emit a pair's target, and the reason to report if not.

    Example:
        >>> from zoo import data
        >>> corpus = data.read_pairs("pairs.tsv")
        >>> tokenizer = data.Tokenizer.learn(corpus.sources + corpus.targets, size=60)
        >>> source, target = data.encode_pairs(corpus, tokenizer, end_id=2, max_length=64)[0]
        >>> tokenizer.decode(target[:-1]), target[-1]
        ('Ein Hund rennt.', 2)
    """
    settings = (end_id, max_length, prefix, fits, misfit)
    parts = [_encode(x, tokenizer_for(tokenizer, x), *settings) for x in corpus.parts]
    if len(parts) == 1:
        return parts[0]
    weights = [x.weight for x in corpus.parts if x.weight is not None]
    if weights and (len(weights) < len(parts) or not all(0 < x < math.inf for x in weights)):
        raise ZooError("give every corpus a weight above 0, or give none of them a weight")
    mixed = MixedExamples(parts, weights or [len(part) for part in parts])
    for part, (size, share) in zip(corpus.parts, mixed.shares, strict=True):
        passes = share * len(mixed) / size
        logger.info(f"{part.label}: {share:.1%} of the examples, {passes:.3g} passes an epoch")
    return mixed


def _encode(
    corpus: Corpus,
    tokenizer: Tokenizer,
    end_id: int,
    max_length: int,
    prefix: str,
    fits: Callable[[list[int], list[int]], bool] | None,
    misfit: str,
) -> Examples:
    check_chosen(tokenizer)
    prefix = prefix.rstrip()
    ids, table = _tokenised(corpus, tokenizer, tokenizer.space if prefix else "")
    lines, sizes, unwritable = table[:, 0], table[:, 1:3], table[:, 3] > 0
    totals = sizes.sum(axis=1, dtype="int64")
    leads = Example([*tokenizer.source_start, *tokenizer.encode(prefix)], [*tokenizer.target_start])
    tails = Example([*tokenizer.source_end] or [end_id], [end_id])
    offsets = np.cumsum(totals) - totals
    every = Examples(ids, offsets, sizes, leads, tails)
    keep = np.ones(len(every), bool)

    def report(hit: np.ndarray, what: str) -> None:
        if hit.any():
            line = lines[hit][0]  # A source added for distillation has no line number.
            where = f"{corpus.name}:{line}" if line else "an added source"
            logger.warning(f"{where}: {what}; {hit.sum()} like it in all")

    def skip(unusable: np.ndarray, reason: str) -> None:
        report(keep & unusable, f"skipped this pair for {reason}")
        keep[unusable] = False

    skip(sizes.min(axis=1) == 0, "an empty side")
    too_long = every.lengths.max(axis=1) > max_length
    skip(too_long, f"more than {max_length} tokens (see --max_length)")
    if fits is not None:
        misfits = np.fromiter((not fits(*example) for example in every), bool)
        skip(misfits, misfit)
    report(keep & unwritable, "the target has a character that the model cannot write")
    if not keep.any():
        raise ZooError(f"{corpus.name}: no pair is left that the model can take")
    row_weights = None if corpus.row_weights is None else corpus.row_weights[lines[keep]]
    return Examples(ids, offsets[keep], sizes[keep], leads, tails, row_weights)


def _tokenised(corpus: Corpus, tokenizer: Tokenizer, joint: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the concatenated ids, and for each pair: line, both sizes, target has unknowns."""
    folder = _cache_path(corpus, tokenizer.proto + joint.encode())
    dtype = np.min_scalar_type(max(tokenizer.size, target_side(tokenizer).size))
    if not folder.is_dir():
        with new_folder(folder, shared=True) as scratch:
            _tokenise(corpus, tokenizer, joint, scratch, dtype)
    try:
        table = np.load(folder / "pairs.npy")
        count = int(table[:, 1:3].sum(dtype="int64"))
        ids = np.memmap(folder / "ids", dtype, "r", shape=count) if count else np.zeros(0, dtype)
    except (OSError, ValueError, EOFError):
        raise ZooError(f"{folder} is damaged; delete it, and it will be made again") from None
    return ids, table


def _tokenise(
    corpus: Corpus, tokenizer: Tokenizer, joint: str, folder: Path, dtype: np.dtype
) -> None:
    table = array.array("i")
    writer = target_side(tokenizer)
    with (folder / "ids").open("wb") as file:
        chunks = -(-len(corpus.pairs) // _CHUNK)
        for chunk in tracked(corpus.chunks(_CHUNK), chunks, "Tokenising, in chunks"):
            texts = [text for _, source, target in chunk for text in (joint + source, target)]
            texts = [text if text.strip() else "" for text in texts]
            ids = tokenizer.encode_all(texts)
            if writer is not tokenizer:
                ids[1::2] = writer.encode_all(texts[1::2])
            file.write(np.fromiter(itertools.chain.from_iterable(ids), dtype).tobytes())
            for pair, source, target in zip(chunk, ids[::2], ids[1::2], strict=True):
                table.extend((pair.line, len(source), len(target), writer.unknown_id in target))
    np.save(folder / "pairs.npy", np.array(table).reshape(-1, 4))


def _cache_path(corpus: Corpus, settings: bytes) -> Path:
    """Returns a cache path that hashes the corpus and `settings`, so it is never stale."""
    key = hashlib.sha256(corpus.digest.encode() + settings).hexdigest()
    return cache_folder() / "prepared" / key
