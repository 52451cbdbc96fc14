"""LiteRT exports from TensorFlow's converter, whose graph has the whole search baked in."""

import json
import threading
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.cores import cpu_threads
from zoo._core.errors import ZooError, silenced
from zoo._core.validation import Fields
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Input, Program, ProgramKey, Row, Search
from zoo.inference.engine import Engine, RunOptions
from zoo.pretrained import tokenizer_file
from zoo.pretrained.folder import CARD, LITE_CONFIG, LITE_MODEL, Folder
from zoo.pretrained.stored import TextModel, read_text_settings, text_settings

_ONLY_TRANSLATES = "this LiteRT model can only generate; for anything else, use its original"

FORMAT_VERSION = 4  # Every LiteRT export records this, baked or not.


class BakedConfig(NamedTuple):
    """The fields of a `ModelConfig` that a processor needs."""

    vocabulary_size: int
    max_length: int
    pad_id: int
    begin_id: int
    end_id: int

    @property
    def is_language_model(self) -> bool:
        return False

    @property
    def merges_repeats(self) -> bool:
        return False


class BakedEngine(Engine):
    """Runs a baked search. There is no network, so this is also the stored model's `model`."""

    shows_attention = False
    can_score = False

    def __init__(self, path: Path, config: BakedConfig, baked: DecodingOptions) -> None:
        self.config = config
        self._path, self._baked = path.resolve(), baked
        with silenced():
            from ai_edge_litert.interpreter import Interpreter  # slow to import

            interpreter = Interpreter(str(path), num_threads=cpu_threads())
            interpreter.allocate_tensors()
            self._search = interpreter.get_signature_runner()
        self._lock = threading.Lock()  # An interpreter holds the tensors of one call.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self.config, self._baked)

    @property
    def programs(self) -> Any:
        raise ZooError(_ONLY_TRANSLATES)

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        options = defaults.override(**changes)
        for name, value in vars(self._baked).items():
            if name != "seed" and value != getattr(options, name):
                raise ZooError(f"this LiteRT model has {name}={value} baked in; use its original")
        return options

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        if options.engine not in ("auto", "litert"):
            raise ZooError("a LiteRT model runs only on the engine litert; leave out --engine")
        return "litert"

    def compile(self, name: ProgramKey, engine: str) -> Program:
        if not isinstance(name, Search):
            raise ZooError(_ONLY_TRANSLATES)
        if name.drafted:
            raise ZooError("this LiteRT model takes no draft; use its original")
        inputs = dict.fromkeys(self._search.get_input_details(), Input(()))  # Most are scalars.
        inputs["source"] = Input((None,), padding=self.config.pad_id)
        inputs["prefix"] = Input((None,), padding=-1)
        if "banned" in inputs:
            inputs["banned"] = Input((None,), padding=-1)
        elif name.banning:
            raise ZooError("this LiteRT model is too old to ban words; export it again")
        if name.options.samples:
            inputs["noise"] = Input((), "float32")
        return Program(self._run, inputs, paths=name.options.paths)

    def _run(self, batch: Row) -> Row:
        with self._lock:
            return self._search(**batch)


def contents(text_model: TextModel, converted: bytes) -> dict[str, bytes]:
    """Returns the files of a baked export by name, given the converter's output."""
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
    engine = BakedEngine(folder.path / LITE_MODEL, config, decoding)
    return TextModel(engine, tokenizer, decoding, **read_text_settings(stored, config.end_id))
