"""Makes the `Part` for one input and output of a `Seq2Seq`, by a teacher-forced pass."""

import logging

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.processors.prompter import Output
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.explain.inputs import BEGIN, END, Axis, Units, from_ids, from_text, pooling
from zoo.explain.mask_predict import MaskPredict, replay
from zoo.explain.part import Part
from zoo.explain.passes import Case, Passes
from zoo.inference.pipeline import Pipeline

logger = logging.getLogger(__name__)

EMPTY_OUTPUT = "the output is empty, so there is nothing to explain"


class PartMaker:
    """Makes a `Part` of an output that the model wrote, or of a target that the user gave."""

    def __init__(self, loaded: Pipeline, progress: bool) -> None:
        if loaded.prompt[:1] not in ([], [loaded.model.config.begin_id]):
            raise ZooError("an explanation takes no prompt; load the model without one")
        if loaded.model.config.is_encoder_only:
            raise ZooError("a model with no decoder attends to no source; see its word times")
        self._model, self._options = loaded.model, loaded.stored.decoding
        self._passes, self._progress = Passes(loaded), progress
        self._tokenizer = target_side(loaded.tokenizer)

    def written(self, units: Units, output: Output) -> Part:
        ids, mask_predict = output.tokens, None
        if "iterations" in self._model.decoder.options:
            source = self._passes.source(units.row)
            mask_predict = replay(self._model, self._tokenizer, source, self._options, ids)
            if mask_predict is None:
                logger.warning("the passes are left out, since replaying them gives another output")
        axis = from_ids(ids, self._tokenizer)
        return self._part(units, output.prompt, ids, axis, output.complete, mask_predict)

    def given(self, units: Units, prompt: list[int], target: str) -> Part:
        check_text(target, "the target")
        ids, axis = from_text(target, self._tokenizer)
        if not ids:
            raise ZooError(EMPTY_OUTPUT)
        return self._part(units, prompt, ids, axis)

    def _part(
        self,
        units: Units,
        prompt: list[int],
        ids: list[int],
        output_axis: Axis,
        is_complete: bool = True,
        mask_predict: MaskPredict | None = None,
    ) -> Part:
        config, decoder = self._model.config, self._model.decoder
        prompt = prompt[1:]  # The decoder adds the begin token itself.
        # Mask-predict ran on a canvas that still had the repeats, which may be longer than `ids`.
        canvas = mask_predict.last if mask_predict else ids
        decoder_target = np.array([*prompt, *canvas, config.end_id], "int32")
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
        if mask_predict:
            slots = np.delete(slots, mask_predict.merged)

        rows = read = output_axis
        is_autoregressive = len(slots) > len(ids)  # Only such a decoder has a slot for the end.
        if is_autoregressive and is_complete:
            rows, read = output_axis.then(Axis.of(END)), Axis.of(BEGIN).then(output_axis)
        elif is_autoregressive:  # The model never wrote the end token, nor read its last token.
            slots = slots[:-1]
            read = Axis.of(BEGIN).then(from_ids(ids[:-1], self._tokenizer))
        tokens = np.array([*ids, config.end_id], "int32")[: len(slots)]
        case = Case(states, baseline, unit_of, units.removable, decoder_target, slots, tokens)
        return Part(
            _by_unit(attention, case),
            source=units.axis,
            target=rows,
            read=read,
            case=case,
            passes=self._passes,
            progress=self._progress,
            is_language_model=config.is_language_model,
            mask_predict=mask_predict,
        )


def _by_unit(attention: dict[str, list[np.ndarray]], case: Case) -> dict[str, np.ndarray]:
    """Pools attention from encoder positions to units, and from decoder slots to tokens. A slot
    with no token (a prompt's, a CTC blank, a repeat) joins the previous token, or the first."""
    units, slots = len(case.removable), attention["decoder"][0].shape[-1]
    token_of = np.maximum(np.searchsorted(case.slots, np.arange(slots), "right") - 1, 0)
    to_units, to_tokens = pooling(case.unit_of, units), pooling(token_of, len(case.slots))
    from_units = pooling(case.unit_of, units, mean=True).T
    return {
        "cross": np.stack([x[0][:, case.slots] @ to_units for x in attention["cross"]]),
        "encoder": np.stack([from_units @ (x[0] @ to_units) for x in attention["encoder"]]),
        "decoder": np.stack([x[0][:, case.slots] @ to_tokens for x in attention["decoder"]]),
    }
