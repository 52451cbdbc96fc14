"""A window of audio to token ids, as one function of tensors, for Python and for an export."""

from typing import Any, NamedTuple

from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.data.audio import SAMPLE_RATE
from zoo.decoding import rules
from zoo.decoding.options import DecodingOptions
from zoo.decoding.parallel import count, mean_where, slot_numbers
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import normalise
from zoo.errors import ZooError
from zoo.models import Seq2Seq
from zoo.models.encoder import Memory
from zoo.models.generation import check_options, generate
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
    check_options(model, options)
    if options.n_best > 1:
        raise ZooError("n_best does not apply to speech")
    if request.task == "translate" and not (whisper and whisper.languages):
        raise ZooError("only a multilingual Whisper model can translate")


def hear(speech_model: SpeechModel, request: Request, inputs: dict[str, Any]) -> Heard:
    """`inputs` has `source`, each row's `language` id or `DETECT`, and `noise` if it samples."""
    model, options = speech_model.model, request.options
    memory = model.encoder(inputs["source"])
    languages, no_speech = inputs["language"], 0.0
    parts = DecodeRequest(noise=inputs.get("noise"))
    if (whisper := speech_model.whisper) is not None:
        languages, no_speech = _detect(model, whisper, memory, languages)
        prompt = ops.convert_to_tensor([whisper.prompt(DETECT, request.task, request.timestamps)])
        prompt = ops.where(ops.equal(prompt, DETECT), languages[:, None], prompt)
        parts = parts.plus(prompt=prompt, rules=_rules(whisper, request, model.config.end_id))
    found = generate(model, memory, options, parts)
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


def _rules(whisper: WhisperTokens, request: Request, end_id: int) -> list[Any]:
    first = whisper.first_timestamp
    return [
        rules.suppress([*whisper.suppress, *range(end_id + 1, first)]),
        rules.suppress_first(whisper.suppress_first),
        rules.timestamps(first, whisper.latest_first_timestamp, end_id)
        if request.timestamps
        else rules.suppress_from(first),
        rules.renormalise,
    ]
