"""The standard metrics of text-to-text tasks. All but perplexity and counts are percentages."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from types import SimpleNamespace

import regex

from zoo._core.errors import ZooError
from zoo.data import Corpus
from zoo.data.tasks import NO_LABEL, TASKS
from zoo.data.trees import read_trees
from zoo.inference import TextModel, Translator
from zoo.training import units
from zoo.training.evaluation import Evaluator, Scores, evaluate_perplexity, in_order

# For each example, the model's output and the references.
Answers = Sequence[tuple[str, Sequence[str]]]


def evaluate_task(translator: Translator, corpus: Corpus) -> dict[str, float]:
    """Returns the scores of `translator` at its task, on a `corpus` from `read_task`.

    Example:
        >>> import zoo
        >>> from zoo import data, training
        >>> summariser = zoo.load("google/flan-t5-small", task="summarisation")
        >>> corpus = data.read_task("summarisation", "talks.jsonl")
        >>> scores = training.evaluate_task(summariser, corpus)
    """
    return task_evaluator(translator, corpus).run()


def task_evaluator(translator: Translator, corpus: Corpus) -> Evaluator:
    text_model = translator.stored
    groups = [
        (source, [pair.target for pair in pairs])
        for (_, source), pairs in itertools.groupby(corpus.pairs, lambda pair: pair[:2])
    ]

    def predict() -> tuple[list[str], Scores]:
        check_lengths(text_model, corpus)
        best = [results[0] for results in translator.search(source for source, _ in groups)]
        return [x.text for x in best], {"unfinished": sum(not x.complete for x in best)}

    def score(outputs: Sequence[str]) -> Scores:
        answers = [(x, references) for x, (_, references) in zip(outputs, groups, strict=True)]
        return _SCORES[text_model.task or ""](answers) | {"examples": len(outputs)}

    def perplexity(_: Sequence[str]) -> Scores:
        check_lengths(text_model, corpus)
        scores = evaluate_perplexity(translator, corpus)
        return {"perplexity": scores["perplexity"], "examples": len(corpus.pairs)}

    if TASKS[text_model.task or ""].metric == "perplexity":
        return Evaluator(lambda: ([], {}), perplexity, ())
    return Evaluator(predict, score, in_order(groups))


def check_lengths(text_model: TextModel, corpus: Corpus) -> None:
    """Raises `ZooError` if a source in `corpus` is too long for `text_model` to be scored on.

    Example:
        See `zoo.training.for_task`.
    """
    if text_model.role == "summariser":  # A summariser accepts sources of any length.
        return
    limit = text_model.model.config.max_length
    for line, source, _ in corpus.pairs:
        if len(text_model.source_ids(source)) > limit:
            raise ZooError(f"{corpus.name}:{line}: over the model's {limit} tokens; shorten it")


def rouge(answers: Answers) -> dict[str, float]:
    """Returns ROUGE F-measures with stemming, averaged over references and then over examples."""
    from rouge_score.rouge_scorer import RougeScorer  # slow to import
    from rouge_score.tokenizers import DefaultTokenizer

    names = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}
    stemmed = DefaultTokenizer(use_stemmer=True).tokenize  # It drops all but a to z and digits.

    def tokenize(text: str) -> list[str]:
        plain = regex.sub(r"[^\p{L}\p{M}\p{N}]", " ", unicodedata.normalize("NFC", text).lower())
        tokens = [stemmed(word) if word.isascii() else [word] for word in units.words(plain)]
        return list(itertools.chain.from_iterable(tokens))

    scorer = RougeScorer(list(names.values()), tokenizer=SimpleNamespace(tokenize=tokenize))
    scores = [[scorer.score(x, output) for x in references] for output, references in answers]
    return {
        ours: 100 * fmean(fmean(x[theirs].fmeasure for x in example) for example in scores)
        for ours, theirs in names.items()
    }


def answer_match(answers: Answers) -> dict[str, float]:
    """Returns SQuAD's exact match and word F1, each against the best reference."""

    def words(text: str) -> list[str]:
        plain = regex.sub(r"[\p{P}$+<=>^`|~]", "", unicodedata.normalize("NFC", text).lower())
        return units.words(re.sub(r"\b(a|an|the)\b", " ", plain))

    split = [(words(output), list(map(words, references))) for output, references in answers]
    return {
        "f1": fmean(max(_f1([(output, x)]) for x in references) for output, references in split),
        "exact_match": 100 * fmean(output in references for output, references in split),
    }


def bracket_f1(answers: Answers) -> dict[str, float]:
    """Returns the corpus F1 of labelled brackets, with punctuation counted as words."""
    compared, valid = [], 0
    for output, (reference, *_) in answers:
        ((_, gold),) = read_trees([reference], "the reference")
        try:
            ((_, tree),) = read_trees([output], "the output")
            brackets = tree.brackets if len(tree.words) == len(gold.words) else []
        except ValueError:
            brackets = []
        valid += bool(brackets)
        compared.append(
            [[x for x in side if x.label != "ROOT"] for side in (brackets, gold.brackets)]
        )
    return {"bracket_f1": _f1(compared), "valid_trees": 100 * valid / len(answers)}


def label_f1(answers: Answers) -> dict[str, float]:
    sets = [[set(x.split()) - {NO_LABEL} for x in (output, gold)] for output, (gold, *_) in answers]
    labels = set[str]().union(*itertools.chain(*sets)) or {NO_LABEL}
    per_label = [_f1((x & {name}, y & {name}) for x, y in sets) for name in sorted(labels)]
    return {"micro_f1": _f1(sets), "macro_f1": fmean(per_label)}


def _f1(compared: Iterable[Sequence[Iterable]]) -> float:
    """Returns the micro F1 over pairs of predicted and reference items, counting repeats."""
    shared = total = 0
    for predicted, reference in compared:
        predicted_counts, reference_counts = Counter(predicted), Counter(reference)
        shared += (predicted_counts & reference_counts).total()
        total += predicted_counts.total() + reference_counts.total()
    return 200 * shared / total if total else 100.0


_SCORES: dict[str, Callable[[Answers], dict[str, float]]] = {
    "summarisation": rouge,
    "question_answering": answer_match,
    "parsing": bracket_f1,
    "multi_label": label_f1,
}
