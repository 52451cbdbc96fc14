"""Evaluates a model: BLEU, WER and perplexity, from its own outputs or from a file of them."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo.data import Clip, Corpus
from zoo.data.lines import read_lines
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Row, Score, Search
from zoo.inference import TextModel, Transcriber, Translator
from zoo.inference.engine import RunOptions
from zoo.inference.search import best_outputs
from zoo.training import significance
from zoo.training.languages import for_corpus, language_options
from zoo.training.metrics import TEXT_METRICS, Texts

Scores = dict[str, Any]
# BLEU, chrF and TER prepare their texts in their own standard ways, also for a recogniser.
_ON_PLAIN_WORDS = ("wer", "cer", "exact_match")


class Evaluator(NamedTuple):
    """Runs a model on a dataset and scores its outputs.

    Attributes:
        predict: returns the model's output for each example, and facts about the decoding.
        score: returns the scores of a list of outputs.
        lines: each example's line number in a file of outputs; empty if there are no outputs.
        table: formats the scores that are not plain numbers.
        files: the other files that the examples name, such as audio.
    """

    predict: Callable[[], tuple[list[str], Scores]]
    score: Callable[[Sequence[str]], Scores]
    lines: Sequence[int]
    table: Callable[[Scores], str] | None = None
    files: Sequence[str] = ()

    def run(self, outputs_file: Path | None = None) -> Scores:
        outputs, details = self.predict()
        if outputs_file:
            flat = (re.sub(r" ?[\r\n]\s*", " ", output) for output in outputs)
            by_line = dict(zip(self.lines, flat, strict=True))
            text = "".join(by_line.get(line, "") + "\n" for line in range(1, self.lines[-1] + 1))
            write_atomically(outputs_file, text.encode())
        return self.score(outputs) | details

    def read(self, path: Path) -> list[str]:
        """Returns each example's line from a file, such as another system's outputs."""
        outputs = list(read_lines(path))
        needed = self.lines[-1]
        if len(outputs) < needed or "".join(outputs[needed:]).strip():
            raise ZooError(f"{path} has {len(outputs)} lines, but the references need {needed}")
        for stray in sorted(set(range(1, needed)) - set(self.lines)):
            if outputs[stray - 1].strip():
                raise ZooError(f"{path}:{stray}: no reference is on this line; line them up")
        return [outputs[line - 1] for line in self.lines]

    def with_scoring(
        self,
        metrics: str | Texts | None = None,
        references: Sequence[Texts] | None = None,
        baseline: Texts | None = None,
    ) -> "Evaluator":
        """Returns the evaluator with those fields of its `TextScoring` that are given."""
        names = [metrics] if isinstance(metrics, str) else metrics
        given: dict[str, Any] = {"metrics": names, "references": references, "baseline": baseline}
        changes = {name: value for name, value in given.items() if value is not None}
        if not changes:
            return self
        if not isinstance(self.score, TextScoring):
            raise ZooError(
                "this model has scores of its own, so it takes no --metric, --baseline or second "
                "--reference; to compare outputs as plain text, give --hypotheses and no --model"
            )
        return self._replace(score=dataclasses.replace(self.score, **changes))


@dataclasses.dataclass(frozen=True)
class TextScoring:
    """Scores outputs by comparing them with references. It is an `Evaluator.score`.

    Attributes:
        references: one or more lists, each with a text for every output. A blank text is no
            reference, if another list has one for that output.
        metrics: keys of `TEXT_METRICS`, in any letter case.
        facts: is added to the scores.
        tokenize: sacreBLEU's tokenizer, for BLEU.
        baseline: another system's outputs, to test these against.
        is_speech: count errors without regard to letter case and punctuation.
    """

    references: Sequence[Texts]
    metrics: Texts
    facts: Scores
    tokenize: str | None = None
    baseline: Texts | None = None
    is_speech: bool = False

    def __post_init__(self) -> None:
        if not self.metrics or any(name.lower() not in TEXT_METRICS for name in self.metrics):
            raise ZooError(f"choose metrics from {', '.join(TEXT_METRICS)}, not {self.metrics!r}")
        if self.baseline is not None:
            significance.check_size(len(self.baseline))

    def __call__(self, outputs: Texts) -> Scores:
        scores: Scores = {}
        facts, comparison = dict(self.facts), {}
        for name in dict.fromkeys(map(str.lower, self.metrics)):
            prepare = plain_words if self.is_speech and name in _ON_PLAIN_WORDS else str
            written = [prepare(text) for text in outputs]
            wanted = _without_blanks([list(map(prepare, texts)) for texts in self.references])
            scorer = TEXT_METRICS[name].scorer(self.references[0], self.tokenize)
            if self.baseline is None:
                scores[name] = scorer.corpus_score(written, wanted).score
            else:
                baseline = [prepare(text) for text in self.baseline]
                comparison[name] = significance.paired_bootstrap(scorer, written, baseline, wanted)
                scores[name] = comparison[name]["score"]
            if name == "bleu":
                facts["signature"] = str(scorer.get_signature())
        return scores | facts | ({"comparison": comparison} if comparison else {})


def _without_blanks(references: Sequence[Texts]) -> list[Any]:
    """Replaces blank references by None, which sacreBLEU leaves out, unless a line has no other."""
    rows = [
        [text if text.strip() else None for text in row] if "".join(row).strip() else row
        for row in zip(*references, strict=True)
    ]
    return list(zip(*rows, strict=True))


def in_order(examples: Sequence[Any]) -> range:
    """Returns `Evaluator.lines` for a file with one line per example."""
    return range(1, len(examples) + 1)


def evaluate_perplexity(loaded: Translator, texts: Iterable[str] | Corpus) -> dict[str, Any]:
    """Returns the perplexity per token, and the number of tokens scored.

    Args:
        loaded: a language model; or for a `Corpus`, any text model.
        texts: a `Corpus`, whose targets are scored with their end tokens. Or plain texts, each
            scored alone from its second token, and in half-overlapping windows if it is long.

    Example:
        >>> import zoo
        >>> from zoo import data, training
        >>> corpus = data.read_pairs("pairs.tsv")
        >>> translator = zoo.load("multi30k-en-de")
        >>> perplexity = training.evaluate_perplexity(translator, corpus)["perplexity"]
    """
    stored = loaded.stored
    if isinstance(texts, Corpus):
        total = sum(loaded.score(texts.sources, texts.targets, length_penalty=0))
        forced = len(stored.processor.prompt()[1:])  # The prompt's tokens are not scored.
        tokens = sum(len(stored.target_ids(target)) - forced for target in texts.targets)
    else:
        start = list(stored.tokenizer.source_start)
        rows: list[Row] = []
        for text in filter(str.strip, texts):
            ids = start + stored.tokenizer.encode(text)
            rows += _windows(ids, stored.model.config.max_length, max(len(start), 1))
        if not rows:
            raise ZooError("no text has two tokens, so there is nothing to score")
        run_options = dataclasses.replace(loaded.run_options, batch_size=8)
        total = sum(float(x["scores"]) for x in loaded.engine.run(Score(0.0), rows, run_options))
        tokens = sum(len(row["target"]) for row in rows)
    return {"perplexity": math.exp(min(-total / tokens, 700)), "tokens": tokens}


def perplexity_evaluator(loaded: Translator, texts: Iterable[str] | Corpus) -> Evaluator:
    return Evaluator(lambda: ([], {}), lambda _: evaluate_perplexity(loaded, texts), ())


def _windows(ids: list[int], size: int, context_end: int) -> Iterator[Row]:
    """Yields half-overlapping windows that score each token from `context_end` onwards once."""
    start = 0
    while context_end < len(ids):
        yield {"source": ids[start:context_end], "target": ids[context_end : start + size]}
        context_end = start + size
        start = context_end - size // 2


def evaluate(
    translator: Translator,
    corpus: Corpus,
    tokenize: str | None = None,
    *,
    metrics: str | Texts | None = None,
    references: Sequence[Texts] | None = None,
    baseline: Texts | None = None,
) -> dict[str, Any]:
    """Returns the scores of `translator` on `corpus`, by default cased BLEU and chrF.

    `unfinished` counts the outputs, out of `lines`, that the length limit ended. `mode` is
    `"raw"` or `"prose"`, and `split` says whether the model got each line whole, or its sentences
    one at a time. `signature` is BLEU's.

    Args:
        tokenize: sacreBLEU's tokenizer: by default `"13a"`, or for a script without spaces `"zh"`
            or `"char"`.
        metrics: any of `"bleu"`, `"chrf"`, `"ter"`, `"exact_match"`, `"cer"` and `"wer"`.
        references: one or more lists with a text for each pair, in place of the corpus's targets.
        baseline: another system's output for each pair. `comparison` then has, for each metric,
            the `score` and `baseline_score`, the half-widths of their 95% confidence intervals
            (`ci` and `baseline_ci`), and the `p_value` of a paired bootstrap test.

    Example:
        >>> import zoo
        >>> from zoo import data, training
        >>> corpus = data.read_pairs("pairs.tsv")
        >>> scores = training.evaluate(zoo.load("multi30k-en-de"), corpus, metrics=["bleu", "chrf"])
        >>> bleu = scores["bleu"]
    """
    _check_counts(len(corpus.pairs), references, baseline)
    evaluator = translation_evaluator(translator, corpus, tokenize)
    return evaluator.with_scoring(metrics, references, baseline).run()


def _check_counts(count: int, references: Sequence[Texts] | None, baseline: Texts | None) -> None:
    def fits(texts: Texts) -> bool:
        return not isinstance(texts, str | Path) and len(texts) == count

    if references is not None and not (references and all(map(fits, references))):
        raise ZooError(f"references must be one or more lists, each of {count} texts")
    if baseline is not None and not fits(baseline):
        raise ZooError(f"baseline must be a list of {count} texts")


def translation_evaluator(
    translator: Translator, corpus: Corpus, tokenize: str | None
) -> Evaluator:
    def predict() -> tuple[list[str], Scores]:
        best = [
            hypotheses[0]
            for part in corpus.parts
            for hypotheses in translator.search(
                part.sources, **language_options(translator.stored, part)
            )
        ]
        return [translation.text for translation in best], {
            "mode": "prose" if translator.stored.processor.is_prose else "raw",
            "split": "sentences" if translator.stored.processor.splits else "none",
            "unfinished": sum(not translation.complete for translation in best),
        }

    score = TextScoring([corpus.targets], ["bleu", "chrf"], {"lines": len(corpus.pairs)}, tokenize)
    return Evaluator(predict, score, in_order(corpus.pairs))


def evaluate_speech(
    transcriber: Transcriber,
    clips: Sequence[Clip],
    *,
    metrics: str | Texts | None = None,
    baseline: Texts | None = None,
) -> dict[str, Any]:
    """Returns the word and character error rates of `transcriber` on `clips`, as percentages.
    `metrics` and `baseline` are as for `evaluate`.

    Example:
        >>> import zoo
        >>> from zoo import data, training
        >>> wer = training.evaluate_speech(zoo.load("an4"), data.read_clips("clips.tsv"))["wer"]
    """
    _check_counts(len(clips), None, baseline)
    return speech_evaluator(transcriber, clips).with_scoring(metrics, baseline=baseline).run()


def speech_evaluator(
    transcriber: Transcriber, clips: Sequence[Clip], tokenize: str | None = None
) -> Evaluator:
    def predict() -> tuple[list[str], Scores]:
        # Sort by length, so that batches need little padding.
        order = np.argsort([clip.seconds for clip in clips], kind="stable")
        texts = transcriber([clips[i].path for i in order])
        return [texts[place] for place in np.argsort(order)], {}

    manifests = [clip.place.rpartition(":")[0] for clip in clips]  # LibriSpeech has many.
    files = [*manifests, *(str(clip.path) for clip in clips)]
    return Evaluator(predict, _transcript_scoring(clips, tokenize), in_order(clips), files=files)


def score_transcripts(texts: Sequence[str], clips: Sequence[Clip]) -> dict[str, Any]:
    return _transcript_scoring(clips)(texts)


def _transcript_scoring(clips: Sequence[Clip], tokenize: str | None = None) -> TextScoring:
    references = [clip.text for clip in clips]
    if not any(map(plain_words, references)):
        raise ZooError(f"{clips[0].place}: no clip has any text to compare with")
    facts = {
        "clips": len(clips),
        "normalisation": "NFKC, lower case, apostrophes removed, other punctuation made a space",
    }
    return TextScoring([references], ["wer", "cer"], facts, tokenize, is_speech=True)


def plain_words(text: str) -> str:
    """Normalises case and punctuation for WER. "21" and "twenty one" remain different."""
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).lower())
    return " ".join("".join(" " if unicodedata.category(x)[0] == "P" else x for x in text).split())


def parallel_diagnostics(text_model: TextModel, corpus: Corpus) -> dict[str, float]:
    """Measures a non-autoregressive decoder's length errors and repeated tokens, as percentages.

    It decodes in one pass, without merging repeats, and uses the pairs of `corpus` whose source
    fits within the `max_length` of `text_model`.

    Example:
        >>> from zoo import data, training
        >>> text_model = training.load_text_model("multi30k-en-de-nat")
        >>> shares = training.parallel_diagnostics(text_model, data.read_pairs("pairs.tsv"))
    """
    model, encode = text_model.model, text_model.tokenizer.encode
    pairs = []
    for part in corpus.parts:
        processor = for_corpus(text_model, part).processor
        pairs += [(processor.encode(x), len(encode(y))) for _, x, y in part.pairs]
    pairs = [pair for pair in pairs if len(pair[0]["source"]) <= model.config.max_length]
    search = Search(DecodingOptions(keep_repeats="keep_repeats" in model.decoder.options))
    rows = [row for row, _ in pairs]
    outputs = best_outputs(Translator(text_model), search, rows, RunOptions(batch_size=64))
    misses, repeats = [], []
    for (tokens, *_), (_, length) in zip(outputs, pairs, strict=True):
        misses.append(abs(len(tokens) - length))
        repeats += (np.diff(tokens, prepend=-1) == 0).tolist()
    return {
        "length exactly right, %": 100 * misses.count(0) / max(len(misses), 1),
        "length within 2 tokens, %": 100 * sum(miss <= 2 for miss in misses) / max(len(misses), 1),
        "repeated tokens, %": 100 * sum(repeats) / max(len(repeats), 1),
    }
