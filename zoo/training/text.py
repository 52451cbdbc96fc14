"""Builds text models for training, and encodes their pairs."""

import collections
import copy
import dataclasses
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.data import Corpus, Tokenizer
from zoo.data.examples import (
    Examples,
    MixedExamples,
    encode_pairs,
    learn_vocabulary,
    tokenizer_for,
)
from zoo.data.language_codes import describe_pairs
from zoo.data.tokenizers.languages import SIDES, starts, with_languages, without_choice
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.data.tokenizers.sentence_pieces import UNITS
from zoo.decoding.methods.autoregressive import LENGTH_MARGIN
from zoo.decoding.options import DecodingOptions
from zoo.inference import TextModel
from zoo.models import ModelConfig, Seq2Seq
from zoo.models.seq2seq import DECODERS
from zoo.pretrained.adapting import with_source_end, with_task
from zoo.pretrained.keras_model import load_text_model
from zoo.training.vocabularies import read_vocabulary

logger = logging.getLogger(__name__)

# If a token repeats in less than this share of its uses, the repeats are typos, as in "the the".
_REAL_REPEAT_SHARE = 1 / 1000


def new_text_model(
    corpus: Corpus,
    config: ModelConfig,
    seed: int = 0,
    teacher: TextModel | None = None,
    *,
    vocabulary: str | Path | None = None,
    units: str | None = None,
    **blocks: Any,
) -> TextModel:
    """Returns an untrained text model, in raw mode unless `corpus.mode` is `"prose"`.

    If the parts of the corpus have several pairs of languages, each language gets a token.

    Args:
        corpus: the training pairs, from which it learns at most `config.vocabulary_size` pieces.
        config: its architecture.
        seed: chooses the sample of a large corpus that the pieces are learnt from.
        teacher: a model whose vocabulary and prefix to use instead.
        vocabulary: a SentencePiece model's file, to use instead of learning a vocabulary.
        units: what a learnt token is: `"sentencepiece"` (the default), `"character"` or `"word"`.
        **blocks: `Seq2Seq`'s `encoder_block` and `decoder_block`.

    Example:
        See `zoo.training.train`.
    """
    fields: dict[str, Any]
    if vocabulary and teacher:
        raise ZooError("a teacher determines the vocabulary; leave --vocabulary out")
    prefix = teacher.prefix if teacher else ""
    pairs = corpus.language_pairs
    if teacher and len(pairs) > 1:
        raise ZooError("a student learns one pair of languages; train one for each pair")
    if vocabulary:
        tokenizer, fields = read_vocabulary(vocabulary)
    elif teacher is None:
        kind = UNITS[units or "sentencepiece"]
        tokenizer = learn_vocabulary(corpus, config.vocabulary_size, seed, kind)
        fields = {"vocabulary_size": tokenizer.size}
    else:
        tokenizer = copy.copy(teacher.tokenizer)
        tokenizer.target_start = ()  # Not every decoder takes a prompt, and none needs one.
        if starts(tokenizer) and not isinstance(tokenizer, Tokenizer):
            tokenizer = without_choice(tokenizer_for(teacher.tokenizer, corpus))
        shared = ("vocabulary_size", "source_vocabulary_size", "pad_id", "begin_id", "end_id")
        fields = {name: getattr(teacher.model.config, name) for name in shared}
    if len(pairs) > 1:
        tokenizer = with_languages(tokenizer.with_language_tokens(pairs))
        fields["vocabulary_size"] = tokenizer.size
        if tokenizer.target_start and "prompt" not in DECODERS[config.decoder].takes:
            raise ZooError(
                "only an autoregressive decoder can have several source and several target "
                "languages; keep to one language on one side"
            )
    elif starts(tokenizer):  # The vocabulary is a multilingual model's.
        tokenizer = tokenizer.with_language_tokens([])

    lengths, _ = _sample_lengths(corpus, tokenizer)
    # The largest difference between a source's and its target's length, plus the added tokens.
    gap = np.abs(np.diff(np.minimum(lengths, config.max_length))).max()
    gap += 1 + len(tokenizer.source_start) + len(tokenizer.encode(prefix))
    config = DECODERS[config.decoder].adapt_config(dataclasses.replace(config, **fields), int(gap))
    model = Seq2Seq(config, **blocks)
    decoding = model.decoder.default_options()
    return _adapt_to_corpus(
        with_source_end(TextModel(model, tokenizer, decoding, prefix=prefix)), corpus
    )


def pretrained_text_model(
    name: str,
    corpus: Corpus,
    source_language: str | None = None,
    target_language: str | None = None,
    **changes: Any,
) -> TextModel:
    """Loads a model to fine-tune.

    Args:
        name: a bundled name, a folder or a Hugging Face id.
        corpus: the training pairs. A decoding default that their targets break is dropped.
        source_language, target_language: a multilingual model's codes for them.
        **changes: changes to its config, such as `dropout`.

    Example:
        >>> from zoo import data, training
        >>> corpus = data.read_pairs("pairs.tsv")
        >>> text_model = training.pretrained_text_model("multi30k-en-de", corpus, dropout=0.1)
    """
    loaded = load_text_model(name)
    tokenizer = with_languages(loaded.tokenizer, source_language, target_language)
    pairs = corpus.language_pairs
    for side, codes in zip(SIDES, zip(*pairs, strict=True), strict=False):
        if len(set(codes)) > 1 and side not in starts(tokenizer):
            raise ZooError(
                f"{name} has no tokens for {side} languages, so it cannot tell apart "
                f"{describe_pairs(pairs)}; fine-tune a multilingual model, or train from scratch"
            )
    if len(pairs) == 1:
        tokenizer = tokenizer_for(tokenizer, corpus.parts[0])
    model = loaded.model.with_config(**changes)
    loaded = dataclasses.replace(loaded, model=model, tokenizer=tokenizer)
    adapted = _adapt_to_corpus(with_source_end(loaded), corpus)
    # A multilingual model keeps its other languages.
    return dataclasses.replace(adapted, language_pairs=()) if starts(tokenizer) else adapted


