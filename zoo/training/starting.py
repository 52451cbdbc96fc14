"""What a run starts from: a precision, and a new or a pretrained model."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from zoo import backend, distribution
from zoo.data import Corpus, Tokenizer
from zoo.data.examples import learn_vocabulary
from zoo.decoding.options import DecodingOptions
from zoo.inference import TextModel
from zoo.models import ModelConfig, Seq2Seq
from zoo.models.autoregressive import LENGTH_MARGIN
from zoo.pretrained.adapting import reconfigured, with_task
from zoo.pretrained.loading import load_text_model

logger = logging.getLogger(__name__)


def choose_precision(precision: str = "auto", pretrained: bool = False) -> None:
    """Sets Keras's dtype policy for the models built next. `"auto"` is mixed on a GPU."""
    capability = backend.gpu_capability()
    if precision == "auto" and capability is not None and capability >= 8:
        precision = "mixed_bfloat16"
    elif precision == "auto":
        # Older GPUs have only float16, in which T5's activations overflow.
        precision = "float32" if capability is None or pretrained else "mixed_float16"
    keras.config.set_dtype_policy(precision)
    devices = f"{distribution.replicas()} {'CPU' if capability is None else 'GPU'} device(s)"
    logger.info(f"Training with {keras.backend.backend()} on {devices}, in {precision}")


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

    decoding = DecodingOptions()
    lengths = _sample_lengths(corpus, tokenizer)
    if config.decoder == "autoregressive":
        decoding = _with_room_for(lengths, DecodingOptions(beam_size=4))
    elif config.decoder == "parallel":
        widest = np.abs(np.diff(np.minimum(lengths, config.max_length))).max()
        fields["length_range"] = max(
            config.length_range, int(widest) + 1 + len(tokenizer.encode(prefix))
        )
    return TextModel(
        Seq2Seq(dataclasses.replace(config, **fields), **blocks), tokenizer, decoding, prefix=prefix
    )


def pretrained_text_model(name: str, corpus: Corpus, **changes: Any) -> TextModel:
    """Loads a model to fine-tune on `corpus`, with `changes` to its config, such as dropout."""
    loaded = load_text_model(name)
    loaded = dataclasses.replace(loaded, model=reconfigured(loaded.model, changes))
    if not loaded.model.decoder.causal:
        return loaded
    decoding = _with_room_for(_sample_lengths(corpus, loaded.tokenizer), loaded.decoding)
    return dataclasses.replace(loaded, decoding=decoding)


def for_task(
    text_model: TextModel,
    task: str,
    corpus: Corpus,
    symbols: Sequence[str] = (),
    max_length: int | None = None,
) -> TextModel:
    """Readies a new or a pretrained model to learn a text-to-text task from `corpus`."""
    adapted = with_task(text_model, task, symbols, max_length)
    decoding = _with_room_for(_sample_lengths(corpus, adapted.tokenizer), adapted.decoding)
    return dataclasses.replace(adapted, decoding=decoding)


def _sample_lengths(corpus: Corpus, tokenizer: Tokenizer) -> np.ndarray:
    """`[pairs, 2]`: the tokens in the source, with its end token, and in the target."""
    sample = corpus.sample(50_000)
    return np.array(
        [(len(tokenizer.encode(x)) + 1, len(tokenizer.encode(y))) for _, x, y in sample]
    )


def _with_room_for(lengths: np.ndarray, options: DecodingOptions) -> DecodingOptions:
    """Raises the limit on output length if the task's targets are much longer than its sources."""
    ratios = (lengths[:, 1] - LENGTH_MARGIN / 2) / lengths[:, 0]
    needed = min(float(np.ceil(np.quantile(ratios, 0.999))), 1000.0)
    return options.override(max_length_ratio=max(options.max_length_ratio, needed))
