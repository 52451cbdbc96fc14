"""Functions that validate a model as it trains: its score, its perplexity and a few outputs."""

import dataclasses
import logging
import math
import statistics
from collections.abc import Sequence

from zoo._core.errors import ZooError
from zoo.data import Clip, Corpus
from zoo.data.audio.read import read_audio
from zoo.data.labelled import Labelled
from zoo.decoding.program import Row, Score, Search
from zoo.inference import LabelModel, Predictor, SpeechModel, TextModel, Transcriber, Translator
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.inference.search import best_outputs
from zoo.pretrained.stored import StoredModel
from zoo.training.evaluation import score_transcripts, translation_evaluator
from zoo.training.labelling import evaluate_labels
from zoo.training.languages import for_corpus, language_options
from zoo.training.metrics import Metric, Validation, Validator, text_metric
from zoo.training.task_scores import check_lengths, evaluate_task

logger = logging.getLogger(__name__)

_LENGTH_MARGINS = (0.05, 0.1, 0.15, 0.2, 0.25)
_SAMPLES = 2
_CLIPS_AT_ONCE = 64
_PERPLEXITY_EXAMPLES = 500


def metric_of(stored: StoredModel) -> str:
    """Returns the name of the metric that the built-in validator of a `stored` model measures.

    Example:
        See `zoo.training.load_text_model`.
    """
    return stored.kind.metric(stored)


