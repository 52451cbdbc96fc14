"""Decoding methods, which connect a model's decoder, its CTC head, or both to a search."""

import dataclasses
import functools

from zoo._core.errors import ZooError
from zoo._core.ops import ops
from zoo.decoding.ctc_prefix import with_ctc
from zoo.decoding.mask_predict import best_path
from zoo.decoding.methods.autoregressive import Autoregressive
from zoo.decoding.methods.base import DecodingMethod, Memory
from zoo.decoding.methods.language_model import LanguageModel
from zoo.decoding.methods.non_autoregressive import CTC, EncoderOnlyCTC, LengthPredicting
from zoo.decoding.network import Network
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import Hypotheses

KINDS: dict[str, type[DecodingMethod]] = {
    "autoregressive": Autoregressive,
    "parallel": LengthPredicting,
    "ctc": CTC,
    "none": EncoderOnlyCTC,
    "language_model": LanguageModel,
}


def check_options(model: Network, options: DecodingOptions) -> None:
    """Raises `ZooError` for options that this model cannot honour."""
    model.decoder.check(dataclasses.replace(options, ctc_weight=0.0))
    if options.ctc_weight and not model.config.ctc_head:
        raise ZooError("ctc_weight does not apply to a model with no CTC head; leave it out")
    if 0 < options.ctc_weight < 1 and "scorers" not in model.decoder.takes:
        raise ZooError("with a parallel decoder, ctc_weight is either 0 or 1 (the CTC head alone)")


def generate(
    model: Network, memory: Memory, options: DecodingOptions, request: DecodeRequest
) -> Hypotheses:
    """Decodes `memory` with the decoder, the CTC head or both, as `options.ctc_weight` says."""
    config, weight = model.config, options.ctc_weight
    if weight == 1:
        logits = model.ctc_head(memory.states)
        return best_path(logits[:, None], memory.mask[:, None], config.pad_id)
    if weight:
        scorer = functools.partial(
            with_ctc,
            log_probs=ops.log_softmax(model.ctc_head(memory.states)),
            real=memory.mask,
            weight=weight,
            blank_id=config.pad_id,
            end_id=config.end_id,
        )
        request = request.plus(scorers=[scorer])
    return model.decoder.generate(memory, options, request)
