"""What the families of language models have in common."""

import logging
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer, read_tokenizer_json
from zoo.decoding.options import DecodingOptions
from zoo.pretrained.families import exported_tokenizers, fairseq
from zoo.pretrained.families.base import Files, card
from zoo.pretrained.families.generation import search_settings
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


def claims(positions: str, stored: Any) -> bool:
    config = stored.model.config
    has_byte_pairs = isinstance(stored.tokenizer, BytePairTokenizer)
    return config.is_language_model and config.positions == positions and has_byte_pairs


def write(stored: Any, fields: dict[str, Any]) -> Files:
    """Returns a checkpoint's files, given the `fields` of its config that are the family's own."""
    config, tokenizer, options = stored.model.config, stored.tokenizer, stored.decoding
    described = Fields.parse(tokenizer.proto, tokenizer.file_name)
    start = _added_first(described.section("post_processor"), tokenizer)
    if list(tokenizer.source_start[: len(start)]) != start:
        start = []
    made = exported_tokenizers.from_byte_pairs(tokenizer, config.vocabulary_size, start, [])
    # What fine-tuning put around each source, such as the marks of a chat, is given as text.
    frame = {"prefix": tokenizer.source_start[len(start) :], "suffix": tokenizer.source_end}
    texts = {name: made.decode(list(x), skip_special_tokens=False) for name, x in frame.items()}
    roles = {"bos_token": config.begin_id, "eos_token": config.end_id, "pad_token": config.end_id}
    ids = {f"{role}_id": token for role, token in roles.items()}
    longest = {"max_new_tokens": options.max_length}
    if not options.max_length or options.max_length >= config.max_length - 1:
        longest = {"max_length": config.max_length}
    if options.no_repeat_ngram:
        logger.warning("in transformers, no_repeat_ngram also bans the n-grams of the prompt")
    files = {
        "config.json": fields | ids | texts | {"vocab_size": config.vocabulary_size},
        "generation_config.json": ids | search_settings(options) | longest,
        "tokenizer.json": made.to_str().encode(),
        "tokenizer_config.json": exported_tokenizers.settings(
            exported_tokenizers.GENERIC,
            config.max_length,
            **{role: made.id_to_token(token) for role, token in roles.items()},
            unk_token=made.id_to_token(config.end_id),  # CTranslate2 needs one.
            padding_side="left",
        ),
    }
    if stored.chat_template:
        files["chat_template.jinja"] = stored.chat_template.encode()
    return files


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
