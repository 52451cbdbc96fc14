"""Functions that validate a model as it trains: its score, its perplexity and a few outputs."""

import math
from collections.abc import Sequence

from zoo.data import Clip, Corpus
from zoo.data.audio.read import read_audio
from zoo.data.labelled import Labelled
from zoo.data.tasks import TASKS
from zoo.decoding.program import Row, Score, Search
from zoo.inference import LabelModel, Predictor, SpeechModel, TextModel, Transcriber, Translator
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.inference.search import best_outputs
from zoo.pretrained.stored import StoredModel
from zoo.training.evaluation import evaluate, score_transcripts
from zoo.training.labelling import evaluate_labels
from zoo.training.metrics import Metric, Validation, Validator
from zoo.training.task_scores import check_lengths, evaluate_task

_SAMPLES = 2
_CLIPS_AT_ONCE = 64
_PERPLEXITY_EXAMPLES = 500


def metric_of(stored: StoredModel) -> str:
    """The name of the score that the validator for a `stored` model gives."""
    return stored.kind.metric(stored)


def text_validator(text_model: TextModel, corpus: Corpus, tokenize: str | None = None) -> Validator:
    """A function that scores the greedy search of `text_model` on `corpus`.

    The score is its task's, or BLEU with sacreBLEU's tokenizer `tokenize`.
    """
    most, fits = text_model.model.config.max_length, text_model.model.decoder.fits
    greedy, sources = Translator(text_model, beam_size=1, batch_size=64), corpus.sources
    sample = [(x, y) for _, x, y in corpus.sample(_PERPLEXITY_EXAMPLES) if y.strip()]
    pairs = [(text_model.source_ids(x), text_model.target_ids(y)) for x, y in sample]
    pairs = [x for x in pairs if max(map(len, x)) <= most and (not fits or fits(*x))]
    rows = [{"source": source, "target": target} for source, target in pairs]
    task, shown = text_model.task, list(dict.fromkeys(sources))[:_SAMPLES]
    metric = TASKS[task].metric if task else "bleu"
    if task:
        check_lengths(text_model, corpus)  # now, not after the first stretch of training

    def validate() -> Validation:
        scores = evaluate_task(greedy, corpus) if task else evaluate(greedy, corpus, tokenize)
        samples = tuple(zip(shown, (found[0].text for found in greedy.search(shown)), strict=True))
        perplexity = None if metric == "perplexity" else _perplexity(greedy, rows)
        return Validation(scores[metric], perplexity, samples)

    return Validator(validate, Metric.named(metric_of(text_model)))


def speech_validator(speech_model: SpeechModel, clips: Sequence[Clip]) -> Validator:
    """A function that gives the WER of `speech_model` on `clips`, with its own search.

    A clip that fits one window is decoded once, to at most twice the longest reference. Early on a
    model may loop on every clip, and second tries would then take longer than the training.
    """
    transcriber, processor = Transcriber(speech_model, no_vad=True), speech_model.processor
    config, options = processor.config, speech_model.decoding
    scored = [
        clip
        for clip in clips[:_PERPLEXITY_EXAMPLES]
        if 0 < clip.seconds <= config.max_seconds
        and len(processor.target(clip.text)) <= config.max_length
    ]
    clips = sorted(clips, key=lambda clip: clip.seconds)  # so that batches need little padding
    whole = [clip for clip in clips if 0 < clip.seconds <= config.max_seconds]
    others = [clip for clip in clips if not 0 < clip.seconds <= config.max_seconds]
    clips = whole + others
    if "max_length" in speech_model.model.decoder.options:
        longest = 2 * max((len(processor.target(clip.text)) for clip in whole), default=1)
        options = options.override(max_length=min(longest, config.max_length - 1))

    def decoded(some: Sequence[Clip]) -> list[str]:
        rows = [processor.encode(read_audio(clip.path)[: config.max_samples]) for clip in some]
        found = best_outputs(
            transcriber, Search(options), rows, transcriber.run_options, retry=False
        )
        return [output.text for output in found]

    def validate() -> Validation:
        outputs = [
            x
            for i in range(0, len(whole), _CLIPS_AT_ONCE)
            for x in decoded(whole[i : i + _CLIPS_AT_ONCE])
        ]
        outputs += transcriber([clip.path for clip in others])
        samples = [(clip.text, output) for clip, output in zip(clips, outputs, strict=True)]
        shown = tuple(samples[len(samples) // 2 :][:_SAMPLES])
        windows = (read_audio(clip.path)[: config.max_samples] for clip in scored)
        rows = [
            processor.encode(window) | {"target": processor.target(clip.text)}
            for clip, window in zip(scored, windows, strict=True)
        ]
        error_rate = score_transcripts(outputs, clips)["wer"]
        return Validation(error_rate, _perplexity(transcriber, rows), shown)

    return Validator(validate, Metric.named(metric_of(speech_model)))


def _perplexity(pipeline: Pipeline, rows: Sequence[Row]) -> float | None:
    """Per target token."""
    found = pipeline.engine.run(Score(length_penalty=0.0), rows, RunOptions(batch_size=8))
    total, tokens = (sum(float(row[name]) for row in found) for name in ("scores", "lengths"))
    return math.exp(min(-total / tokens, 700)) if tokens else None


def label_validator(label_model: LabelModel, examples: Sequence[Labelled]) -> Validator:
    """A function that gives the accuracy of `label_model` on `examples`."""
    predictor = Predictor(label_model, batch_size=64)

    def validate() -> Validation:
        shown = predictor.stream(example.words for example in examples[:2])
        samples = tuple((" ".join(words), " ".join(labels)) for words, labels, _ in shown)
        return Validation(evaluate_labels(predictor, examples)["accuracy"], None, samples)

    return Validator(validate, Metric.named(metric_of(label_model)))
