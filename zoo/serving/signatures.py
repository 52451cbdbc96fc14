"""The signatures that a model's export has, answered by its pipeline instead of a graph.

As in an export, a bad row gets its own `status`, and never fails the other rows.
"""

import functools
import math
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import UnavailableError, ZooError
from zoo.data.audio.read import SAMPLE_RATE
from zoo.data.tokenizers.languages import starts, unchosen
from zoo.decoding.program import Search
from zoo.inference.detector import Detection
from zoo.inference.search import best_outputs
from zoo.serving.jobs import current_job
from zoo.serving.limits import TEXT_BYTES, Limits, TooLargeError
from zoo.serving.openai_api import log_confidence
from zoo.serving.recordings import checked_seconds

# These equal the export's, whose module imports TensorFlow.
DEFAULT, OK, EMPTY = "serving_default", "ok", "empty"
AT_LIMIT = "output stops at the length limit"

Row = dict[str, Any]


class Signature(NamedTuple):
    """The type of each input in a row, and the function from rows to their outputs."""

    inputs: dict[str, type]
    answer: Callable[[list[Row]], list[Row]]


def signatures(pipeline: Any, limits: Limits) -> dict[str, Signature]:
    """Returns the signatures by name. Raises `ZooError` for a kind of model that has none."""
    found = {}
    if pipeline.verb == "translate":
        languages: dict[str, type] = {"source_language": bytes, "target_language": bytes}
        inputs: dict[str, type] = {"text": bytes}
        if starts(pipeline.tokenizer):
            answer = functools.partial(_translate, pipeline, {})
            found["languages"] = Signature(inputs | languages, answer)
        if unchosen(pipeline.tokenizer):
            inputs = inputs | languages
        answer = functools.partial(_translate, pipeline)
    elif pipeline.verb == "transcribe":
        answer = functools.partial(_transcribe, pipeline, limits)
        found["waveform"] = Signature(
            {"waveform": list, "length": int}, functools.partial(answer, {})
        )
        inputs = {"audio": bytes}
    elif pipeline.verb == "describe":
        inputs, answer = {"features": list, "length": int}, functools.partial(_describe, pipeline)
    elif pipeline.verb == "predict":
        return {DEFAULT: Signature({"text": bytes}, functools.partial(_label, pipeline))}
    elif pipeline.verb == "detect":
        return {DEFAULT: Signature({"image": bytes}, functools.partial(_detect, pipeline))}
    else:
        raise ZooError(f"the server has no route for {pipeline.stored.kind.description}")
    searches = {DEFAULT: {}, **dict(_presets(pipeline))}
    return {x: Signature(inputs, functools.partial(answer, searches[x])) for x in searches} | found


