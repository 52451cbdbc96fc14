"""The engine whose programs run on TF Serving, and the stored model that the server describes."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from zoo._core.errors import UnavailableError, ZooError
from zoo._core.validation import Fields
from zoo.config import ModelConfig
from zoo.decoding.methods import KINDS
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Attend, Detect, Labels, Program, ProgramKey, Row, Score, Search
from zoo.inference.engine import Engine, RunOptions
from zoo.inference.served import keys, wire
from zoo.inference.served.client import Client
from zoo.pretrained.checkpoint import blame_files, check_version, kind_of, read_parts
from zoo.pretrained.folder import CARD, CONFIG, Folder
from zoo.pretrained.stored import StoredModel

_MOST_ROWS = 64  # in one request. A server with batching refuses a request that is too large.
_LOADING_TIMEOUT = 30  # seconds
# The outputs that each program must have, with the number of axes in one row.
_OUTPUTS: dict[type, dict[str, int]] = {
    Search: {"tokens": 2, "lengths": 1, "scores": 1, "at_limit": 1},
    Score: {"scores": 0, "lengths": 0},
    Attend: {"attention": 3, "writes": 1},
    Labels: {"log_probs": 2},
    Detect: {"scores": 1, "slots": 1, "labels": 1, "boxes": 2},
}


class Served(NamedTuple):
    """A served model, its `name` on the server, and the run `options` that it was exported with."""

    stored: StoredModel
    name: str
    options: dict[str, Any]


def open_served(address: str) -> Served:
    """Asks the server for the model's tokenizer and settings, and checks them as a folder's."""
    client = Client(address)
    request = {"request": np.array([b""], object)}
    reply = client.predict(wire.SETTINGS, request, _LOADING_TIMEOUT)
    try:
        config, tokenizer, card, digest = (
            reply[name][0] for name in ("config", "tokenizer_bytes", "card", "digest")
        )
    except KeyError as error:
        raise client.unreadable(f"it lacks {error}") from None
    with blame_files(client.address):
        settings = Fields.parse(config, CONFIG)
        check_version(settings, wire.FORMAT_VERSION)
        files = {settings.section("tokenizer").get("file", ""): tokenizer, CARD: card}
        kind = kind_of(settings)
        design = kind.read_design(settings)
        engine = ServedEngine(client, design, keys.read(settings.section("signatures")), digest)
        stored = kind.stored_class(engine, **read_parts(_Received.of(files), settings, design))
        engine.programs = kind.pipeline_class.programs_class(stored)
        exported = settings.section("options").values
    options = {name: exported[name] for name in wire.EXPORTED_OPTIONS if name in exported}
    return Served(stored, client.name, options)


class _Received(Folder):
    """A folder's files in memory, so that no name from the server reaches the disk."""

    files: dict[str, bytes]

    @classmethod
    def of(cls, files: dict[str, bytes]) -> Self:
        folder = cls(Path())
        folder.files = files
        return folder

    def has(self, name: str, required: bool = False) -> bool:
        return name in self.files

    def read(self, name: str) -> bytes:
        if not self.has(name):
            raise ZooError(f"{name} is missing")
        return self.files[name]


