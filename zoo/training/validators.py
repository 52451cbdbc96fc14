"""Functions that validate a model as it trains: its score, its perplexity and a few outputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zoo import backend
from zoo.data import AudioBatches, Batches, Clip, Corpus
from zoo.data.examples import Example
from zoo.data.tasks import TASKS
from zoo.inference import SpeechModel, TextModel, Transcriber, Translator
from zoo.models import Seq2Seq
from zoo.training.evaluation import score_texts, score_transcripts
from zoo.training.history import Validation
from zoo.training.speech import target_prompt
from zoo.training.task_scores import check_lengths, evaluate_task

_SAMPLES = 2
_PERPLEXITY_EXAMPLES = 500


def text_validator(
    text_model: TextModel, corpus: Corpus, tokenize: str = "13a"
) -> Callable[[], Validation]:
    """BLEU, or the metric of the model's task, with greedy search."""
    model, config = text_model.model, text_model.model.config
    greedy, sources = Translator(text_model, beam_size=1, batch_size=64), corpus.sources
    examples = [
        Example(text_model.source_ids(x), text_model.target_ids(y))
        for _, x, y in corpus.sample(_PERPLEXITY_EXAMPLES)
    ]
    examples = [x for x in examples if max(map(len, x)) <= config.max_length and len(x.target) > 1]
    examples = [x for x in examples if not model.decoder.fits or model.decoder.fits(*x)]
    perplexity = _perplexity(model, Batches(examples, 1024, config.pad_id) if examples else None)

    def validate() -> Validation:
        outputs = [found[0].text for found in greedy.search(sources)]
        samples = tuple(zip(sources[:_SAMPLES], outputs, strict=False))
        return Validation(score_texts(outputs, corpus, tokenize)["bleu"], perplexity(), samples)

    def validate_task() -> Validation:
        metric, shown = TASKS[str(text_model.task)].metric, list(dict.fromkeys(sources))[:_SAMPLES]
        samples = tuple(zip(shown, (found[0].text for found in greedy.search(shown)), strict=True))
        score = evaluate_task(greedy, corpus)[metric]
        return Validation(score, None if metric == "perplexity" else perplexity(), samples)

    if text_model.task is None:
        return validate
    check_lengths(text_model, corpus)  # now, not after the first stretch of training
    return validate_task


def speech_validator(speech_model: SpeechModel, clips: Sequence[Clip]) -> Callable[[], Validation]:
    """WER with the model's own search."""
    config, encode = speech_model.model.config, speech_model.tokenizer.encode
    transcriber, prompt = Transcriber(speech_model), target_prompt(speech_model)
    examples = [
        (x, [*prompt, *encode(x.text), config.end_id]) for x in clips[:_PERPLEXITY_EXAMPLES]
    ]
    examples = [
        (clip, target)
        for clip, target in examples
        if 0 < clip.seconds <= config.max_seconds and len(target) <= config.max_length
    ]
    batches = AudioBatches(examples, 30, config.max_samples, config.pad_id) if examples else None
    perplexity = _perplexity(speech_model.model, batches)
    clips = sorted(clips, key=lambda clip: clip.seconds)  # so that batches need little padding

    def validate() -> Validation:
        outputs = transcriber([clip.path for clip in clips])
        samples = [(clip.text, output) for clip, output in zip(clips, outputs, strict=True)]
        shown = tuple(samples[len(samples) // 2 :][:_SAMPLES])
        return Validation(score_transcripts(outputs, clips)["wer"], perplexity(), shown)

    return validate


def _perplexity(model: Seq2Seq, batches: Batches | AudioBatches | None) -> Callable[[], Any]:
    """Per target token, over one epoch of `batches`."""
    score = backend.compile_function(
        lambda batch: model.decoder.score(model.encoder(batch["source"]), batch["target"], 0.0),
        model.variables,
        xla=False,
    )

    def perplexity() -> float | None:
        if batches is None:
            return None
        total, tokens = 0.0, 0
        for batch in map(batches.__getitem__, range(batches.per_epoch)):
            lengths = np.sum(batch["target"] != model.config.pad_id, axis=1)
            total += float(score(batch)[lengths > 0].sum())
            # A parallel decoder does not write the end token.
            tokens += int((lengths[lengths > 0] - (not model.decoder.causal)).sum())
        return math.exp(min(-total / max(tokens, 1), 700))

    return perplexity
