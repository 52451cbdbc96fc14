"""wav2vec2 with a CTC head, as Hugging Face stores it."""

from typing import Any

import numpy as np

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.data.tokenizers.mapped_pieces import MappedPieces
from zoo.pretrained.families import exported_tokenizers
from zoo.pretrained.families.base import Family, Files, Writer, activation, card, their_activation
from zoo.pretrained.families.vocabularies import SPECIAL, in_order, token_of
from zoo.pretrained.folder import Arrays, Folder

_CARD = card("wav2vec2", "A speech recogniser by Baevski et al. 2020")
_POSITIONS = "encoder.pos_conv_embed.conv"
_NAMES = (
    ("embedding.table", "lm_head.weight"),
    ("embedding.output_table", "tied"),
    ("embedding.bias", "lm_head.bias"),
    (
        r"encoder.front_end.convolutions.(\d+).(gamma|beta)",
        r"feature_extractor.conv_layers.\1.layer_norm.\2",
    ),
    (r"encoder.front_end.convolutions.(\d+)", r"feature_extractor.conv_layers.\1.conv"),
    ("encoder.front_end.norm", "feature_projection.layer_norm"),
    ("encoder.front_end.projection", "feature_projection.projection"),
    ("encoder.front_end.position_", f"{_POSITIONS}."),
    ("embedding_norm|final_norm|self_attention_norm", "layer_norm"),
    ("blocks", "layers"),
    ("self_attention", "attention"),
    ("feed_forward_norm", "final_layer_norm"),
    ("inner", "intermediate_dense"),
    (r"\.output\.", ".out_proj."),
    ("outer", "output_dense"),
    (r"\.(?=query|key|value)(.)\w+", r".\1_proj"),
    ("(kernel|gamma)$", "weight"),
    ("beta$", "bias"),
)


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    names = ("preprocessor_config.json", "processor_config.json")
    features = folder.fields(next(filter(folder.has, names), names[0]), optional=True)
    features = Fields(features.values | features.section("feature_extractor").values, features.file)
    if features.get("sampling_rate", 16_000) != 16_000:
        raise UnsupportedError("it is not for audio at 16 kHz")
    if hf_config.get("feat_extract_activation", "gelu") != "gelu":
        raise UnsupportedError("its feat_extract_activation is not gelu")
    layers = (hf_config.need(f"conv_{x}", list[int]) for x in ("dim", "kernel", "stride"))
    norm_first = hf_config.get("do_stable_layer_norm", False)
    tokenizer = _tokenizer(folder, hf_config)
    return {
        "source": "audio",
        "decoder": "none",
        "vocabulary_size": hf_config.need("vocab_size"),
        "max_length": 2048,
        "pad_id": hf_config.get("pad_token_id", 0),
        "begin_id": hf_config.get("pad_token_id", 0),
        "end_id": tokenizer.end_id,
        "num_encoder_layers": hf_config.need("num_hidden_layers"),
        "num_decoder_layers": 0,
        "hidden_dim": hf_config.need("hidden_size"),
        "intermediate_dim": hf_config.need("intermediate_size"),
        "num_heads": hf_config.need("num_attention_heads"),
        "activation": activation(hf_config.get("hidden_act", "gelu")),
        "dropout": hf_config.get("hidden_dropout", 0.1),
        "norm_epsilon": hf_config.get("layer_norm_eps", 1e-5),
        "norm_first": norm_first,
        "embedding_norm": not norm_first,
        "output_bias": True,
        "audio_norm": "clip" if features.get("do_normalize", True) else "fixed",
        "convolutions": list(zip(*layers, strict=False)),
        "convolution_norm": hf_config.get("feat_extract_norm", "group"),
        "convolution_bias": hf_config.get("conv_bias", False),
        "positions": "convolution",
        "position_kernel": hf_config.need("num_conv_pos_embeddings"),
        "position_groups": hf_config.need("num_conv_pos_embedding_groups"),
    }


