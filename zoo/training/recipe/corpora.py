"""Reads a translation recipe's data: one or several corpora, and back-translations."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo import data
from zoo._core.errors import ZooError
from zoo.data import Corpus, multi30k, screening
from zoo.data.corpus import Pair, PairFile
from zoo.data.language_codes import base_code, describe_pairs
from zoo.data.lines import read_lines
from zoo.data.splitting import content_keys
from zoo.inference import Translator
from zoo.training.back_translation import back_translate, check_reverse_model
from zoo.training.recipe.datasets import Splits, resumes_by_row, with_mode
from zoo.training.recipe.flags import FLAGS, LANGUAGES_PREFIX, given

logger = logging.getLogger(__name__)

Languages = tuple[str, str]


def read_parallel_text(clean: bool = False) -> Splits:
    """Reads the pairs of `--train` or `--dataset`. `clean` drops the pairs that `screen` flags.

    If a flag is given several times, its split is a joined `Corpus`.

    Example:
        See `zoo.training.recipe.run`.
    """
    _check_flags()
    weights = _weights()
    if FLAGS.dataset:
        train, valid, test = _multi30k()
    else:
        train, valid, test = _read("train", _trained_languages()), [], []
    known = Corpus.join(train).language_pairs
    valid, test = _read("valid", known) or valid, _read("test", known) or test
    train = [
        dataclasses.replace(data.screen(corpus, clean), weight=weight)
        for corpus, weight in zip(train, weights, strict=False)
    ]
    held = "" if valid else " (held out)"
    if held:
        train, valid = _hold_out(train)
    sizes = [sum(len(corpus.pairs) for corpus in split) for split in (train, valid, test)]
    logger.info(
        f"Read {sizes[0]:,} pairs for training from {' and '.join(x.label for x in train)}, "
        f"{sizes[1]:,} for validation{held}, and {sizes[2]:,} for the test"
    )
    trained_keys = np.concatenate([corpus.source_keys for corpus in train])
    for corpus in [*(valid if FLAGS.valid else []), *(test if FLAGS.test else [])]:
        screening.report_overlap(trained_keys, corpus.source_keys, corpus.label)
    credits = [f"{_amount(corpus)}. That data's terms apply to this model." for corpus in train]
    if FLAGS.dataset:
        credits = [multi30k.CREDIT]
    tested = Corpus.join(test) if test else None
    return with_mode(Splits(Corpus.join(train), Corpus.join(valid), tested, "\n".join(credits)))


def with_back_translations(splits: Splits, reverse: Translator) -> Splits:
    """Returns the `splits` with a further training corpus for each `--monolingual` file, whose
    sources the `reverse` translator writes.

    Example:
        >>> from absl import flags
        >>> import zoo
        >>> from zoo.training import recipe
        >>> recipe.define_parallel_text_flags()
        >>> recipe.define_back_translation_flags()
        >>> def read_data():
        ...     reverse = zoo.load(flags.FLAGS.reverse_model)
        ...     return recipe.with_back_translations(recipe.read_parallel_text(), reverse)
    """
    real = splits.train
    evaluated = [corpus for corpus in (splits.valid, splits.test) if corpus]
    answers = content_keys(pair.target for corpus in evaluated for pair in corpus.pairs)
    added, credits = [], [splits.credit]
    for value, weight in zip(FLAGS.monolingual, _weights()[len(real.parts) :], strict=True):
        languages, path = _languages_and_files("monolingual", value, real.language_pairs)
        texts = _read_targets(path, answers)
        check_reverse_model(reverse, next(x for x in real.parts if x.languages == languages))
        corpus = Corpus(path, texts, title=value, languages=languages, weight=weight)
        added.append(back_translate(reverse, corpus))
        credits.append(
            f"{_amount(added[-1])}, with sources back-translated by {FLAGS.reverse_model}. "
            "The terms of that text and that model apply to this model."
        )
    if reverse.stored.card:
        credits.append(f"\nThe card of {FLAGS.reverse_model}:\n\n{reverse.stored.card.strip()}")
    return splits._replace(train=Corpus.join([real, *added]), credit="\n".join(credits))


def _check_flags() -> None:
    if bool(FLAGS.train) == bool(FLAGS.dataset):
        raise ZooError("give either --train or --dataset")
    if FLAGS.train and FLAGS["languages"].present:
        raise ZooError("--languages is for --dataset; name a corpus's own as --train en-de:FILES")
    if bool(_monolingual()) != ("reverse_model" in FLAGS and bool(FLAGS.reverse_model)):
        raise ZooError("back-translation needs both --monolingual and --reverse_model")
    for flag in ("train", "valid", "test"):
        values = FLAGS[flag].value or []
        if len(set(values)) < len(values):
            raise ZooError(f"--{flag} names {max(values, key=values.count)} twice; keep one")
    chosen = given(*(x for x in ("source_language", "target_language") if x in FLAGS))
    if chosen and (_trained_languages() or len(FLAGS.languages) > 2):
        raise ZooError(f"the corpora name their languages; leave --{min(chosen)} out")


def _monolingual() -> list[str]:
    return (FLAGS.monolingual or []) if "reverse_model" in FLAGS else []


def _weights() -> Sequence[float | None]:
    """Returns the weight of each training corpus, and then of each `--monolingual` file."""
    count = len(FLAGS.train or FLAGS.languages[1:]) + len(_monolingual())
    if FLAGS.weights is None:
        return [None] * count
    try:
        weights = [float(weight) for weight in FLAGS.weights]
    except ValueError:
        weights = []
    if len(weights) != count or not all(0 < weight < math.inf for weight in weights):
        raise ZooError(
            f"--weights needs a number above 0 for each corpus, and there are {count}; "
            f"it has {','.join(FLAGS.weights)!r}"
        )
    return weights


def _named_languages(value: str) -> tuple[Languages | None, str]:
    """Splits a value such as `en-de:my.tsv` into its languages and its files."""
    prefix = LANGUAGES_PREFIX.match(value)
    if not prefix or Path(value).exists():
        return None, value
    return (base_code(prefix[1]), base_code(prefix[2])), value[prefix.end() :]


def _trained_languages() -> list[Languages]:
    named = (_named_languages(value)[0] for value in FLAGS.train or ())
    return list(dict.fromkeys(languages for languages in named if languages))


def _languages_and_files(
    flag: str, value: str, trained: Sequence[Languages]
) -> tuple[Languages | None, str]:
    """Returns a value's languages and files. It may leave out the only pair that is `trained`."""
    languages, files = _named_languages(value)
    if languages is None and len(trained) > 1:
        example = f"{'-'.join(trained[0])}:{value}"
        raise ZooError(f"there are several pairs, so name this one's, as in --{flag} {example}")
    if languages and languages not in trained:
        raise ZooError(f"--{flag} {value}: no training corpus names {describe_pairs([languages])}")
    return languages or next(iter(trained), None), files


