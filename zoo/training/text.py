"""The steps of training that are particular to text."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data import Corpus, Tokenizer
from zoo.data.examples import learn_vocabulary
from zoo.inference import TextModel
from zoo.models import ModelConfig, Seq2Seq
from zoo.models.autoregressive import LENGTH_MARGIN
from zoo.models.seq2seq import DECODERS
from zoo.pretrained.adapting import reconfigured, with_task
from zoo.pretrained.loading import load_text_model


def new_text_model(
    corpus: Corpus,
    config: ModelConfig,
    seed: int = 0,
    teacher: TextModel | None = None,
    **blocks: Any,
) -> TextModel:
    """An untrained model, with the teacher's vocabulary or with one learnt from `corpus`.

    A learnt one has at most `config.vocabulary_size` pieces. `blocks` are `Seq2Seq`'s
    `encoder_block` and `decoder_block`.
    """
    fields: dict[str, Any]
    if teacher is None:
        tokenizer = learn_vocabulary(corpus, config.vocabulary_size, seed)
        prefix, fields = "", {"vocabulary_size": tokenizer.size}
    else:
        tokenizer, prefix = teacher.tokenizer, teacher.prefix
        shared = ("vocabulary_size", "pad_id", "begin_id", "end_id")
        fields = {name: getattr(teacher.model.config, name) for name in shared}

    lengths = _sample_lengths(corpus, tokenizer)
    gap = np.abs(np.diff(np.minimum(lengths, config.max_length))).max()
    config = DECODERS[config.decoder].suited(
        dataclasses.replace(config, **fields), int(gap) + 1 + len(tokenizer.encode(prefix))
    )
    model = Seq2Seq(config, **blocks)
    return _suited(
        TextModel(model, tokenizer, model.decoder.default_options(), "", prefix), lengths
    )


def pretrained_text_model(name: str, corpus: Corpus, **changes: Any) -> TextModel:
    """Loads a model to fine-tune on `corpus`, with `changes` to its config, such as dropout."""
    loaded = load_text_model(name)
    loaded = dataclasses.replace(loaded, model=reconfigured(loaded.model, changes))
    return _suited(loaded, _sample_lengths(corpus, loaded.tokenizer))


def for_task(
    text_model: TextModel,
    task: str,
    corpus: Corpus,
    symbols: Sequence[str] = (),
    max_length: int | None = None,
) -> TextModel:
    """Readies a new or a pretrained model to learn a text-to-text task from `corpus`."""
    adapted = with_task(text_model, task, symbols, max_length)
    return _suited(adapted, _sample_lengths(corpus, adapted.tokenizer))


def _sample_lengths(corpus: Corpus, tokenizer: Tokenizer) -> np.ndarray:
    """`[pairs, 2]`: the tokens in the source, with its end token, and in the target."""
    sample = corpus.sample(50_000)
    return np.array(
        [(len(tokenizer.encode(x)) + 1, len(tokenizer.encode(y))) for _, x, y in sample]
    )


def _suited(text_model: TextModel, lengths: np.ndarray) -> TextModel:
    """Raises the limit on output length if the task's targets are much longer than its sources."""
    options = text_model.decoding
    if "max_length_ratio" not in text_model.model.decoder.options:
        return text_model
    ratios = (lengths[:, 1] - LENGTH_MARGIN / 2) / lengths[:, 0]
    needed = min(float(np.ceil(np.quantile(ratios, 0.999))), 1000.0)
    options = options.override(max_length_ratio=max(options.max_length_ratio, needed))
    return dataclasses.replace(text_model, decoding=options)