class ServedEngine(Engine):
    """Runs each program by the export's signature that covers it. It keeps no state between calls.

    There is no network here, so this is also the stored model's `model`. Its `programs` check the
    options and describe the inputs, but their functions never run.

    Args:
        design: the network's architecture, as its kind reads it.
        signatures: the key of each signature's program.
        digest: identifies the tokenizer and settings. Every reply must have the same.
    """

    variables = ()
    concurrency = 8  # A request spends its time waiting for a replica.

    def __init__(
        self, client: Client, design: Any, signatures: dict[str, ProgramKey], digest: bytes
    ) -> None:
        self._client, self._design = client, design
        self._signatures, self._digest = signatures, digest
        self.config = design.config
        if isinstance(self.config, ModelConfig):
            self.decoder = KINDS[self.config.decoder]()
            self.decoder.config = self.config

    @property
    def tags_words(self) -> bool:
        return self._design.tags_words

    def options(self, defaults: DecodingOptions, changes: dict[str, Any]) -> DecodingOptions:
        options = self.programs.options(defaults, changes)
        # Scoring takes any length penalty, so that is checked only when a search starts.
        self._check_options(dataclasses.replace(options, length_penalty=defaults.length_penalty))
        return options

    def choose_engine(self, options: RunOptions, workload: int) -> str:
        if options.engine != "auto":
            raise ZooError(
                f"{self._client.address} runs only on its server; to choose an engine, or to "
                "explain or export it, use the model that it was exported from"
            )
        return "auto"

    def compile(self, key: ProgramKey, engine_name: str) -> Program:
        program = self.programs.build(key)
        signature = self._signature_for(key)
        run = functools.partial(self._run, signature)
        # The server pads a short source itself, so 30 s of silence need not travel.
        inputs = {**program.inputs, "source": program.inputs["source"]._replace(shortest=1)}
        function = keys.narrowed(run, self._signatures[signature], key)
        return program._replace(function=function, inputs=inputs)

    def run(self, key: ProgramKey, rows: Sequence[Row], options: RunOptions) -> list[Row]:
        size = min(options.batch_size, _MOST_ROWS)
        return super().run(key, rows, dataclasses.replace(options, batch_size=size))

    def _signature_for(self, key: ProgramKey) -> str:
        # Live transcription drafts of its own accord, and merely runs slower without that.
        if isinstance(key, Search) and key.drafted and not key.detailed:
            raise ZooError(f"{self._client.address} cannot run a draft_file; leave it out")
        for name, wide in self._signatures.items():
            if keys.covers(wide, key):
                return name
        if isinstance(key, Search):
            self._check_options(key.options)
        lacking = {Score: "scoring", Attend: "attention"}.get(type(key), "this kind of search")
        raise ZooError(
            f"{self._client.address} cannot run {lacking}; use the model that it was exported from"
        )

    def _check_options(self, options: DecodingOptions) -> None:
        """Raises `ZooError`, which names the options, unless some search has them baked in."""
        searches = [key for key in self._signatures.values() if isinstance(key, Search)]
        if names := min((keys.differences(x, options) for x in searches), key=len, default=[]):
            asked = ", ".join(f"{name}={getattr(options, name)}" for name in names)
            raise ZooError(
                f"{self._client.address} cannot run {asked}, since its searches were fixed when "
                "it was exported; export it again with what you need"
            )

    def _run(self, signature: str, batch: Row) -> Row:
        client = self._client
        reply = client.predict(signature, wire.packed(batch))
        if set(reply.get("digest", [])) != {self._digest}:
            raise UnavailableError(
                f"{client.address} now has another tokenizer or other settings; load it again"
            )
        for status in reply.get("status", [b"no status"]):
            if status != b"ok":
                said = status.decode(errors="replace")
                raise ZooError(f"{client.address} refused an input: {said!r:.100}")
        try:
            results = wire.unpacked(reply)
            self._check_results(self._signatures[signature], results)
        except ZooError as error:
            raise client.unreadable(error) from None
        return results

    def _check_results(self, key: ProgramKey, results: Row) -> None:
        for name, axes in _OUTPUTS[type(key)].items():
            if name not in results or any(row.ndim != axes for row in results[name]):
                raise ZooError(f"{name} is missing, or has the wrong shape")
        # The pipeline looks these ids up in the tokenizer, or in the list of labels.
        for name, size in (("tokens", "vocabulary_size"), ("labels", "num_labels")):
            for ids in results.get(name, []):
                most = getattr(self.config, size, 0)
                if ids.dtype.kind != "i" or not np.all((ids >= 0) & (ids < most)):
                    raise ZooError(f"{name} has an id that the model lacks")
