"""Lets a few programs stand in for many, since an export cannot trace another when it is needed.

A program *covers* a key if it can give that key's results. A search that takes a prefix and bans
covers one that takes neither, and a search that returns all its beams covers any `n_best`.
A search also covers its drafted and its watched form, which have the same results.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.validation import Fields, check_text, record
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import ANY_LENGTH, Attend, Detect, Labels, ProgramKey, Row, Score, Search
from zoo.decoding.search import Hypotheses

_KEYS = {kind.__name__: kind for kind in (Search, Score, Attend, Labels, Detect)}
TOTAL_SCORE = Score(length_penalty=0.0)  # It covers every length penalty.


def with_all_paths(options: DecodingOptions) -> DecodingOptions:
    """Returns options that give every beam or length that the search follows, at no extra cost."""
    return options if options.samples else dataclasses.replace(options, n_best=options.paths)


def covers(wide: ProgramKey, key: ProgramKey) -> bool:
    if not (isinstance(wide, Search) and isinstance(key, Search)):
        return wide == (TOTAL_SCORE if isinstance(key, Score) else key)
    return (
        not differences(wide, key.options)
        and wide.detailed == key.detailed
        and wide.prompt_length in (ANY_LENGTH, key.prompt_length or None)
        and all(
            getattr(wide, name) or not getattr(key, name)
            for name in ("prefixed", "banning", "detecting")
        )
    )


def differences(wide: Search, options: DecodingOptions) -> list[str]:
    """Returns the names of the `options` that the search `wide` cannot follow."""
    free = {"seed"}  # The seed is in the noise.
    if wide.tempered and options.samples:
        free.add("temperature")
    if wide.limited and options.max_length:
        free.add("max_length")
    if not options.samples and options.n_best <= wide.options.n_best:
        free.add("n_best")
    return [
        x
        for x, value in vars(options).items()
        if x not in free and value != getattr(wide.options, x)
    ]


def neutral_inputs(wide: Search, options: DecodingOptions) -> Row:
    """Returns one row of the inputs that `wide` takes beyond those of a plain search."""
    inputs = {}
    if wide.prefixed:
        inputs["prefix"] = np.array([-1], "int32")
    if wide.banning:
        inputs["banned"] = np.array([-1], "int32")
    if wide.tempered:
        inputs["temperature"] = np.array(options.temperature or 1.0, "float32")
    if wide.limited:
        inputs["max_length"] = np.array(options.max_length or 0, "int32")
    return inputs


def narrowed(run: Callable[[Row], Row], wide: ProgramKey, key: ProgramKey) -> Callable[[Row], Row]:
    """Returns the function of the program `key`, given that of a program `wide` that covers it."""

    def search(batch: Row) -> Row:
        assert isinstance(wide, Search) and isinstance(key, Search)
        count = len(batch["source"])
        neutral = neutral_inputs(wide, key.options)
        inputs = {name: np.stack([row] * count) for name, row in neutral.items()} | batch
        inputs.pop("draft", None)
        results = run(inputs)
        if not key.detecting:
            results.pop("stretch_languages", None)
        best = {x: [row[: key.options.n_best] for row in results[x]] for x in Hypotheses._fields}
        return results | best

    def score(batch: Row) -> Row:
        assert isinstance(key, Score)
        results = run(batch)
        scale = np.maximum(results["lengths"], 1) ** key.length_penalty
        return results | {"scores": np.asarray(results["scores"]) / scale}

    return {Search: search, Score: score}.get(type(key), run)


def describe(keys: Mapping[str, ProgramKey]) -> dict[str, Any]:
    """Returns the key of each signature as JSON values. Fields that have their default are left
    out, so that a client can read the exports of a release whose keys have more fields."""

    def fields(key: ProgramKey) -> dict[str, Any]:
        given = {x.name: getattr(key, x.name) for x in dataclasses.fields(key)}
        if isinstance(key, Search):
            return {x: value for x, value in given.items() if value} | {
                "options": key.options.changed()
            }
        return given

    return {name: {"program": type(key).__name__, **fields(key)} for name, key in keys.items()}


def read(described: Fields) -> dict[str, ProgramKey]:
    """Reads what `describe` returned. It skips any kind of program that this release lacks."""
    keys = {}
    for name in described.values:
        check_text(name, "a signature's name")
        section = described.section(name)
        fields = {x: value for x, value in section.values.items() if x != "program"}
        kind = _KEYS.get(section.need("program", str))
        if kind is Search:
            fields["options"] = record(DecodingOptions, section.need("options", dict))
        if kind:
            keys[name] = record(kind, fields)
    if not keys:
        raise ZooError(f"{described.file} lists no program")
    return keys