def _read(flag: str, trained: Sequence[Languages]) -> list[Corpus]:
    corpora = []
    for value in FLAGS[flag].value or ():
        languages, files = _languages_and_files(flag, value, trained)
        corpus = data.read_pairs(files, FLAGS.columns, weighted=flag == "train")
        corpora.append(dataclasses.replace(corpus, title=value, languages=languages))
    return corpora


def _multi30k() -> tuple[list[Corpus], list[Corpus], list[Corpus]]:
    """Returns the training, validation and test corpora of each target of `--languages`."""
    source, *targets = FLAGS.languages or [""]
    if not targets or len(set(targets)) < len(targets):
        raise ZooError("--languages takes a source and then different targets, such as en,de,fr")
    splits: tuple[list[Corpus], list[Corpus], list[Corpus]] = ([], [], [])
    for target in targets:
        languages = (source, target) if len(targets) > 1 else None
        title = f"multi30k {source}-{target}"
        corpora = data.download_multi30k([source, target], FLAGS.dataset_url)
        for split, corpus in zip(splits, corpora, strict=True):
            split.append(dataclasses.replace(corpus, title=title, languages=languages))
    return splits


def _hold_out(corpora: Sequence[Corpus]) -> tuple[list[Corpus], list[Corpus]]:
    """Holds out some of each corpus. No corpus then trains on a source that another holds out."""
    halves = [corpus.hold_out(FLAGS.seed, resumes_by_row()) for corpus in corpora]
    train, valid = [kept for kept, _ in halves], [held for _, held in halves]
    if len(corpora) == 1:
        return train, valid
    held_sources = np.concatenate([corpus.source_keys for corpus in valid])
    for index, corpus in enumerate(train):
        leaks = np.isin(corpus.source_keys, held_sources)
        # A corpus of the opposite direction has the same text among its targets.
        leaks |= np.isin(content_keys(pair.target for pair in corpus.pairs), held_sources)
        if leaks.all():
            raise ZooError(f"{corpus.label}: too few different pairs to hold out; give --valid")
        if leaks.any():
            logger.info(f"{corpus.label}: left out {leaks.sum():,} pairs with a held-out text")
            pairs = PairFile(itertools.compress(corpus.pairs, ~leaks))
            train[index] = dataclasses.replace(corpus, pairs=pairs)
    return train, valid


def _read_targets(path: str, answers: np.ndarray) -> PairFile:
    """Reads lines as pairs with no source. It leaves out those whose keys are among `answers`."""
    lines = enumerate(read_lines(Path(path).expanduser()), start=1)
    pairs = PairFile(Pair(number, "", text) for number, text in lines if text.strip())
    leaks = np.isin(content_keys(pair.target for pair in pairs), answers)
    if leaks.any():
        logger.warning(
            f"{path}:{pairs[leaks.argmax()].line}: left out {leaks.sum():,} lines that are "
            "validation or test targets"
        )
        pairs = PairFile(itertools.compress(pairs, ~leaks))
    if not pairs:
        raise ZooError(f"{path}: holds no text to back-translate")
    return pairs


def _amount(corpus: Corpus) -> str:
    weight = "" if corpus.weight is None else f", at weight {corpus.weight:g}"
    return f"{len(corpus.pairs):,} pairs from {corpus.label}{weight}"
