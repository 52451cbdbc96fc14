"""What the families of language models have in common."""

import logging
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer, read_tokenizer_json
from zoo.decoding.options import DecodingOptions
from zoo.pretrained.families import fairseq
from zoo.pretrained.families.base import card
from zoo.pretrained.folder import Folder

logger = logging.getLogger(__name__)

_MAX_TOKENS = 4096  # The prompt is read in one pass, whose memory is quadratic in its length.
_NEW_TOKENS = 256


def config(hf_config: Fields, positions: int) -> dict[str, Any]:
    """Returns the common config fields. These models pad with the end token, which also occurs
    inside a chat, so we pad with -1."""
    end_id = _end_id(hf_config)
    return {
        "decoder": "language_model",
        "num_encoder_layers": 0,
        "vocabulary_size": hf_config.need("vocab_size"),
        "max_length": min(positions, _MAX_TOKENS),
        "pad_id": -1,
        "begin_id": hf_config.get("bos_token_id", end_id),
        "end_id": end_id,
        "scale_embedding": False,
    }


def parts(name: str, folder: Folder, hf_config: Fields, positions: int) -> dict[str, Any]:
    tokenizer_json = read_tokenizer_json(folder, ["<|endoftext|>"])
    tokenizer = BytePairTokenizer.of(tokenizer_json)
    tokenizer.source_start = _added_first(tokenizer_json.section("post_processor"), tokenizer)
    generation = fairseq.generation(folder, hf_config)
    for setting in ("do_sample", "repetition_penalty"):
        if generation.values.get(setting) not in (None, False, 1):
            logger.warning(f"{generation.file} sets {setting}, which is not applied")
    longest = min(generation.get("max_new_tokens", _NEW_TOKENS), positions - 1, _MAX_TOKENS - 1)
    return {
        "tokenizer": tokenizer,
        "decoding": DecodingOptions(max_length=longest),
        "card": card(name, "A language model"),
        "chat_template": _chat_template(folder),
    }


def _end_id(hf_config: Fields) -> int:
    """Returns the last end token listed: chat models put the end of a turn after that of a text."""
    ends = hf_config.values.get("eos_token_id")
    if isinstance(ends, list) and ends:
        return hf_config.need("eos_token_id", list[int])[-1]
    return hf_config.need("eos_token_id")


def _added_first(processor: Fields, tokenizer: BytePairTokenizer) -> list[int]:
    """Returns the special token, if any, that the post-processor puts before every text."""
    for step in [processor.values, *processor.get("processors", [], list[dict])]:
        first, *_ = Fields(step, processor.file).get("single", [], list[dict]) or [{}]
        if name := Fields(first, processor.file).section("SpecialToken").get("id", ""):
            if name not in tokenizer.special:
                raise ZooError(f"{processor.file} starts each text with {name!r}, which it lacks")
            return [tokenizer.special[name]]
    return []


def _chat_template(folder: Folder) -> str:
    template = folder.fields("tokenizer_config.json", optional=True).values.get("chat_template")
    if isinstance(template, str):
        return template
    has_file = folder.has("chat_template.jinja")
    return folder.read("chat_template.jinja").decode(errors="replace") if has_file else ""
