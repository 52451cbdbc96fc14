"""Evaluates a model: BLEU, WER and perplexity, from its own outputs or from a file of them."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jiwer
import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from zoo._core.errors import ZooError
from zoo._core.files import write_atomically
from zoo.data import Clip, Corpus
from zoo.data.lines import read_lines
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Row, Score, Search
from zoo.inference import TextModel, Transcriber, Translator
from zoo.inference.engine import RunOptions
from zoo.inference.search import best_outputs
from zoo.training import units

Scores = dict[str, Any]


class Evaluator(NamedTuple):
    """Some data's questions, and how to mark the answers.

    Attributes:
        answer: the model's output for each example, and what it reports of making them.
        score: the scores of any such outputs.
        lines: each example's line in a file of outputs. Without any, there are no outputs.
        table: lays out those of the scores that are not plain numbers.
        files: the further files that the examples name, such as audio.
    """

    answer: Callable[[], tuple[list[str], Scores]]
    score: Callable[[Sequence[str]], Scores]
    lines: Sequence[int]
    table: Callable[[Scores], str] | None = None
    files: Sequence[str] = ()

    def run(self, keep_in: Path | None = None) -> Scores:
        outputs, remarks = self.answer()
        if keep_in:
            flat = (re.sub(r" ?[\r\n]\s*", " ", output) for output in outputs)
            on = dict(zip(self.lines, flat, strict=True))
            text = "".join(on.get(line, "") + "\n" for line in range(1, self.lines[-1] + 1))
            write_atomically(keep_in, text.encode())
        return self.score(outputs) | remarks

    def score_file(self, path: Path) -> Scores:
        outputs, needed = list(read_lines(path)), self.lines[-1]
        if len(outputs) < needed or "".join(outputs[needed:]).strip():
            raise ZooError(f"{path} has {len(outputs)} lines, but the references need {needed}")
        for stray in sorted(set(range(1, needed)) - set(self.lines)):
            if outputs[stray - 1].strip():
                raise ZooError(f"{path}:{stray}: no reference is on this line; line them up")
        return self.score([outputs[line - 1] for line in self.lines])


def in_order(examples: Sequence[Any]) -> range:
    """`lines`, with one for each example."""
    return range(1, len(examples) + 1)


def evaluate_perplexity(loaded: Translator, texts: Iterable[str] | Corpus) -> dict[str, Any]:
    """The perplexity for each token, and how many there were.

    Args:
        loaded: a language model; or for a `Corpus`, any text model.
        texts: a `Corpus`, whose targets are scored with their end tokens. Or texts, each scored on
            its own, from its second token on. A long one goes in windows that overlap by half.
    """
    stored = loaded.stored
    if isinstance(texts, Corpus):
        total = sum(loaded.score(texts.sources, texts.targets, length_penalty=0))
        given = len(stored.processor.prompt()[1:])  # These are forced, and not scored.
        tokens = sum(len(stored.target_ids(target)) - given for target in texts.targets)
    else:
        start, most = list(stored.tokenizer.source_start), stored.model.config.max_length
        each = (start + stored.tokenizer.encode(text) for text in texts if text.strip())
        rows = [row for ids in each for row in _windows(ids, most, max(len(start), 1))]
        if not rows:
            raise ZooError("no text has two tokens, so there is nothing to score")
        found = loaded.engine.run(
            Score(0.0), rows, dataclasses.replace(loaded.run_options, batch_size=8)
        )
        total, tokens = sum(float(x["scores"]) for x in found), sum(len(x["target"]) for x in rows)
    return {"perplexity": math.exp(min(-total / tokens, 700)), "tokens": tokens}


def perplexity_evaluator(loaded: Translator, texts: Iterable[str] | Corpus) -> Evaluator:
    return Evaluator(lambda: ([], {}), lambda _: evaluate_perplexity(loaded, texts), ())


def _windows(ids: list[int], most: int, given: int) -> Iterator[Row]:
    start = 0
    while given < len(ids):
        yield {"source": ids[start:given], "target": ids[given : start + most]}
        given, start = start + most, start + most - most // 2


def evaluate(translator: Translator, corpus: Corpus, tokenize: str | None = None) -> dict[str, Any]:
    """Cased corpus BLEU and chrF of `translator` on `corpus`, and sacreBLEU's signature.

    `unfinished` counts the outputs, out of `lines`, that the length limit ended. `mode` is
    `"raw"` or `"prose"`, and `split` says whether the model got each line whole, or its sentences
    one at a time. `tokenize` is sacreBLEU's: by default `"13a"`, or for a script without spaces
    `"zh"` or `"char"`.
    """
    return translation_evaluator(translator, corpus, tokenize).run()


def translation_evaluator(
    translator: Translator, corpus: Corpus, tokenize: str | None
) -> Evaluator:
    def answer() -> tuple[list[str], Scores]:
        best = [found[0] for found in translator.search(corpus.sources)]
        return [translation.text for translation in best], {
            "mode": "prose" if translator.stored.processor.is_prose else "raw",
            "split": "sentences" if translator.stored.processor.splits else "none",
            "unfinished": sum(not translation.complete for translation in best),
        }

    def score(outputs: Sequence[str]) -> Scores:
        references = corpus.targets
        bleu = BLEU(tokenize=tokenize or units.bleu_tokenizer(references), force=True)
        return {
            "bleu": bleu.corpus_score(outputs, [references]).score,
            "chrf": CHRF().corpus_score(outputs, [references]).score,
            "lines": len(outputs),
            "signature": str(bleu.get_signature()),
        }

    return Evaluator(answer, score, in_order(corpus.pairs))


def evaluate_speech(transcriber: Transcriber, clips: Sequence[Clip]) -> dict[str, Any]:
    """The word and character error rates of `transcriber` on `clips`, as percentages."""
    return speech_evaluator(transcriber, clips).run()


def speech_evaluator(transcriber: Transcriber, clips: Sequence[Clip]) -> Evaluator:
    def answer() -> tuple[list[str], Scores]:
        # By length, so that batches need little padding.
        order = np.argsort([clip.seconds for clip in clips], kind="stable")
        texts = transcriber([clips[i].path for i in order])
        return [texts[place] for place in np.argsort(order)], {}

    listings = [clip.place.rpartition(":")[0] for clip in clips]  # A LibriSpeech folder has many.
    files = [*listings, *(str(clip.path) for clip in clips)]
    return Evaluator(answer, lambda x: score_transcripts(x, clips), in_order(clips), files=files)


def score_transcripts(texts: Sequence[str], clips: Sequence[Clip]) -> dict[str, Any]:
    sides = [[plain_words(x) for x in side] for side in ([clip.text for clip in clips], texts)]
    if not any(sides[0]):
        raise ZooError(f"{clips[0].place}: no clip has any text to compare with")
    words = [[" ".join(units.words(text)) for text in side] for side in sides]
    characters = [list(map(units.characters, side)) for side in sides]
    return {
        "wer": 100 * float(jiwer.wer(words[0], words[1])),
        "cer": 100 * float(jiwer.cer(characters[0], characters[1])),
        "clips": len(clips),
        "normalisation": "NFKC, lower case, apostrophes removed, other punctuation made a space",
    }


def plain_words(text: str) -> str:
    """Numbers and spellings are left alone: "21" and "twenty one" count as different."""
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).lower())
    return " ".join("".join(" " if unicodedata.category(x)[0] == "P" else x for x in text).split())


def parallel_diagnostics(text_model: TextModel, corpus: Corpus) -> dict[str, float]:
    """The two ways in which a parallel decoder fails, as percentages, for one unmerged pass.

    They cover the pairs of `corpus` whose source `text_model` takes in one piece.
    """
    model, encode = text_model.model, text_model.tokenizer.encode
    pairs = [(text_model.processor.encode(x), len(encode(y))) for _, x, y in corpus.pairs]
    pairs = [pair for pair in pairs if len(pair[0]["source"]) <= model.config.max_length]
    search = Search(DecodingOptions(keep_repeats="keep_repeats" in model.decoder.options))
    rows, run = [row for row, _ in pairs], RunOptions(batch_size=64)
    outputs, misses, repeats = best_outputs(Translator(text_model), search, rows, run), [], []
    for (tokens, *_), (_, length) in zip(outputs, pairs, strict=True):
        misses.append(abs(len(tokens) - length))
        repeats += (np.diff(tokens, prepend=-1) == 0).tolist()
    return {
        "length exactly right, %": 100 * misses.count(0) / max(len(misses), 1),
        "length within 2 tokens, %": 100 * sum(miss <= 2 for miss in misses) / max(len(misses), 1),
        "repeated tokens, %": 100 * sum(repeats) / max(len(repeats), 1),
    }