def text_validator(
    text_model: TextModel, corpus: Corpus, tokenize: str | None = None, metric: str | None = None
) -> Validator:
    """Returns a validator that scores the greedy search of `text_model` on `corpus`.

    The parts of a joined corpus are scored apart, and the score is their mean.

    Args:
        tokenize: sacreBLEU's tokenizer, for BLEU.
        metric: `"bleu"`, `"chrf"`, `"ter"`, `"exact_match"`, `"cer"` or `"wer"`. The default is
            that of the model's task, or else BLEU.

    Example:
        See `zoo.training.train`.
    """
    if text_model.task and metric:
        raise ZooError(f"the task {text_model.task} has its own metric; leave the metric out")
    if text_model.task:
        check_lengths(text_model, corpus)  # Fail now, not at the first validation.
    name = text_metric(metric).name if metric else metric_of(text_model)
    greedy = Translator(text_model, beam_size=1, batch_size=64)
    parts = corpus.parts
    rows = [] if name == "perplexity" else _perplexity_rows(text_model, corpus)

    def score(part: Corpus) -> float:
        if text_model.task:
            return evaluate_task(greedy, part)[name]
        outputs, _ = translation_evaluator(greedy, part, tokenize).predict()
        return text_metric(name).score(outputs, [part.targets], tokenize)

    def samples(part: Corpus) -> list[tuple[str, str]]:
        shown = list(dict.fromkeys(part.sources))[: max(_SAMPLES // len(parts), 1)]
        found = greedy.search(shown, **language_options(text_model, part))
        return [(source, best.text) for source, (best, *_) in zip(shown, found, strict=True)]

    def validate() -> Validation:
        scores = [(part.label, score(part)) for part in parts]
        shown = tuple(sample for part in parts for sample in samples(part))
        mean = statistics.fmean(value for _, value in scores)
        perplexity = _perplexity(greedy, rows) if rows else None
        return Validation(mean, perplexity, shown, scores if len(parts) > 1 else ())

    return Validator(validate, Metric.named(name))


def _perplexity_rows(text_model: TextModel, corpus: Corpus) -> list[Row]:
    """Encodes a sample of the pairs that the model can score, equally from each part."""
    limit, fits = text_model.model.config.max_length, text_model.model.decoder.fits
    rows: list[Row] = []
    for part in corpus.parts:
        model = for_corpus(text_model, part)
        sample = part.sample(_PERPLEXITY_EXAMPLES // len(corpus.parts))
        for pair in (x for x in sample if x.target.strip()):
            source, target = model.source_ids(pair.source), model.target_ids(pair.target)
            if max(len(source), len(target)) <= limit and (not fits or fits(source, target)):
                rows.append({"source": source, "target": target})
    return rows


def with_length_margin(
    text_model: TextModel, corpus: Corpus, score: float, metric: Metric, tokenize: str | None = None
) -> tuple[TextModel, float]:
    """Raises a parallel model's `length_margin` for as long as that improves its validation score.

    A spare slot usually repeats its neighbour and is merged away, while a missing slot loses a
    word. So a model that merges repeats does better on a canvas that is a little too long.

    Args:
        text_model: a trained model. One that does not merge repeats is returned as it is.
        corpus, tokenize: as for `text_validator`.
        score, metric: the model's score on `corpus` so far, and what that measures.

    Returns:
        The model with the best margin, and its score.

    Example:
        >>> from zoo import data, training
        >>> text_model = training.load_text_model("multi30k-en-de-nat")
        >>> valid = data.read_pairs("pairs.tsv")
        >>> validate = training.text_validator(text_model, valid)
        >>> text_model, score = training.with_length_margin(
        ...     text_model, valid, validate().score, validate.metric
        ... )
    """
    if not (text_model.model.config.merges_repeats and text_model.mode == "prose"):
        return text_model, score
    for margin in _LENGTH_MARGINS:
        decoding = text_model.decoding.override(length_margin=margin)
        longer = dataclasses.replace(text_model, decoding=decoding)
        new_score = text_validator(longer, corpus, tokenize, metric.name)().score
        logger.info(f"With {margin:.0%} of spare slots, it has {metric.name} {new_score:.2f}")
        if metric.merit(new_score) <= metric.merit(score):
            break
        text_model, score = longer, new_score
    return text_model, score


def speech_validator(
    speech_model: SpeechModel, clips: Sequence[Clip], metric: str | None = None
) -> Validator:
    """Returns a validator that scores `speech_model` on `clips` by `metric`: WER, or else CER.

    It uses the model's decoding options. A clip that fits one window is decoded once, to at most
    twice the longest reference's length. Early in training a model may loop on every clip, and
    retries would then take longer than the training.

    Example:
        See `zoo.training.new_speech_model`.
    """
    name = text_metric(metric).name if metric else metric_of(speech_model)
    if name not in ("WER", "CER"):
        raise ZooError(f"a recogniser is validated by WER or CER, not by {name}")
    transcriber = Transcriber(speech_model, no_vad=True)
    processor = speech_model.processor
    config = processor.config
    options = speech_model.decoding
    sample = (x for x in clips[:_PERPLEXITY_EXAMPLES] if 0 < x.seconds <= config.max_seconds)
    scored = [clip for clip in sample if len(processor.target(clip.text)) <= config.max_length]
    clips = sorted(clips, key=lambda clip: clip.seconds)  # so that batches need little padding
    whole = [clip for clip in clips if 0 < clip.seconds <= config.max_seconds]
    others = [clip for clip in clips if not 0 < clip.seconds <= config.max_seconds]
    clips = whole + others
    if "max_length" in speech_model.model.decoder.options:
        longest = 2 * max((len(processor.target(clip.text)) for clip in whole), default=1)
        options = options.override(max_length=min(longest, config.max_length - 1))
    search = Search(options)

    def encode(clip: Clip) -> Row:
        return processor.encode(read_audio(clip.path)[: config.max_samples])

    def decode(batch: Sequence[Clip]) -> list[str]:
        rows = [encode(clip) for clip in batch]
        best = best_outputs(transcriber, search, rows, transcriber.run_options, retry=False)
        return [output.text for output in best]

    def validate() -> Validation:
        outputs = []
        for start in range(0, len(whole), _CLIPS_AT_ONCE):
            outputs += decode(whole[start : start + _CLIPS_AT_ONCE])
        outputs += transcriber([clip.path for clip in others])
        samples = [(clip.text, output) for clip, output in zip(clips, outputs, strict=True)]
        shown = tuple(samples[len(samples) // 2 :][:_SAMPLES])
        rows = [encode(clip) | {"target": processor.target(clip.text)} for clip in scored]
        error_rate = score_transcripts(outputs, clips)[name.lower()]
        return Validation(error_rate, _perplexity(transcriber, rows), shown)

    return Validator(validate, Metric.named(name))


def _perplexity(pipeline: Pipeline, rows: Sequence[Row]) -> float | None:
    """Returns the perplexity per target token, or None if there are no tokens."""
    results = pipeline.engine.run(Score(length_penalty=0.0), rows, RunOptions(batch_size=8))
    total = sum(float(row["scores"]) for row in results)
    tokens = sum(float(row["lengths"]) for row in results)
    return math.exp(min(-total / tokens, 700)) if tokens else None


def label_validator(label_model: LabelModel, examples: Sequence[Labelled]) -> Validator:
    """Returns a validator that measures the accuracy of `label_model` on `examples`.

    Example:
        See `zoo.training.new_label_model`.
    """
    predictor = Predictor(label_model, batch_size=64)

    def validate() -> Validation:
        shown = predictor.stream(example.words for example in examples[:_SAMPLES])
        samples = tuple((" ".join(words), " ".join(labels)) for words, labels, _ in shown)
        return Validation(evaluate_labels(predictor, examples)["accuracy"], None, samples)

    return Validator(validate, Metric.named(metric_of(label_model)))
