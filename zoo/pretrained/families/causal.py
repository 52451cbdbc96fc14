"""What the families of language models have in common."""

import dataclasses
import logging
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.pretrained.families import exported_tokenizers, generation
from zoo.pretrained.families.base import Files, card
from zoo.pretrained.families.vocabularies import added_tokens, byte_pairs_json
from zoo.pretrained.folder import Folder

logger = logging.getLogger(__name__)

_MAX_TOKENS = 4096  # The prompt is read in one pass, whose memory is quadratic in its length.
_NEW_TOKENS = 256


def config(folder: Folder, hf_config: Fields, positions: int) -> dict[str, Any]:
    """Returns the common config fields. These models pad with the end token, which also occurs
    inside a chat, so we pad with -1."""
    named = _named_tokens(folder, hf_config)
    settings = generation.read_settings(folder, hf_config)
    # Chat models list the end of a turn after that of a text. The others become `stop_ids`.
    ends = generation.ids_of(hf_config) or generation.ids_of(settings)
    if "eos_token" not in named and not ends:
        raise ZooError(f"{hf_config.file} lacks 'eos_token_id'")
    end_id = named["eos_token"] if "eos_token" in named else ends[-1]
    return {
        "decoder": "language_model",
        "num_encoder_layers": 0,
        "vocabulary_size": hf_config.need("vocab_size"),
        "max_length": min(positions, _MAX_TOKENS),
        "pad_id": -1,
        "begin_id": named.get("bos_token", hf_config.get("bos_token_id", end_id)),
        "end_id": end_id,
        "scale_embedding": False,
    }


def parts(name: str, folder: Folder, hf_config: Fields, config: dict[str, Any]) -> dict[str, Any]:
    tokenizer_json = byte_pairs_json(folder, ["<|endoftext|>"])
    tokenizer = BytePairTokenizer.of(tokenizer_json)
    tokenizer.source_start = _added_first(tokenizer_json.section("post_processor"), tokenizer)
    decoding = generation.text_options(folder, hf_config, config)
    usual = min(decoding.min_length + _NEW_TOKENS, config["max_length"] - 1)
    # Their `no_repeat_ngram_size` also bans the prompt's n-grams, so it is not our option.
    decoding = dataclasses.replace(
        decoding, max_length=decoding.max_length or usual, no_repeat_ngram=0
    )
    return {
        "tokenizer": tokenizer,
        "decoding": decoding,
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
    settings = ids | generation.search_settings(options)
    settings |= generation.end_settings(config.end_id, options.stop_ids)
    if not options.max_length or options.max_length >= config.max_length - 1:
        settings["max_length"] = config.max_length
    elif options.beam_size > 1:  # A beam's length at the limit then counts the end token, as ours.
        settings |= {"max_new_tokens": options.max_length + 1, "forced_eos_token_id": config.end_id}
    else:
        settings["max_new_tokens"] = options.max_length
    if options.no_repeat_ngram:
        logger.warning("in transformers, no_repeat_ngram also bans the n-grams of the prompt")
    files = {
        "config.json": fields | ids | texts | {"vocab_size": config.vocabulary_size},
        "generation_config.json": settings,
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


def _named_tokens(folder: Folder, hf_config: Fields) -> dict[str, int]:
    """Returns the ids of the tokenizer's `bos_token` and `eos_token`, if it names them. A chat
    template writes those, and a fine-tune's `config.json` often still has its base model's."""
    settings, ids = folder.fields("tokenizer_config.json", optional=True), added_tokens(folder)
    named = {}
    for role in ("bos_token", "eos_token"):
        is_entry = isinstance(settings.values.get(role), dict)
        name = settings.section(role).get("content", "") if is_entry else settings.get(role, "")
        if name in ids and ids[name] < hf_config.need("vocab_size"):
            named[role] = ids[name]
    return named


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
    if folder.has("chat_template.jinja"):
        return folder.read("chat_template.jinja").decode(errors="replace")
    settings = folder.fields("tokenizer_config.json", optional=True)
    if not isinstance(settings.values.get("chat_template"), list):
        return settings.get("chat_template", "")
    # Any other templates are for tools or documents.
    named = (Fields(x, settings.file) for x in settings.need("chat_template", list[dict]))
    return next((x.need("template", str) for x in named if x.get("name", "") == "default"), "")
