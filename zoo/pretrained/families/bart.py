"""BART, as Hugging Face stores it."""

from typing import Any

from zoo._core.validation import Fields
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer, described_in
from zoo.pretrained.families import fairseq
from zoo.pretrained.families.base import Family, card
from zoo.pretrained.folder import Folder

CARD = card("BART", "An encoder-decoder by Lewis et al. 2020")
_SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")


def _config(folder: Folder, theirs: Fields) -> dict[str, Any]:
    own = {"norm_first": False, "positions": "learned", "embedding_norm": True}
    return fairseq.config(theirs) | own


def _parts(folder: Folder, theirs: Fields) -> dict[str, Any]:
    generation = fairseq.generation(folder, theirs)
    described = described_in(folder, _SPECIAL)
    for token in described.get("added_tokens", [], list[dict]):
        if token.get("content") == "<mask>":  # Users type it, if the model has a row for it.
            token["special"] = token.get("id") not in range(theirs.need("vocab_size"))
    tokenizer = BytePairTokenizer.of(described)
    forced = generation.get("forced_bos_token_id", None, int)
    tokenizer.source_start = [theirs.get("bos_token_id", 0)]
    tokenizer.target_start = [] if forced is None else [forced]
    decoding = fairseq.decoding(generation, len(tokenizer.target_start))
    # Only summarisers set a least length, and their input must not be split into sentences.
    task = "summarisation" if decoding.min_length else None
    parts = {"tokenizer": tokenizer, "decoding": decoding, "card": CARD}
    return parts | {"task": task}


FAMILY = Family(_config, _parts, fairseq.NAMES, fairseq.tidy)
