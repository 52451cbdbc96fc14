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
from zoo.inference.pipeline import Pipeline, require_keras
from zoo.inference.search import best_outputs


class Explainer:
    """Explains what `zoo.load` returned: `Explainer(zoo.load())("A dog runs.").save("a.html")`.

    Args:
        loaded: a translator, a transcriber, a classifier, a tagger or a detector.
        progress: show a bar while saliency is computed.
    """

    def __init__(self, loaded: Pipeline, progress: bool = False) -> None:
        require_keras(loaded, "explain")
        self._explain = loaded.stored.kind.explainer(loaded, progress)
        self._name = loaded.name

    def __call__(self, source: Any, target: str | None = None) -> Any:
        """Returns an `Explanation` of a text or audio `source`, or a `PictureExplanation`.

        Without a `target`, the model's own output is explained. A classifier's target is a label,
        and a tagger's target is one tag for each word, joined by spaces.
        """
        return dataclasses.replace(self._explain(source, target), model_name=self._name)


class SequenceExplainer:
    """Explains a `Seq2Seq`. `units_of(processor, source)` cuts its input into units."""

    def __init__(self, loaded: Pipeline, units_of: Callable[..., Units], progress: bool) -> None:
        self._units_of = units_of
        if loaded.prompt[:1] not in ([], [loaded.model.config.begin_id]):
            raise ZooError("an explanation takes no prompt; load the model without one")
        if loaded.model.config.is_encoder_only:
            raise ZooError("a model with no decoder attends to no source; see its word times")
        check_chosen(loaded.tokenizer)
        self._loaded, self._progress = loaded, progress
        self._passes = Passes(loaded)
        self._model = loaded.model
        self._tokenizer = target_side(loaded.tokenizer)
        self._options = dataclasses.replace(loaded.stored.decoding, n_best=1)

    def __call__(self, source: str | Audio, target: str | None) -> Explanation:
        config, decoder, prompt = self._model.config, self._model.decoder, self._loaded.prompt
        units = self._units_of(self._loaded.stored.processor, source)
        if target is None or min(prompt, default=0) < 0:  # Search fills in negative prompt ids.
            rows = [units.row | {"prompt": prompt}]
            (best,) = best_outputs(self._loaded, Search(self._options), rows, RunOptions("graph"))
            prompt, ids = best.prompt, best.tokens
            output_axis = from_ids(ids, self._tokenizer)
        if target is not None:
            check_text(target, "the target")
            ids, output_axis = from_text(target, self._tokenizer)
        prompt = prompt[1:]
        decoder_target = np.array([*prompt, *ids, config.end_id], "int32")
        if not ids:
            raise ZooError("the output is empty, so there is nothing to explain")
        if len(decoder_target) > config.max_length:
            raise ZooError(
                f"the target has over the model's {config.max_length - 1} tokens; cut it"
            )
        if decoder.fits and not decoder.fits(units.row["source"], decoder_target):
            raise ZooError(f"this model cannot take {decoder.misfit}")

        states, baseline = map(self._passes.states, (units.row, units.removed))
        unit_of = np.minimum(np.arange(len(states)) // units.stride, len(units.removable) - 1)
        baseline = np.where(units.removable[unit_of, None], baseline, states)
        attention, writes = self._passes.look(states[None], decoder_target[None])
        slots = np.flatnonzero(writes[0])[len(prompt) :]
        tokens = decoder_target[len(prompt) :][: len(slots)]
        case = Case(states, baseline, unit_of, units.removable, decoder_target, slots, tokens)
        writes_end = len(tokens) > len(ids)
        return Explanation(
            _by_unit(attention, case),
            source=units.axis,
            target=output_axis.then(Axis.of(END)) if writes_end else output_axis,
            read=Axis.of(BEGIN).then(output_axis) if writes_end else output_axis,
            case=case,
            passes=self._passes,
            prefix_words=units.prefix_words,
            canvases=self._canvases(units) if target is None else [],
            audio=units.audio,
            progress=self._progress,
            is_language_model=config.is_language_model,
        )

    def _canvases(self, units: Units) -> list[list[tuple[str, bool]]]:
        if "iterations" not in self._model.decoder.options:
            return []
        memory = self._model.encoder(self._passes.source(units.row))
        canvases = self._model.decoder.passes(memory, self._options)
        labelled = []
        for canvas in canvases:
            tokens = ops.convert_to_numpy(canvas.tokens[0]).tolist()
            kept = ops.convert_to_numpy(canvas.revealed[0]).tolist()
            labelled.append(list(zip(from_ids(tokens, self._tokenizer).tokens, kept, strict=True)))
        return labelled


def _by_unit(attention: dict[str, list[np.ndarray]], case: Case) -> dict[str, np.ndarray]:
    """Pools attention from encoder positions to units, and from decoder slots to tokens. A slot
    with no token (a prompt's, or a CTC blank) joins the previous token, or else the first."""
    units, slots = len(case.removable), attention["decoder"][0].shape[-1]
    token_of = np.maximum(np.searchsorted(case.slots, np.arange(slots), "right") - 1, 0)
    to_units, to_tokens = pooling(case.unit_of, units), pooling(token_of, len(case.slots))
    from_units = pooling(case.unit_of, units, mean=True).T
    return {
        "cross": np.stack([x[0][:, case.slots] @ to_units for x in attention["cross"]]),
        "encoder": np.stack([from_units @ (x[0] @ to_units) for x in attention["encoder"]]),
        "decoder": np.stack([x[0][:, case.slots] @ to_tokens for x in attention["decoder"]]),
    }
