"""The folder of a LiteRT export: a converted search, its tokenizer, and what was baked in."""

import json

from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError, first_line
from zoo.runtime.litert import LiteConfig, LiteRuntime, interpreter_class
from zoo.store import tokenizer_file
from zoo.store.folder import CARD, Folder
from zoo.store.stored import TextModel, read_text_settings, text_settings

FORMAT_VERSION = 2
CONFIG, MODEL = "litert.json", "model.tflite"


def contents(text_model: TextModel, converted: bytes) -> dict[str, bytes]:
    description = {
        "format_version": FORMAT_VERSION,
        **{name: getattr(text_model.model.config, name) for name in LiteConfig._fields},
        "tokenizer": tokenizer_file.describe(text_model.tokenizer),
        **text_settings(text_model),
        "decoding": text_model.decoding.changed(),
    }
    return {
        MODEL: converted,
        CONFIG: json.dumps(description, indent=2).encode(),
        text_model.tokenizer.file_name: text_model.tokenizer.proto,
        CARD: text_model.card.encode(errors="replace"),
    }


def read(folder: Folder) -> TextModel:
    interpreter_class()  # A missing package is not the folder's fault.
    try:
        stored = folder.fields(CONFIG)
        if stored.need("format_version") > FORMAT_VERSION:
            raise ZooError("it needs a newer seq2seq-zoo")
        tokenizer = tokenizer_file.read(folder, stored)
        config = LiteConfig(
            # Format version 1 has neither of these, and no prompt that would need the second.
            vocabulary_size=stored.get("vocabulary_size", tokenizer.size),
            begin_id=stored.get("begin_id", 0),
            **{name: stored.need(name) for name in ("max_length", "pad_id", "end_id")},
        )
        tokenizer_file.check(tokenizer, config, stored, by_hand=True)
        decoding = DecodingOptions().override(**stored.need("decoding", dict))
        runtime = LiteRuntime(folder.path / MODEL, config, decoding)
        return TextModel(runtime, tokenizer, decoding, **read_text_settings(stored, config.end_id))
    except (ValueError, RuntimeError) as error:  # The interpreter raises both.
        raise ZooError(f"cannot read {folder.path}: {first_line(error)}; export it again") from None
