"""Runs a LiteRT export: the whole search in one int8 file. Imports neither Keras nor TensorFlow."""

import dataclasses
import json
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Tokenizer
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError, first_line, silenced
from zoo.inference.batching import Batcher, Job
from zoo.inference.settings import TextOptions, override
from zoo.inference.texts import TextTranslator

FORMAT_VERSION = 1
CONFIG, MODEL = "litert.json", "model.tflite"
_OUTPUTS = ("tokens", "lengths", "scores", "at_limit")


class LiteTranslator(TextTranslator):
    """Called as a `Translator` is, but its search is fixed, and it has no `model` or `score`."""

    def __init__(self, folder: Path, **options: Any) -> None:
        make_interpreter = interpreter_class()
        try:
            config = json.loads((folder / CONFIG).read_bytes())
            if config["format_version"] > FORMAT_VERSION:
                raise ZooError("it needs a newer seq2seq-zoo")
            tokenizer = Tokenizer.load(folder / Tokenizer.file_name)
            max_length, end_id, self._pad_id = (
                int(config[name]) for name in ("max_length", "end_id", "pad_id")
            )
            self._run = TextOptions(prefix=config["prefix"])
            self._decoding = DecodingOptions(**config["decoding"])
            with silenced():
                interpreter = make_interpreter(str(folder / MODEL), num_threads=_cores())
                interpreter.allocate_tensors()
                self._search = interpreter.get_signature_runner()
        except (ValueError, KeyError, TypeError, OSError, RuntimeError) as error:
            raise ZooError(f"cannot read {folder}: {first_line(error)}; export it again") from None
        super().__init__(tokenizer, max_length, end_id, causal=True, task=config.get("task"))
        self._lock = threading.Lock()  # An interpreter holds the tensors of one call.
        self._run, self._decoding = self._options(options)

    def _options(self, changes: dict[str, Any]) -> tuple[TextOptions, DecodingOptions]:
        if changes.get("engine") not in (None, "auto", "litert"):
            raise ZooError("a LiteRT model runs only on the engine litert")
        run, decoding = override(self._run, self._decoding, changes | {"engine": None}, "beam_size")
        baked = dataclasses.asdict(self._decoding)
        for name, value in dataclasses.asdict(decoding).items():
            if name != "seed" and value != baked[name]:
                raise ZooError(f"this LiteRT model was converted with {name}={baked[name]}")
        self._check_prefix(run.prefix)
        return run, decoding

    def _generate(self, job: Job, run: TextOptions) -> Iterable[tuple[int, Sequence[Any]]]:
        def search(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
            inputs.setdefault("prefix", np.full((len(inputs["source"]), 1), -1, "int32"))
            with self._lock:
                outputs = self._search(**inputs)
            return [outputs[name] for name in _OUTPUTS]

        return Batcher(run.batch_size, False, self._pad_id, self._max_length).run(search, job)


def interpreter_class() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        raise ZooError("LiteRT is not installed; run: pip install ai-edge-litert") from None
    return Interpreter


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
