"""Turns a loaded model's input, and its output or a given one, into an `Explanation`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.audio.read import Audio
from zoo.data.tokenizers.languages import check_chosen
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.decoding.program import Search
from zoo.explain.explanation import Explanation
from zoo.explain.inputs import BEGIN, END, Axis, Units, from_ids, from_text, pooling
from zoo.explain.passes import Case, Passes
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline, need_keras
from zoo.inference.search import best_outputs


class Explainer:
    """Explains what `zoo.load` returned: `Explainer(zoo.load())("A dog runs.").save("a.html")`.

    Args:
        loaded: a translator, a transcriber, a classifier, a tagger or a detector.
        progress: show a bar while saliency is worked out.
    """

    def __init__(self, loaded: Pipeline, progress: bool = False) -> None:
        need_keras(loaded, "explain")
        self._explain = loaded.stored.kind.explainer(loaded, progress)
        self._name = loaded.name

    def __call__(self, source: Any, target: str | None = None) -> Any:
        """An `Explanation` of a `source` that is a text or a recording, or a `PictureExplanation`.

        Without a `target`, the model's own is explained. A classifier's target is a label, and a
        tagger's is a tag for each word, joined by spaces.
        """
        return dataclasses.replace(self._explain(source, target), model_name=self._name)


class SequenceExplainer:
    """Explains a `Seq2Seq`. `units_of(processor, source)` cuts its input into units."""

    def __init__(self, loaded: Pipeline, units_of: Callable[..., Units], progress: bool) -> None:
        self._units_of = units_of
        if loaded.prompt[:1] not in ([], [loaded.model.config.begin_id]):
            raise ZooError("an explanation takes no prompt")
        if loaded.model.config.writes_frames:
            raise ZooError("a model with no decoder attends to no source; see its word times")
        check_chosen(loaded.tokenizer)
        self._loaded, self._passes, self._progress = loaded, Passes(loaded), progress
        self._model, self._tokenizer = loaded.model, target_side(loaded.tokenizer)
        self._options = dataclasses.replace(loaded.stored.decoding, n_best=1)

    def __call__(self, source: str | Audio, target: str | None) -> Explanation:
        config, decoder, prompt = self._model.config, self._model.decoder, self._loaded.prompt
        given = self._units_of(self._loaded.stored.processor, source)
        if target is None or min(prompt, default=0) < 0:  # A search fills in the prompt's gaps.
            rows, run = [given.row | {"prompt": prompt}], RunOptions("graph")
            (own,) = best_outputs(self._loaded, Search(self._options), rows, run)
            prompt, ids, written = own.prompt, own.tokens, from_ids(own.tokens, self._tokenizer)
        if target is not None:
            check_text(target, "the target")
            ids, written = from_text(target, self._tokenizer)
        prompt = prompt[1:]
        whole = np.array([*prompt, *ids, config.end_id], "int32")
        if not ids:
            raise ZooError("the output is empty, so there is nothing to explain")
        if len(whole) > config.max_length:
            raise ZooError(f"the target has over the model's {config.max_length - 1} tokens")
        if decoder.fits and not decoder.fits(given.row["source"], whole):
            raise ZooError(f"this model cannot take {decoder.misfit}")

        states, baseline = map(self._passes.states, (given.row, given.removed))
        unit_of = np.minimum(np.arange(len(states)) // given.stride, len(given.removable) - 1)
        baseline = np.where(given.removable[unit_of, None], baseline, states)
        attention, writes = self._passes.look(states[None], whole[None])
        slots = np.flatnonzero(writes[0])[len(prompt) :]
        tokens = whole[len(prompt) :][: len(slots)]
        case = Case(states, baseline, unit_of, given.removable, whole, slots, tokens)
        writes_end = len(tokens) > len(ids)
        return Explanation(
            _by_unit(attention, case),
            source=given.axis,
            target=written.then(Axis.of(END)) if writes_end else written,
            read=Axis.of(BEGIN).then(written) if writes_end else written,
            case=case,
            passes=self._passes,
            prefix_words=given.prefix_words,
            canvases=self._canvases(given) if target is None else [],
            audio=given.audio,
            progress=self._progress,
            is_language_model=config.is_language_model,
        )

    def _canvases(self, given: Units) -> list[list[tuple[str, bool]]]:
        if "iterations" not in self._model.decoder.options:
            return []
        memory = self._model.encoder(self._passes.source(given.row))
        canvases = self._model.decoder.passes(memory, self._options)
        rows = [
            [ops.convert_to_numpy(x[0]).tolist() for x in (c.tokens, c.revealed)] for c in canvases
        ]
        return [
            list(zip(from_ids(tokens, self._tokenizer).tokens, kept, strict=True))
            for tokens, kept in rows
        ]


def _by_unit(attention: dict[str, list[np.ndarray]], case: Case) -> dict[str, np.ndarray]:
    """From positions and slots to units and tokens. A slot that writes no token, such as a prompt's
    or a blank, counts with the last token before it, or else with the first."""
    units, slots = len(case.removable), attention["decoder"][0].shape[-1]
    token_of = np.maximum(np.searchsorted(case.slots, np.arange(slots), "right") - 1, 0)
    to_units, to_tokens = pooling(case.unit_of, units), pooling(token_of, len(case.slots))
    from_units = pooling(case.unit_of, units, mean=True).T
    return {
        "cross": np.stack([x[0][:, case.slots] @ to_units for x in attention["cross"]]),
        "encoder": np.stack([from_units @ (x[0] @ to_units) for x in attention["encoder"]]),
        "decoder": np.stack([x[0][:, case.slots] @ to_tokens for x in attention["decoder"]]),
    }
