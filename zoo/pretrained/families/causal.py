"""What the families of language models have in common."""

import logging
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer, described_in
from zoo.decoding.options import DecodingOptions
from zoo.pretrained.families import fairseq
from zoo.pretrained.families.base import card
from zoo.pretrained.folder import Folder

logger = logging.getLogger(__name__)

MOST_TOKENS = 4096  # Reading a prompt in one pass takes memory by the square of its length.
_NEW_TOKENS = 256


def config(theirs: Fields, positions: int) -> dict[str, Any]:
    """Their padding is the end token, which also stands inside a chat. So ours is no token."""
    end_id = _end_id(theirs)
    return {
        "decoder": "language_model",
        "num_encoder_layers": 0,
        "vocabulary_size": theirs.need("vocab_size"),
        "max_length": min(positions, MOST_TOKENS),
        "pad_id": -1,
        "begin_id": theirs.get("bos_token_id", end_id),
        "end_id": end_id,
        "scale_embedding": False,
    }


def parts(name: str, folder: Folder, theirs: Fields, positions: int) -> dict[str, Any]:
    described = described_in(folder, ["<|endoftext|>"])
    tokenizer = BytePairTokenizer.of(described)
    tokenizer.source_start = _added_first(described.section("post_processor"), tokenizer)
    generation = fairseq.generation(folder, theirs)
    lacking = [
        x
        for x in ("do_sample", "repetition_penalty")
        if generation.values.get(x) not in (None, False, 1)
    ]
    for setting in lacking:
        logger.warning(f"{generation.file} sets {setting}, which is not applied")
    longest = min(generation.get("max_new_tokens", _NEW_TOKENS), positions - 1, MOST_TOKENS - 1)
    return {
        "tokenizer": tokenizer,
        "decoding": DecodingOptions(max_length=longest),
        "card": card(name, "A language model"),
        "chat_template": _chat_template(folder),
    }


def _end_id(theirs: Fields) -> int:
    """Of several, the last: chat models list the end of a turn after that of a text."""
    ends = theirs.values.get("eos_token_id")
    several = isinstance(ends, list) and ends
    return theirs.need("eos_token_id", list[int])[-1] if several else theirs.need("eos_token_id")


def _added_first(processor: Fields, tokenizer: BytePairTokenizer) -> list[int]:
    """The special token that their tokenizer puts before every text, if it does."""
    for step in [processor.values, *processor.get("processors", [], list[dict])]:
        first, *_ = Fields(step, processor.file).get("single", [], list[dict]) or [{}]
        if name := Fields(first, processor.file).section("SpecialToken").get("id", ""):
            if name not in tokenizer.special:
                raise ZooError(f"{processor.file} starts each text with {name!r}, which it lacks")
            return [tokenizer.special[name]]
    return []


def _chat_template(folder: Folder) -> str:
    given = folder.fields("tokenizer_config.json", optional=True).values.get("chat_template")
    if isinstance(given, str):
        return given
    has_file = folder.has("chat_template.jinja")
    return folder.read("chat_template.jinja").decode(errors="replace") if has_file else ""
