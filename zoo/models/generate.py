"""Runs a model's own search on arrays, for `Seq2Seq.generate`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._core import backend
from zoo._core.errors import ZooError
from zoo.decoding.methods import check_options, generate
from zoo.decoding.network import Network
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import Hypotheses, Rule
from zoo.models.batch_checks import check_ids


class Generator:
    """Compiles and caches searches, which read the model's current weights at each call."""

    def __init__(self, model: Network) -> None:
        self._model = model
        self._compiled = functools.lru_cache(maxsize=8)(self._compile)

    def __call__(
        self, source: Any, prefix: Any, rules: tuple[Rule, ...], changes: dict[str, Any]
    ) -> Hypotheses:
        config, decoder = self._model.config, self._model.decoder
        options = DecodingOptions().override(decoder.beam_option, **changes)
        check_options(self._model, options)
        for name, is_given in (("prefix", prefix is not None), ("rules", bool(rules))):
            if is_given and (name not in decoder.takes or options.ctc_weight == 1):
                raise ZooError(f"{name} can only be given to a search from left to right")
        values, *lengths = [source] if config.source == "text" else source
        inputs = {"source": np.asarray(values, "float32" if lengths else "int32")}
        rows, width = inputs["source"].shape[:2]
        most = config.max_samples if config.source == "audio" else config.max_length
        if width > most:
            raise ZooError(f"the source is {width} long; this model takes {most}")
        if lengths:
            inputs["lengths"] = np.asarray(lengths[0], "int32")
        else:
            source_size = config.source_vocabulary_size or config.vocabulary_size
            check_ids("source", inputs["source"], source_size, config.pad_id)
        if prefix is not None:
            inputs["prefix"] = forced = np.asarray(prefix, "int32")
            check_ids("prefix", forced[forced >= 0], config.vocabulary_size, config.pad_id)
        if options.samples:
            shape = (rows, options.n_best, config.max_length)
            inputs["noise"] = np.random.default_rng(options.seed).random(shape, "float32")
        unseeded = dataclasses.replace(options, seed=None)
        return Hypotheses(*self._compiled(unseeded, rules, len(self._model.variables))(inputs))

    def _compile(self, options: DecodingOptions, rules: tuple[Rule, ...], _: int) -> Callable:
        """Compiles a search. `_` is the number of variables, so that adding LoRA recompiles."""
        model = self._model

        def search(inputs: dict[str, Any]) -> Hypotheses:
            source = inputs["source"]
            if "lengths" in inputs:
                source = source, inputs["lengths"]
            request = DecodeRequest(
                prefix=inputs.get("prefix"), rules=rules, noise=inputs.get("noise")
            )
            if model.config.source == "text":
                request = request.plus(source=source)
            return generate(model, model.encoder(source), options, request)

        return backend.compile_function(search, model.variables, xla=False)
