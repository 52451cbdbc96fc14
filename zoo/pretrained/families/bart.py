"""BART, as Hugging Face stores it."""

from typing import Any

from zoo._core.validation import Fields
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.pretrained.families import exported_tokenizers, fairseq, generation
from zoo.pretrained.families.base import Family, Files, Writer, card
from zoo.pretrained.families.vocabularies import byte_pairs_json
from zoo.pretrained.folder import Arrays, Folder

CARD = card("BART", "An encoder-decoder by Lewis et al. 2020")
_SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    changes = {"norm_first": False, "positions": "learned", "embedding_norm": True}
    return fairseq.config(hf_config) | changes


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    tokenizer_json = byte_pairs_json(folder, _SPECIAL)
    for token in tokenizer_json.get("added_tokens", [], list[dict]):
        if token.get("content") == "<mask>":  # Users may type it, if it has an embedding.
            token["special"] = token.get("id") not in range(hf_config.need("vocab_size"))
    tokenizer = BytePairTokenizer.of(tokenizer_json)
    forced = generation.read_settings(folder, hf_config).get("forced_bos_token_id", None, int)
    tokenizer.source_start = [hf_config.get("bos_token_id", 0)]
    tokenizer.target_start = [] if forced is None else [forced]
    config = _config(folder, hf_config)
    decoding = generation.text_options(folder, hf_config, config, len(tokenizer.target_start))
    # Only summarisers set a minimum length, and their input must not be split into sentences.
    task = "summarisation" if decoding.min_length else None
    return {"tokenizer": tokenizer, "decoding": decoding, "card": CARD, "task": task}


def _claims(stored: Any) -> bool:
    return stored.model.config.embedding_norm and isinstance(stored.tokenizer, BytePairTokenizer)


def _write(stored: Any, arrays: Arrays) -> Files:
    config, start = stored.model.config, stored.tokenizer.source_start
    made = exported_tokenizers.from_byte_pairs(
        stored.tokenizer, config.vocabulary_size, start, [config.end_id]
    )
    tokens = exported_tokenizers.FAIRSEQ_TOKENS | {"mask_token": "<mask>"}
    tokens = {role: name for role, name in tokens.items() if made.token_to_id(name) is not None}
    settings = exported_tokenizers.settings(
        exported_tokenizers.GENERIC, config.max_length, **tokens
    )
    files = {"tokenizer.json": made.to_str().encode(), "tokenizer_config.json": settings}
    return fairseq.write(stored, arrays) | files


_WRITER = Writer("BartForConditionalGeneration", _claims, _write)
FAMILY = Family(_config, _parts, fairseq.NAMES, fairseq.tidy, writer=_WRITER)
