"""Reads T5 and Flan-T5, as Hugging Face stores them, into our own blocks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Tokenizer
from zoo.errors import ZooError
from zoo.models import ModelConfig
from zoo.pretrained.folder import read_weights
from zoo.pretrained.importing import build_from, take
from zoo.pretrained.stored import TextModel

CARD = """# T5

An encoder-decoder by Raffel et al. 2020 (Flan-T5: Chung et al. 2022), read from a Hugging Face
checkpoint. That checkpoint's page gives its training data and its terms.
"""
_FEED_FORWARDS = {"relu": ("relu", False), "gated-gelu": ("gelu_tanh", True)}
# Stored by some checkpoints, but read by no T5: copies of the shared table, and a stray bias.
_REDUNDANT = (
    "encoder.embed_tokens.weight",
    "decoder.embed_tokens.weight",
    "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight",
)


def read_t5(folder: Path, theirs: dict[str, Any]) -> TextModel:
    if not (folder / "spiece.model").is_file():
        raise ZooError("spiece.model is missing (any T5 checkpoint on the Hub has it)")
    arrays = read_weights(folder)
    for name in _REDUNDANT:
        arrays.pop(name, None)
    if np.array_equal(arrays.get("lm_head.weight", ()), _take(dict(arrays), "shared")):
        del arrays["lm_head.weight"]
    config = _config(theirs, has_output_table="lm_head.weight" in arrays)
    model = build_from(config, arrays, _rename)
    return TextModel(model, Tokenizer.load(folder / "spiece.model"), card=CARD)


def _config(theirs: dict[str, Any], has_output_table: bool) -> ModelConfig:
    feed_forward = theirs.get("feed_forward_proj", "relu")
    if feed_forward not in _FEED_FORWARDS:
        raise ZooError(f"feed_forward_proj must be relu or gated-gelu, not {feed_forward!r}")
    activation, gated = _FEED_FORWARDS[feed_forward]
    tied = theirs.get("tie_word_embeddings", True)
    return ModelConfig(
        vocabulary_size=theirs["vocab_size"],
        max_length=theirs.get("n_positions", 512),
        pad_id=theirs.get("pad_token_id", 0),
        begin_id=theirs.get("decoder_start_token_id", 0),
        end_id=theirs.get("eos_token_id", 1),
        num_encoder_layers=theirs["num_layers"],
        num_decoder_layers=theirs.get("num_decoder_layers") or theirs["num_layers"],
        hidden_dim=theirs["d_model"],
        intermediate_dim=theirs["d_ff"],
        num_heads=theirs["num_heads"],
        head_dim=theirs["d_kv"],
        score="dot",
        activation=activation,
        gated=gated,
        use_bias=False,
        norm="rms",
        norm_epsilon=theirs.get("layer_norm_epsilon", 1e-6),
        dropout=theirs.get("dropout_rate", 0.1),
        positions="relative",
        relative_buckets=theirs.get("relative_attention_num_buckets", 32),
        relative_max_distance=theirs.get("relative_attention_max_distance", 128),
        scale_embedding=False,
        tie_output=tied and not has_output_table,
        scale_output=theirs.get("scale_decoder_outputs", tied),
    )


def _rename(arrays: dict[str, np.ndarray], config: ModelConfig) -> Iterator[tuple[str, np.ndarray]]:
    """Takes each weight out of `arrays`, under our name and in our layout."""
    yield "embedding.table", _take(arrays, "shared")
    if not config.tie_output:
        yield "embedding.output_table", _take(arrays, "lm_head")
    self_attention = [("self_attention", "SelfAttention")]
    stacks = (
        ("encoder", config.num_encoder_layers, self_attention),
        (
            "decoder",
            config.num_decoder_layers,
            [*self_attention, ("cross_attention", "EncDecAttention")],
        ),
    )
    dense = {"gate": "wi_0", "inner": "wi_1"} if config.gated else {"inner": "wi"}
    heads = (config.num_heads, config.head_dim or 0)
    for stack, depth, attentions in stacks:
        bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
        yield f"{stack}.relative_bias.table", _take(arrays, bias)
        yield f"{stack}.final_norm.scale", _take(arrays, f"{stack}.final_layer_norm")
        for block in range(depth):
            for number, (part, their_part) in enumerate(
                [*attentions, ("feed_forward", "DenseReluDense")]
            ):
                ours, layer = (
                    f"{stack}.blocks.{block}.{part}",
                    f"{stack}.block.{block}.layer.{number}",
                )
                yield f"{ours}_norm.scale", _take(arrays, f"{layer}.layer_norm")
                # PyTorch stores [outputs, inputs], with the heads flattened.
                if part == "feed_forward":
                    for name, theirs in (dense | {"outer": "wo"}).items():
                        yield (
                            f"{ours}.{name}.kernel",
                            _take(arrays, f"{layer}.{their_part}.{theirs}").T,
                        )
                    continue
                for name in ("query", "key", "value", "output"):
                    kernel = _take(arrays, f"{layer}.{their_part}.{name[0]}").T
                    shape = (*heads, -1) if name == "output" else (-1, *heads)
                    yield f"{ours}.{name}.kernel", kernel.reshape(shape)


def _take(arrays: dict[str, np.ndarray], name: str) -> np.ndarray:
    return take(arrays, f"{name}.weight")
