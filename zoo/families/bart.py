"""BART, as Hugging Face stores it."""

import json
from typing import Any

import tokenizers

from zoo.errors import ZooError
from zoo.families import fairseq
from zoo.families.base import Family, card
from zoo.fields import Fields
from zoo.store.folder import Folder
from zoo.tokenizers.byte_pairs import BytePairTokenizer

CARD = card("BART", "An encoder-decoder by Lewis et al. 2020")
_SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")


def _config(folder: Folder, theirs: Fields) -> dict[str, Any]:
    own = {"norm_first": False, "positions": "learned", "embedding_norm": True}
    return fairseq.config(theirs) | own


def _parts(folder: Folder, theirs: Fields) -> dict[str, Any]:
    generation = fairseq.generation(folder, theirs)
    described = _tokenizer_json(folder)
    for token in described.get("added_tokens", [], list[dict]):
        if token.get("content") == "<mask>":  # Users type it, if the model has a row for it.
            token["special"] = token.get("id") not in range(theirs.need("vocab_size"))
    tokenizer = BytePairTokenizer(json.dumps(described.values).encode())
    forced = generation.get("forced_bos_token_id", None, int)
    tokenizer.source_start = [theirs.get("bos_token_id", 0)]
    tokenizer.target_start = [] if forced is None else [forced]
    decoding = fairseq.decoding(generation, len(tokenizer.target_start))
    # Only summarisers set a least length, and their input must not be split into sentences.
    task = "summarisation" if decoding.min_length else None
    parts = {"tokenizer": tokenizer, "decoding": decoding, "card": CARD}
    return parts | {"task": task, "translates": False}


def _tokenizer_json(folder: Folder) -> Fields:
    """Many fine-tuned folders have only the two files that came before it."""
    older = ("vocab.json", "merges.txt")
    if folder.has("tokenizer.json") or not all(map(folder.has, older)):
        return folder.fields("tokenizer.json")
    try:
        made = tokenizers.ByteLevelBPETokenizer(*(str(folder.path / name) for name in older))
    except Exception:  # The library raises nothing narrower.
        raise ZooError("vocab.json and merges.txt do not make a tokenizer") from None
    made.add_special_tokens([tokenizers.AddedToken(x, lstrip=x == "<mask>") for x in _SPECIAL])
    return Fields.parse(made.to_str().encode(), "vocab.json")


FAMILY = Family(_config, _parts, fairseq.NAMES, fairseq.tidy)
