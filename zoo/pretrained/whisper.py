"""Reads Whisper, as Hugging Face stores it, into our own blocks."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.byte_pairs import BytePairTokenizer
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.models import ModelConfig
from zoo.pretrained.folder import read_weights
from zoo.pretrained.importing import build_from, take
from zoo.pretrained.stored import SpeechModel
from zoo.pretrained.whisper_tokens import WhisperTokens

CARD = """# Whisper

A speech recogniser by Radford et al. 2022, read from a Hugging Face checkpoint. That checkpoint's
page gives its training data and its terms.
"""
_ATTENTIONS = {"self_attention": "self_attn", "cross_attention": "encoder_attn"}


def read_whisper(folder: Path, theirs: dict[str, Any]) -> SpeechModel:
    # Not config.json, whose ids force English for some checkpoints.
    generation = json.loads((folder / "generation_config.json").read_bytes())
    tokens = WhisperTokens(
        start=generation["decoder_start_token_id"],
        no_timestamps=generation["no_timestamps_token_id"],
        languages={x.strip("<|>"): i for x, i in generation.get("lang_to_id", {}).items()},
        tasks=generation.get("task_to_id", {}),
        suppress=generation.get("suppress_tokens") or [],
        suppress_first=generation.get("begin_suppress_tokens") or [],
        latest_first_timestamp=generation.get("max_initial_timestamp_index", 50),
        alignment_heads=generation.get("alignment_heads", []),
    )
    config = ModelConfig(
        source="audio",
        vocabulary_size=theirs["vocab_size"],
        max_length=theirs["max_target_positions"],
        # Whisper pads with its end token. We need one that no target holds: "previous text".
        pad_id=tokens.no_speech - 1,
        begin_id=tokens.start,
        end_id=generation["eos_token_id"],
        num_encoder_layers=theirs["encoder_layers"],
        num_decoder_layers=theirs["decoder_layers"],
        hidden_dim=theirs["d_model"],
        intermediate_dim=theirs["encoder_ffn_dim"],
        num_heads=theirs["encoder_attention_heads"],
        activation="gelu",
        dropout=theirs.get("dropout", 0.0),
        positions="learned",
        scale_embedding=False,
        num_mels=theirs["num_mel_bins"],
        max_seconds=theirs["max_source_positions"] // 50,
        audio_norm="fixed",
        first_stride=1,
        pad_audio=True,
    )
    if theirs["decoder_attention_heads"] != config.num_heads:
        raise ZooError("the encoder and the decoder must have the same number of heads")
    arrays = read_weights(folder)
    if np.array_equal(
        arrays.get("proj_out.weight", ()), arrays.get("model.decoder.embed_tokens.weight", 0)
    ):
        del arrays["proj_out.weight"]
    model = build_from(config, arrays, _rename)
    tokenizer = BytePairTokenizer((folder / BytePairTokenizer.file_name).read_bytes())
    decoding = DecodingOptions(max_length=config.max_length // 2)
    return SpeechModel(model, tokenizer, decoding, CARD, tokens)


def _rename(arrays: dict[str, np.ndarray], config: ModelConfig) -> Iterator[tuple[str, np.ndarray]]:
    """Takes each weight out of `arrays`, under our name and in our layout."""
    heads = (config.num_heads, config.hidden_dim // config.num_heads)

    def norm(ours: str, theirs: str) -> Iterator[tuple[str, np.ndarray]]:
        yield f"{ours}.gamma", take(arrays, f"model.{theirs}.weight")
        yield f"{ours}.beta", take(arrays, f"model.{theirs}.bias")

    def linear(
        ours: str, theirs: str, inputs: tuple[int, ...] = (), outputs: tuple[int, ...] = ()
    ) -> Iterator[tuple[str, np.ndarray]]:
        kernel = take(arrays, f"model.{theirs}.weight").T  # PyTorch's axes run the other way.
        inputs, outputs = inputs or kernel.shape[:-1], outputs or kernel.shape[-1:]
        yield f"{ours}.kernel", kernel.reshape(*inputs, *outputs)
        # A key's bias would shift all of a query's scores alike, so Whisper has none.
        bias = (
            np.zeros(outputs) if theirs.endswith("k_proj") else take(arrays, f"model.{theirs}.bias")
        )
        yield f"{ours}.bias", bias.reshape(outputs)

    yield "embedding.table", take(arrays, "model.decoder.embed_tokens.weight")
    for i in range(2):
        yield from linear(f"encoder.front_end.stem.convolutions.{i}", f"encoder.conv{i + 1}")
    for stack, depth, parts in (
        ("encoder", config.num_encoder_layers, ["self_attention"]),
        ("decoder", config.num_decoder_layers, list(_ATTENTIONS)),
    ):
        yield f"{stack}.positions.table", take(arrays, f"model.{stack}.embed_positions.weight")
        yield from norm(f"{stack}.final_norm", f"{stack}.layer_norm")
        for i in range(depth):
            block, layer = f"{stack}.blocks.{i}", f"{stack}.layers.{i}"
            yield from norm(f"{block}.feed_forward_norm", f"{layer}.final_layer_norm")
            yield from linear(f"{block}.feed_forward.inner", f"{layer}.fc1")
            yield from linear(f"{block}.feed_forward.outer", f"{layer}.fc2")
            for part in parts:
                ours, theirs = f"{block}.{part}", f"{layer}.{_ATTENTIONS[part]}"
                yield from norm(f"{ours}_norm", f"{theirs}_layer_norm")
                yield from linear(f"{ours}.output", f"{theirs}.out_proj", inputs=heads)
                for name in ("query", "key", "value"):
                    yield from linear(f"{ours}.{name}", f"{theirs}.{name[0]}_proj", outputs=heads)
