"""T5 and Flan-T5, as Hugging Face stores them."""

import re
from typing import Any

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.data.tokenizers.sentence_pieces import Tokenizer, parsed
from zoo.pretrained.catalogue import T5_PAIRS
from zoo.pretrained.families import exported_tokenizers, generation
from zoo.pretrained.families.base import Family, Files, Writer, card
from zoo.pretrained.families.vocabularies import as_sentence_pieces, with_own_tokens
from zoo.pretrained.folder import Arrays, Folder

CARD = card("T5", "An encoder-decoder by Raffel et al. 2020, or one of its heirs")
# Flan-T5 and fine-tuned models copy the original's config, with its list of tasks, but know other
# languages. So only a repository's name shows that the model is an original.
_ORIGINAL = re.compile(r"google-t5/t5-(small|base|large|3b|11b)", re.IGNORECASE)
_FEED_FORWARDS = {"relu": ("relu", False), "gated-gelu": ("gelu_tanh", True)}
_SENTINELS = 100
_NAMES = (
    ("embedding.table", "shared.weight"),
    ("embedding.output_table", "lm_head.weight"),
    ("relative_bias.table", "block.0.layer.0.SelfAttention.relative_attention_bias.weight"),
    ("final_norm", "final_layer_norm"),
    ("blocks", "block"),
    ("self_attention", "layer.0.SelfAttention"),
    ("cross_attention", "layer.1.EncDecAttention"),
    ("(encoder.*)feed_forward", r"\1layer.1.DenseReluDense"),
    ("(decoder.*)feed_forward", r"\1layer.2.DenseReluDense"),
    (r"[A-Z]\w+_norm", "layer_norm"),
    (r"\.(?=query|key|value|output)(.)\w+", r".\1"),
    ("gate", "wi_0"),
    ("inner", "wi"),
    ("outer", "wo"),
    ("(kernel|scale)$", "weight"),
)


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    feed_forward = hf_config.get("feed_forward_proj", "relu")
    if feed_forward not in _FEED_FORWARDS:
        raise UnsupportedError(f"feed_forward_proj is {feed_forward!r}, not relu or gated-gelu")
    activation, gated = _FEED_FORWARDS[feed_forward]
    tied = hf_config.get("tie_word_embeddings", True)
    return {
        "vocabulary_size": hf_config.need("vocab_size"),
        "max_length": hf_config.get("n_positions", 512),
        "pad_id": hf_config.get("pad_token_id", 0),
        "begin_id": hf_config.get("decoder_start_token_id", 0),
        "end_id": generation.end_id(hf_config, 1),
        "num_encoder_layers": hf_config.need("num_layers"),
        "num_decoder_layers": hf_config.get("num_decoder_layers", hf_config.need("num_layers")),
        "hidden_dim": hf_config.need("d_model"),
        "intermediate_dim": hf_config.need("d_ff"),
        "num_heads": hf_config.need("num_heads"),
        "head_dim": hf_config.need("d_kv"),
        "score": "dot",
        "activation": activation,
        "gated": gated,
        "use_bias": False,
        "norm": "rms",
        "norm_epsilon": hf_config.get("layer_norm_epsilon", 1e-6),
        "dropout": hf_config.get("dropout_rate", 0.1),
        "positions": "relative",
        "relative_buckets": hf_config.get("relative_attention_num_buckets", 32),
        "relative_max_distance": hf_config.get("relative_attention_max_distance", 128),
        "scale_embedding": False,
        "tie_output": tied,
        "scale_output": hf_config.get("scale_decoder_outputs", tied),
    }


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    return {
        "tokenizer": _tokenizer(folder),
        "decoding": generation.text_options(folder, hf_config, _config(folder, hf_config)),
        "mode": "by_prefix",
        "language_pairs": T5_PAIRS if _ORIGINAL.fullmatch(folder.repository or "") else (),
        "card": CARD,
    }


def _tokenizer(folder: Folder) -> Tokenizer:
    if folder.has("spiece.model"):
        proto = Tokenizer.load(folder.path / "spiece.model").proto
    elif folder.has("tokenizer.json"):
        proto = as_sentence_pieces(folder.fields("tokenizer.json"))
    else:
        raise UnsupportedError("it has no tokenizer; copy spiece.model from its base T5")
    return with_own_tokens(proto, folder)


def _tidy(arrays: Arrays) -> None:
    # Some checkpoints store this, but no T5 reads it.
    arrays.pop("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight", None)
    for name in [name for name in arrays if ".wi_1." in name]:
        arrays[name.replace("wi_1", "wi")] = arrays.pop(name)


def _claims(stored: Any) -> bool:
    return stored.model.config.positions == "relative" and isinstance(stored.tokenizer, Tokenizer)


def _write(stored: Any, arrays: Arrays) -> Files:
    config, proto = stored.model.config, stored.tokenizer.proto
    if config.gated:
        for name in [name for name in arrays if ".wi." in name]:
            arrays[name.replace(".wi.", ".wi_1.")] = arrays.pop(name)
    ids = generation.token_ids(config.pad_id, config.begin_id, config.end_id)
    fields = {
        "is_encoder_decoder": True,
        "vocab_size": config.vocabulary_size,
        "n_positions": config.max_length,
        "num_layers": config.num_encoder_layers,
        "num_decoder_layers": config.num_decoder_layers,
        "d_model": config.hidden_dim,
        "d_ff": config.intermediate_dim,
        "num_heads": config.num_heads,
        "d_kv": config.head_dim or config.hidden_dim // config.num_heads,
        "feed_forward_proj": "gated-gelu" if config.gated else "relu",
        "layer_norm_epsilon": config.norm_epsilon,
        "dropout_rate": config.dropout,
        "relative_attention_num_buckets": config.relative_buckets,
        "relative_attention_max_distance": config.relative_max_distance,
        "scale_decoder_outputs": config.scale_output,
    }
    rows = config.vocabulary_size
    made = exported_tokenizers.from_sentence_pieces(
        proto, _pieces(proto, rows), rows, [], [config.end_id], stored.tokenizer.separate_ids
    )
    settings = exported_tokenizers.settings(
        exported_tokenizers.GENERIC,
        config.max_length,
        pad_token=made.id_to_token(config.pad_id),
        eos_token=made.id_to_token(config.end_id),
        unk_token=made.id_to_token(stored.tokenizer.unknown_id),
        extra_ids=0,  # `T5Tokenizer` would otherwise add any sentinels that have no row.
    )
    return {
        "config.json": ids | fields,
        "generation_config.json": generation.encoder_decoder(
            stored, ids, None, stored.decoding.stop_ids
        ),
        "spiece.model": proto,
        "tokenizer.json": made.to_str().encode(),
        "tokenizer_config.json": settings,
    }


def _pieces(proto: bytes, rows: int) -> list[str]:
    """Lists the pieces as a `MappedPieces` does. The sentinels count down from the end of the
    original pieces, and added tokens take the rows of the first."""
    entries = parsed(proto).pieces
    pieces = ["\0" + x.piece if x.type in (x.CONTROL, x.UNKNOWN) else x.piece for x in entries]
    last = max(token for token, x in enumerate(entries) if x.type == x.NORMAL) + _SENTINELS
    if last < rows and not any("<extra_id_" in piece for piece in pieces):
        pieces += [f"\0<extra_id_{last - token}>" for token in range(len(pieces), last + 1)]
    return pieces


_WRITER = Writer("T5ForConditionalGeneration", _claims, _write, prefix="")
FAMILY = Family(_config, _parts, _NAMES, _tidy, writer=_WRITER)
