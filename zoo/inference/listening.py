"""A window of audio to token ids, as one function of tensors, for Python and for an export."""

import dataclasses
from typing import Any, NamedTuple

from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.data.audio import SAMPLE_RATE
from zoo.decoding import rules
from zoo.decoding.ctc_prefix import with_ctc
from zoo.decoding.options import DecodingOptions
from zoo.decoding.parallel import best_path, count, mean_where, slot_numbers
from zoo.decoding.search import Constraints, RowStep, Step, normalise
from zoo.errors import ZooError
from zoo.models import Seq2Seq
from zoo.models.encoder import Memory
from zoo.pretrained.stored import SpeechModel
from zoo.pretrained.whisper_tokens import DETECT, WhisperTokens

LOUDNESS_FRAME = SAMPLE_RATE // 20
DOUBTFUL = -1.0  # a mean log-probability; this and the next are the figures of Whisper's paper
_NO_SPEECH = 0.6


class Request(NamedTuple):
    """What a compiled function is specialised for."""

    options: DecodingOptions
    task: str = "transcribe"
    timestamps: bool = False


class Heard(NamedTuple):
    """The best hypothesis for each window."""

    tokens: Tensor  # [batch, length]
    lengths: Tensor  # [batch], as are the rest; 0 where nobody speaks
    scores: Tensor
    log_probs: Tensor  # the mean over the tokens
    at_limit: Tensor
    languages: Tensor


def check_request(speech_model: SpeechModel, request: Request) -> None:
    model, options, whisper = speech_model.model, request.options, speech_model.whisper
    model.decoder.check(dataclasses.replace(options, ctc_weight=0.0))
    if options.n_best > 1:
        raise ZooError("n_best does not apply to speech")
    if options.ctc_weight and not model.config.ctc_head:
        raise ZooError("ctc_weight does not apply to a model with no CTC head")
    if 0 < options.ctc_weight < 1 and not model.decoder.causal:
        raise ZooError("with a parallel decoder, ctc_weight is either 0 or 1 (the CTC head alone)")
    if request.task == "translate" and not (whisper and whisper.languages):
        raise ZooError("only a multilingual Whisper model can translate")


def hear(speech_model: SpeechModel, request: Request, inputs: dict[str, Any]) -> Heard:
    """`inputs` has `source`, each row's `language` id or `DETECT`, and `noise` if it samples."""
    model, options = speech_model.model, request.options
    memory = model.encoder(inputs["source"])
    languages, no_speech = inputs["language"], 0.0
    extras = {"noise": inputs["noise"]} if options.samples else {}
    if speech_model.whisper is not None:
        languages, no_speech = _detect(model, speech_model.whisper, memory, languages)
        extras |= _prompted(speech_model.whisper, request, languages)
    elif options.ctc_weight:
        extras |= _joint(model, memory, options.ctc_weight)

    if options.ctc_weight == 1:
        found = best_path(
            model.ctc_head(memory.states)[:, None], memory.mask[:, None], model.config.pad_id
        )
    else:
        found = model.decoder.generate(memory, options, **extras)
    tokens, lengths, scores, at_limit = (field[:, 0] for field in found)
    log_probs = normalise(scores, lengths + 1, 1 - options.length_penalty)
    silent = is_silent(*inputs["source"]) | (
        (log_probs <= DOUBTFUL) & ops.greater(no_speech, _NO_SPEECH)
    )
    return Heard(
        tokens, ops.where(silent, 0, lengths), scores, log_probs, at_limit & ~silent, languages
    )


def is_silent(waveforms: Tensor, lengths: Tensor) -> Tensor:
    """Whether each clip is all but nothing, or a steady hiss or hum: models make words of them."""
    # Differences, so that neither an offset nor a slow rumble counts.
    power = ops.square(waveforms[:, 1:] - waveforms[:, :-1])[..., None]
    loudness = ops.sqrt(ops.average_pool(power, LOUDNESS_FRAME, LOUDNESS_FRAME)[..., 0])
    real = (slot_numbers(loudness) + 1) * LOUDNESS_FRAME < lengths[:, None]
    peak = ops.max(ops.where(real, loudness, 0.0), axis=1)
    steady = (peak < 1.3 * mean_where(loudness, real)) & (count(real) >= 10)
    return (peak < 1e-5) | steady


def _joint(model: Seq2Seq, memory: Memory, weight: float) -> dict[str, Any]:
    def adapt(step: Step, cache: Any, constraints: Constraints, paths: int) -> Any:
        log_probs = ops.log_softmax(model.ctc_head(memory.states))
        ids = (model.config.pad_id, model.config.end_id)
        return *with_ctc(step, cache, paths, log_probs, memory.mask, weight, *ids), constraints

    return {"adapt": adapt}


def _detect(
    model: Seq2Seq, whisper: WhisperTokens, memory: Memory, given: Tensor
) -> tuple[Tensor, Tensor]:
    """The language and the chance that nobody speaks, both read after the start token alone."""
    start = ops.full_like(given[:, None], whisper.start)
    probs = ops.softmax(model.embedding(model.decoder(start, memory)[:, 0], reverse=True))
    if whisper.languages:
        ids = ops.convert_to_tensor(list(whisper.languages.values()), "int32")
        likeliest = ops.take(ids, backend.argmax(ops.take(probs, ids, axis=1)), axis=0)
        given = ops.where(ops.equal(given, DETECT), likeliest, given)
    return given, probs[:, whisper.no_speech]


def _prompted(whisper: WhisperTokens, request: Request, languages: Tensor) -> dict[str, Any]:
    """The prompt goes into the cache in one step; its last token is where the search begins."""
    *lead, last = whisper.prompt(DETECT, request.task, request.timestamps)

    def adapt(step: RowStep, cache: Any, constraints: Constraints, paths: int) -> Any:
        if lead:
            prompt = ops.convert_to_tensor([lead], "int32")
            prompt = ops.where(ops.equal(prompt, DETECT), languages[:, None], prompt)
            # Not a constant 0, from which a trace would conclude that the cache has a fixed size.
            _, cache = step(ops.repeat(prompt, paths, axis=0), cache, constraints.limits[0] * 0)
        specials = range(constraints.end_id + 1, whisper.first_timestamp)
        active = [*constraints.rules, rules.suppress([*whisper.suppress, *specials])]
        active.append(rules.suppress_first(whisper.suppress_first))
        if request.timestamps:
            first = whisper.first_timestamp
            active.append(
                rules.timestamps(first, whisper.latest_first_timestamp, constraints.end_id)
            )
        else:
            active.append(rules.suppress_from(whisper.first_timestamp))
        constraints = dataclasses.replace(
            constraints, begin_id=last, rules=[*active, rules.renormalise]
        )

        def for_rows(rows: Tensor | None) -> Step:
            own = step.for_rows(rows)
            return lambda tokens, cache, index: own(tokens, cache, index + len(lead))

        return RowStep(for_rows), cache, constraints

    return {"adapt": adapt, "lead": len(lead)}
