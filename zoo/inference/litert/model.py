"""A converted model, and the engine that runs it: the search on NumPy, the network on LiteRT."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.ops import on_numpy
from zoo._core.spectrogram import clip_features, log_mel, mel_filters
from zoo.config import Design
from zoo.decoding.methods.base import Memory
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Program, ProgramKey, Row
from zoo.inference.engine import Batch, Engine, Programs, RunOptions
from zoo.inference.litert import workers
from zoo.inference.litert.decoders import DECODERS, Embedding, LiteLanguageModel, Positions, dense
from zoo.inference.litert.session import LiteSession

_MIN_CACHE_BYTES = 120 * 2**20
_GROUP_TOKENS = 192  # With fewer at a time, reading the encoder's weights slows its products.


class LiteModel:
    """A `Network` on LiteRT. Its parts take and return NumPy arrays, inside `on_numpy()`."""

    variables = ()

    def __init__(self, session: LiteSession, design: Design) -> None:
        self.design, self._session = design, session
        self.config = config = design.config
        self.embedding = self._source_embedding = Embedding(session, config)
        if config.source_vocabulary_size:
            self._source_embedding = Embedding(session, config, "embed_source")
        self.concurrency = session.concurrency
        self.ctc_head = dense(session, "ctc_head", config.vocabulary_size)
        if config.is_language_model:
            self.decoder: Any = LiteLanguageModel(session, config, self.embedding)
        else:
            self.decoder = DECODERS[config.decoder](session, config)
            self._positions = Positions(session, config, "encoder", causal=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._session, self.design)

    def with_config(self, **changes: Any) -> Self:
        """Returns a model with the same graphs, so `changes` must not alter any weight's shape."""
        config = dataclasses.replace(self.config, **changes)
        return type(self)(self._session, self.design._replace(config=config))

    @property
    def max_batch_size(self) -> int:
        """The largest useful batch size. Batching audio saves reading the weights again, until the
        batch's cross-attention KV cache outweighs them."""
        config = self.config
        frames = config.frames(config.max_samples) if config.pad_audio else 0
        row_bytes = 8 * config.num_decoder_layers * frames * config.hidden_dim  # float32 K and V
        budget = max(self._session.size * 3 // 5, _MIN_CACHE_BYTES)
        fitting = max(budget // max(row_bytes, 1), 1)
        return 1 << (fitting.bit_length() - 1)  # A power of two divides evenly among the workers.

    def encoder(self, source: Any) -> Memory:
        if self.config.source == "audio":
            rows = [self._from_audio(x[:length]) for x, length in zip(*source, strict=True)]
        else:
            states = self._source_embedding(source)
            mask = source != self.config.pad_id
            if self.config.is_language_model:
                return Memory(states, mask)
            if not self.design.convolutional:
                return Memory(self._encode_in_groups(states, mask), mask)
            rows = [x[real] for x, real in zip(states, mask, strict=True)]
        # The graphs for audio and for convolutional blocks take one unpadded row at a time.
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        states = np.zeros((*mask.shape, self.config.hidden_dim), "float32")
        for number in np.flatnonzero(lengths):
            real = mask[number : number + 1, : lengths[number]]
            states[number, : lengths[number]] = self._encode(rows[number][None], real)
        return Memory(states, mask)

    def _from_audio(self, samples: np.ndarray) -> np.ndarray:
        config = self.config
        padded = config.max_samples if config.pad_audio else None
        shape = (config.frames(padded or len(samples)), config.hidden_dim)
        if not shape[0]:
            return np.zeros(shape, "float32")
        features = samples[None, :, None]
        if not config.convolutions:
            filters = mel_filters(config.num_mels)
            to_mels = functools.partial(log_mel, filters=filters, norm=config.audio_norm)
            features, _ = clip_features(to_mels, samples[None], np.array([len(samples)]), padded)
        return self._session.apply("front_end", "states", shape, features=features[None])

    def _encode_in_groups(self, states: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Encodes a few rows at a time, with only the padding that those need. A batch comes sorted
        by length, so that is little. Small groups also stay in the CPU's cache."""
        encoded = np.zeros_like(states)
        ends = mask.shape[1] - mask[:, ::-1].argmax(axis=1)  # where each row's padding starts
        count = min(max(ends.sum() // _GROUP_TOKENS, 1), len(ends))
        for rows in np.array_split(np.arange(len(ends)), count):
            part = rows, slice(ends[rows].max())
            encoded[part] = self._encode(states[part], mask[part])
        return encoded

    def _encode(self, states: np.ndarray, mask: np.ndarray) -> np.ndarray:
        positions = np.arange(mask.shape[1])
        inputs = {"states": self._positions.add_to(states, positions[None])}
        if self.config.source == "text" or self.config.positions == "relative":
            inputs["bias"] = self._positions.bias(positions[None], positions, mask[:, None])
        return self._session.apply("encode", "encoded", states.shape, **inputs)


class LiteEngine(Engine):
    """Runs a batch on each core. The batches, and so the results, are the same on any number."""

    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self.concurrency = min(model.concurrency for model in programs.models)
        self._turns = threading.Semaphore(self.concurrency)  # however many threads call

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.programs,)

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        return self.programs.options(defaults, changes)

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        if options.engine not in ("auto", "litert"):
            raise ZooError("a LiteRT model runs only on the engine litert; leave out --engine")
        return options.engine

    def compile(self, name: ProgramKey, engine: str) -> Program:
        program = self.programs.build(name)

        def run(batch: Row) -> Row:
            with self._turns, on_numpy():
                try:
                    return program.function(batch)
                finally:
                    for model in self.programs.models:
                        model.decoder.forget()

        return program._replace(function=run)

    def run(self, name: ProgramKey, rows: Sequence[Row], options: RunOptions) -> list[Row]:
        size = min(options.batch_size, self.programs.models[0].max_batch_size)
        return super().run(name, rows, dataclasses.replace(options, batch_size=size))

    def _for_each(self, work: Callable[[Batch], None], batches: Iterable[Batch]) -> None:
        workers.for_each(work, list(batches), self.concurrency)
