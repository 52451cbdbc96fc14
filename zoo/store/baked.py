"""The folder of a LiteRT model with a whole search in its file. It lists no architecture."""

import json

from zoo._core.validation import Fields
from zoo.decoding.options import DecodingOptions
from zoo.pretrained import tokenizer_file
from zoo.pretrained.folder import CARD, LITE_CONFIG, LITE_MODEL, Folder
from zoo.pretrained.stored import TextModel, read_text_settings, text_settings
from zoo.runtime.baked import BakedConfig, BakedRuntime

FORMAT_VERSION = 4  # of every LiteRT export


def contents(text_model: TextModel, converted: bytes) -> dict[str, bytes]:
    description = {
        "format_version": FORMAT_VERSION,
        **{name: getattr(text_model.model.config, name) for name in BakedConfig._fields},
        "tokenizer": tokenizer_file.describe(text_model.tokenizer),
        **text_settings(text_model),
        "decoding": text_model.decoding.changed(),
    }
    return {
        LITE_MODEL: converted,
        LITE_CONFIG: json.dumps(description, indent=2).encode(),
        text_model.tokenizer.file_name: text_model.tokenizer.proto,
        CARD: text_model.card.encode(errors="replace"),
    }


def read(folder: Folder, stored: Fields) -> TextModel:
    tokenizer = tokenizer_file.read(folder, stored)
    config = BakedConfig(
        # Format version 1 has neither of these, and no prompt that would need the second.
        vocabulary_size=stored.get("vocabulary_size", tokenizer.size),
        begin_id=stored.get("begin_id", 0),
        **{name: stored.need(name) for name in ("max_length", "pad_id", "end_id")},
    )
    tokenizer_file.check(tokenizer, config, stored, by_hand=True)
    decoding = DecodingOptions().override(**stored.need("decoding", dict))
    runtime = BakedRuntime(folder.path / LITE_MODEL, config, decoding)
    return TextModel(runtime, tokenizer, decoding, **read_text_settings(stored, config.end_id))
