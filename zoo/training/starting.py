"""What a run starts from: a precision, and a new or a pretrained model."""

import dataclasses
import logging
from typing import Any

import keras
import numpy as np

from zoo import backend
from zoo.data import Corpus, Tokenizer
from zoo.decoding.options import DecodingOptions
from zoo.inference import TextModel
from zoo.models import ModelConfig, Seq2Seq
from zoo.models.autoregressive import LENGTH_MARGIN
from zoo.models.weights import assign_weights, named_weights
from zoo.pretrained.loading import load_model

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
    device = "CPU" if capability is None else "GPU"
    logger.info(f"Training with {keras.backend.backend()} on the {device}, in {precision}")


def new_text_model(corpus: Corpus, config: ModelConfig, seed: int = 0, **blocks: Any) -> TextModel:
    """Learns a vocabulary of at most `config.vocabulary_size` pieces, and builds a model for it.

    `blocks` are `Seq2Seq`'s `encoder_block` and `decoder_block`.
    """
    tokenizer = Tokenizer.learn(corpus.sources + corpus.targets, config.vocabulary_size, seed)
    model = Seq2Seq(dataclasses.replace(config, vocabulary_size=tokenizer.size), **blocks)
    decoding = _with_room_for(corpus, tokenizer, DecodingOptions(beam_size=4))
    return TextModel(model, tokenizer, decoding)


def pretrained_text_model(name: str, corpus: Corpus, **changes: Any) -> TextModel:
    """Loads a model to fine-tune on `corpus`, with `changes` to its config, such as dropout."""
    loaded = load_model(name)
    if changes:
        architecture = loaded.model.architecture()
        architecture["config"] |= changes
        model = Seq2Seq.from_config(architecture)
        assign_weights(model, {k: v.numpy() for k, v in named_weights(loaded.model).items()})
        loaded = dataclasses.replace(loaded, model=model)
    tokenizer = loaded.tokenizer
    unknown = [p.line for p in corpus.pairs if tokenizer.unknown_id in tokenizer.encode(p.target)]
    if unknown:
        logger.warning(
            f"{corpus.name}:{unknown[0]}: the target has a character that {name} cannot write; "
            f"{len(unknown)} like it in all"
        )
    return dataclasses.replace(loaded, decoding=_with_room_for(corpus, tokenizer, loaded.decoding))


def _with_room_for(
    corpus: Corpus, tokenizer: Tokenizer, options: DecodingOptions
) -> DecodingOptions:
    """Raises the limit on output length if the task's targets are much longer than its sources."""
    ratios = [
        (len(tokenizer.encode(target)) - LENGTH_MARGIN / 2) / (len(tokenizer.encode(source)) + 1)
        for _, source, target in corpus.pairs[:: len(corpus.pairs) // 20_000 + 1]
    ]
    needed = min(float(np.ceil(np.quantile(ratios, 0.999))), 1000.0)
    return options.override(max_length_ratio=max(options.max_length_ratio, needed))