def for_task(
    text_model: TextModel,
    task: str,
    corpus: Corpus,
    symbols: Sequence[str] = (),
    max_length: int | None = None,
) -> TextModel:
    """Returns the model, prepared to learn a text-to-text task.

    Args:
        text_model: a new or a pretrained model.
        task: one of `data.TASKS`.
        corpus: the training pairs.
        symbols: the task's labels, each of which gets a token.
        max_length: the most tokens in a source; by default at least 2048.

    Example:
        >>> from zoo import data, training
        >>> corpus = data.read_task("summarisation", "talks.jsonl")
        >>> text_model = training.pretrained_text_model("google/flan-t5-small", corpus)
        >>> text_model = training.for_task(text_model, "summarisation", corpus)
        >>> training.check_lengths(text_model, data.read_task("summarisation", "test.jsonl"))
    """
    return _adapt_to_corpus(with_task(text_model, task, symbols, max_length), corpus)


def encode_text(text_model: TextModel, corpus: Corpus) -> Examples | MixedExamples:
    """Encodes the pairs of `corpus` for `text_model`. Warns of the pairs that it must skip.

    Example:
        See `zoo.training.train`.
    """
    config, decoder = text_model.model.config, text_model.model.decoder
    arguments = (corpus, text_model.tokenizer, config.end_id, config.max_length, text_model.prefix)
    return encode_pairs(*arguments, decoder.fits, misfit=decoder.misfit)


def _sample_lengths(corpus: Corpus, tokenizer: Tokenizer) -> tuple[np.ndarray, list[list[int]]]:
    """Returns sampled lengths `[pairs, 2]`, with the source's end token, and the target ids."""
    pairs = list(corpus.sample(50_000))
    sources = tokenizer.encode_all([pair.source for pair in pairs])
    targets = target_side(tokenizer).encode_all([pair.target for pair in pairs])
    return np.transpose([[len(x) + 1 for x in sources], list(map(len, targets))]), targets


def with_repeats_of(text_model: TextModel, corpus: Corpus) -> TextModel:
    """Returns `text_model`, set never to merge the tokens that the targets of `corpus` repeat.

    Example:
        See `zoo.training.student_config`.
    """
    if not text_model.model.config.merges_repeats:
        return text_model
    repeatable = _repeatable_tokens(corpus, text_model.tokenizer)
    decoding = text_model.decoding.override(repeatable=repeatable)
    return dataclasses.replace(text_model, decoding=decoding)


def _repeatable_tokens(corpus: Corpus, tokenizer: Tokenizer) -> list[int]:
    """Returns the tokens that legitimately repeat in the targets, as the 9 in 1996 does."""
    uses, repeats = collections.Counter[int](), collections.Counter[int]()
    for chunk in corpus.chunks(4096):
        for ids in target_side(tokenizer).encode_all([pair.target for pair in chunk]):
            uses.update(ids)
            repeats.update(left for left, right in itertools.pairwise(ids) if left == right)
    return sorted(x for x, count in repeats.items() if count >= _REAL_REPEAT_SHARE * uses[x])


def _adapt_to_corpus(text_model: TextModel, corpus: Corpus) -> TextModel:
    """Changes the defaults that would keep the model from writing the corpus's targets."""
    # Training may teach it other languages, and changes how sure it is.
    pairs = tuple(corpus.language_pairs)
    text_model = dataclasses.replace(text_model, language_pairs=pairs, confidence=None)
    if corpus.mode:
        text_model = dataclasses.replace(text_model, mode=corpus.mode, split="auto")
    text_model = with_repeats_of(text_model, corpus)
    if "max_length_ratio" not in text_model.model.decoder.options:
        return text_model
    lengths, targets = _sample_lengths(corpus, text_model.tokenizer)
    ratios = (lengths[:, 1] - LENGTH_MARGIN / 2) / lengths[:, 0]
    needed = min(float(np.ceil(np.quantile(ratios, 0.999))), 1000.0)
    options = text_model.decoding
    size = options.no_repeat_ngram
    ngrams = ([tuple(ids[i : i + size]) for i in range(len(ids) - size + 1)] for ids in targets)
    violations: dict[str, Any] = {  # For each option, which targets it would forbid.
        "min_length": lengths[:, 1] < options.min_length,
        "max_length": lengths[:, 1] > (options.max_length or np.inf),
        "no_repeat_ngram": [len(set(x)) < len(x) for x in ngrams] if size else False,
    }
    changes = {}
    for name, forbidden in violations.items():
        if np.mean(forbidden) > 0.01:
            logger.info(f"Dropping {name}={getattr(options, name)}, which the targets violate")
            changes[name] = getattr(DecodingOptions, name)  # the option's default
    changes["max_length_ratio"] = max(options.max_length_ratio, needed)
    return dataclasses.replace(text_model, decoding=dataclasses.replace(options, **changes))