def _presets(pipeline: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the name of each of the decoder's presets, such as `beam`, with a call's options."""
    usual = pipeline.stored.decoding
    try:
        presets = pipeline.engine.programs.presets(usual)
    except ZooError:  # Its one search is baked into a LiteRT file.
        return
    for name, preset in presets.items():
        changes = {key: x for key, x in vars(preset).items() if x != getattr(usual, key)}
        if usual.samples and not preset.samples:
            changes["beam_size"] = preset.beam_size  # This turns sampling off.
        yield name, changes


def _output(text: str, score: float, complete: bool = True, warnings: Sequence[str] = ()) -> Row:
    if not math.isfinite(score):
        return _failed("the model's score is not finite")
    status = "; ".join(warnings) or OK
    return {"text": text, "score": score, "status": status if complete else AT_LIMIT}


def _failed(problem: ZooError | str) -> Row:
    if isinstance(problem, UnavailableError):  # That is no fault of the row's.
        raise problem
    return {"text": "", "score": 0.0, "status": re.sub(r"^line \d+", "it", str(problem))}


def _read_each(rows: list[Row], read: Callable[[Row], Any]) -> tuple[dict[int, Any], list[Row]]:
    """Returns the input of each row that can be read, by its index, and a list of outputs in which
    the other rows have their status."""
    inputs = {}
    outputs: list[Row] = [{} for _ in rows]
    for index, row in enumerate(rows):
        try:
            inputs[index] = read(row)
        except ZooError as error:
            outputs[index] = _failed(error)
    return inputs, outputs


def _read_texts(rows: list[Row]) -> tuple[dict[int, str], list[Row]]:
    if sum(len(row["text"]) for row in rows) > TEXT_BYTES:
        raise TooLargeError(f"the texts pass this server's limit of {TEXT_BYTES / 1e6:g} MB")

    def read(row: Row) -> str:
        try:
            text = row["text"].decode()
        except UnicodeDecodeError:
            raise ZooError("not UTF-8") from None
        if not text.strip():
            raise ZooError(EMPTY)
        return text

    return _read_each(rows, read)


def _array(values: list, length: int) -> np.ndarray:
    """Returns a padded row's real part."""
    if not 0 <= length <= len(values):
        raise ZooError("length does not fit the row")
    if not length:
        raise ZooError(EMPTY)
    try:
        return np.array(values[:length], "float32")
    except (ValueError, TypeError, OverflowError):
        raise ZooError("not an array of numbers") from None


def _translate(translator: Any, options: dict[str, Any], rows: list[Row]) -> list[Row]:
    texts, outputs = _read_texts(rows)
    # As in an export, a model ignores the language of a side that it cannot be told.
    names = [f"{side}_language" for side in starts(translator.tokenizer)]
    by_languages: dict[tuple, list[int]] = {}
    for i in texts:
        codes = ((x, rows[i][x].decode(errors="replace")) for x in names if x in rows[i])
        by_languages.setdefault(tuple(codes), []).append(i)
    for languages, indices in by_languages.items():
        group = [texts[i] for i in indices]
        try:
            results = list(translator.stream(group, keep_going=True, **options, **dict(languages)))
        except ZooError as error:
            if not languages:
                raise
            results = [error] * len(group)
        for i, result in zip(indices, results, strict=True):
            if isinstance(result, ZooError):
                outputs[i] = _failed(result)
            else:
                best = result[0]
                outputs[i] = _output(best.text, best.score, best.complete, best.warnings)
    return outputs


def _transcribe(
    transcriber: Any, limits: Limits, options: dict[str, Any], rows: list[Row]
) -> list[Row]:
    seconds = 0.0

    def read(row: Row) -> Any:
        nonlocal seconds
        if "waveform" in row:
            samples = _array(row["waveform"], row["length"])
            limits.check_seconds(seconds + len(samples) / SAMPLE_RATE)
            seconds += len(samples) / SAMPLE_RATE
            return samples, SAMPLE_RATE
        if not row["audio"]:
            raise ZooError(EMPTY)
        seconds += checked_seconds(row["audio"], limits, seconds)
        return row["audio"]

    recordings, outputs = _read_each(rows, read)
    results = transcriber.stream(list(recordings.values()), **options)
    for i, result in zip(recordings, results, strict=True):
        if isinstance(result, ZooError):
            outputs[i] = _failed(result)
            continue
        score = statistics.fmean([log_confidence(x) for x in result.segments] or [0.0])
        complete = all(segment.complete for segment in result.segments)
        outputs[i] = _output(result.text, score, complete, result.warnings)
    return outputs


def _describe(describer: Any, options: dict[str, Any], rows: list[Row]) -> list[Row]:
    encode = describer.stored.processor.encode
    encoded, outputs = _read_each(rows, lambda row: encode(_array(row["features"], row["length"])))
    search = Search(describer.engine.options(describer.stored.decoding, options))
    results = best_outputs(describer, search, list(encoded.values()), describer.run_options)
    for i, result in zip(encoded, results, strict=True):
        outputs[i] = _output(result.text, result.score, result.complete)
    return outputs


def _label(predictor: Any, rows: list[Row]) -> list[Row]:
    texts, outputs = _read_texts(rows)
    for i, prediction in zip(texts, predictor.stream(list(texts.values())), strict=True):
        score = np.log(prediction.probabilities.max(axis=1)).mean() if prediction.labels else 0
        outputs[i] = _output(" ".join(prediction.labels), float(score))
    return outputs


def _detect(detector: Any, rows: list[Row]) -> list[Row]:
    outputs = []
    for row in rows:
        objects: list[Detection] = []
        status = OK if row["image"] else EMPTY
        # Pictures share no batch, and a small file may decode to a gigabyte, so they take turns.
        with detector.engine.unbatched:
            current_job().check()
            try:
                objects = detector(row["image"]) if row["image"] else []
            except ZooError as error:
                status = _failed(error)["status"]
        padding = detector.stored.model.config.num_slots - len(objects)
        outputs.append(
            {
                "count": len(objects),
                "labels": [x.label for x in objects] + [""] * padding,
                "scores": [x.score for x in objects] + [0.0] * padding,
                "boxes": [x.box for x in objects] + [(0.0,) * 4] * padding,
                "status": status,
            }
        )
    return outputs