def _tokenizer(folder: Folder, hf_config: Fields) -> MappedPieces:
    if not folder.has("vocab.json"):
        raise UnsupportedError("it has no vocab.json; only one that was fine-tuned can transcribe")
    settings = folder.fields("tokenizer_config.json", optional=True)
    ids = folder.fields("vocab.json").values
    if any(isinstance(x, dict) for x in ids.values()):
        raise UnsupportedError("it has an adapter for each language")
    special = {*SPECIAL, "[PAD]", "[UNK]"}
    fold = str.lower if settings.get("do_lower_case", False) else str
    space = settings.values.get("word_delimiter_token", "|")
    pieces = ["▁" if x in (space, " ") else fold(x) for x in in_order(ids, special)]
    unknown = ids["[UNK]"] if "[UNK]" in ids else token_of("<unk>", ids)
    # Our targets need an end token. The unknown token can serve, as no training target holds it.
    return MappedPieces.of(pieces, b"", unknown, ids.get("</s>", unknown))


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    return {"tokenizer": _tokenizer(folder, hf_config), "card": _CARD}


def _tidy(arrays: Arrays) -> None:
    for name in list(arrays):
        arrays[name.removeprefix("wav2vec2.")] = arrays.pop(name)
    arrays.pop("masked_spec_embed", None)
    # Weight normalisation stores the kernel as a length for each tap, and a direction.
    parametrized = ("parametrizations.weight.original0", "parametrizations.weight.original1")
    for pair in (("weight_g", "weight_v"), parametrized):
        names = [f"{_POSITIONS}.{suffix}" for suffix in pair]
        if all(name in arrays for name in names):
            length, direction = (np.asarray(arrays.pop(name), "float32") for name in names)
            norm = np.sqrt(np.square(direction, dtype="float64").sum(axis=(0, 1)))
            arrays[f"{_POSITIONS}.weight"] = direction * (length / norm).astype("float32")


def _claims(stored: Any) -> bool:
    return bool(stored.model.config.convolutions) and isinstance(stored.tokenizer, MappedPieces)


def _write(stored: Any, arrays: Arrays) -> Files:
    config, tokenizer = stored.model.config, stored.tokenizer
    if tokenizer.splitter or "|" in tokenizer.pieces:
        raise UnsupportedError("its tokens must be characters other than |, which means a space")
    kernel = arrays[f"{_POSITIONS}.weight_v"] = arrays.pop(f"{_POSITIONS}.weight")
    squares = np.square(kernel, dtype="float64").sum(axis=(0, 1), keepdims=True)
    arrays[f"{_POSITIONS}.weight_g"] = np.sqrt(squares)
    channels, kernels, strides = zip(*config.convolutions, strict=True)
    fields = {
        "vocab_size": config.vocabulary_size,
        "pad_token_id": config.pad_id,
        "num_hidden_layers": config.num_encoder_layers,
        "hidden_size": config.hidden_dim,
        "intermediate_size": config.intermediate_dim,
        "num_attention_heads": config.num_heads,
        "hidden_act": their_activation(config.activation),
        "hidden_dropout": config.dropout,
        "layer_norm_eps": config.norm_epsilon,
        "do_stable_layer_norm": config.norm_first,
        "conv_dim": channels,
        "conv_kernel": kernels,
        "conv_stride": strides,
        "conv_bias": config.convolution_bias,
        "feat_extract_norm": config.convolution_norm,
        "num_conv_pos_embeddings": config.position_kernel,
        "num_conv_pos_embedding_groups": config.position_groups,
        "mask_time_prob": 0.0,  # We do not keep the vector that masks frames in their training.
    }
    names = exported_tokenizers.names_of(tokenizer.pieces, config.vocabulary_size)
    names = ["|" if name == "▁" else name for name in names]
    return {
        "config.json": fields,
        "vocab.json": exported_tokenizers.numbered(names),
        "tokenizer_config.json": {
            "tokenizer_class": "Wav2Vec2CTCTokenizer",
            "clean_up_tokenization_spaces": False,
            "pad_token": names[config.pad_id],
            "unk_token": names[tokenizer.unknown_id],
            "bos_token": "<s>" if "<s>" in names else None,
            "eos_token": "</s>" if "</s>" in names else None,
        },
        "preprocessor_config.json": {
            "feature_extractor_type": "Wav2Vec2FeatureExtractor",
            "processor_class": "Wav2Vec2Processor",
            "sampling_rate": 16_000,
            "do_normalize": config.audio_norm == "clip",
            "return_attention_mask": config.convolution_norm == "layer",
        },
    }


_WRITER = Writer("Wav2Vec2ForCTC", _claims, _write, prefix="wav2vec2.")
FAMILY = Family(_config, _parts, _NAMES, _tidy, kind="audio", writer=_WRITER)
