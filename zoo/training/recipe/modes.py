"""Chooses a text model's mode, raw or prose: from a flag, or else from the training data."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

from zoo._core.errors import ZooError
from zoo.data.corpus import Corpus, Pair
from zoo.data.screening import LEADING_TAG
from zoo.inference import TextModel
from zoo.inference.text.markup import Marks
from zoo.inference.text.sentences import sentence_spans
from zoo.training import units
from zoo.training.loop import Outcome
from zoo.training.metrics import TEXT_METRICS
from zoo.training.recipe.flags import FLAGS
from zoo.training.validators import text_validator

logger = logging.getLogger(__name__)

_SAMPLE_SIZE = 5000  # pairs
_NOISE = 0.5  # On a small validation set, the two modes' scores can differ this much by chance.

_MEANINGS = {
    "raw": "it gets each input whole and unchanged",
    "prose": "it gets one sentence at a time, with markup protected",
}


def choose_mode(corpus: Corpus, task: str | None = None) -> str:
    """Returns `"raw"` or `"prose"`, and logs the choice with its reason."""
    if mode := _mode_from_flags():
        logger.info(f"The model is {mode}, as the flags say: {_MEANINGS[mode]}")
        return mode
    mode, reason = ("raw", f"its task is {task}") if task else mode_from_data(corpus)
    advice = "" if task else f" (--{'raw' if mode == 'prose' else 'prose'} overrules this)"
    logger.info(f"The model is {mode}, since {reason}: {_MEANINGS[mode]}{advice}")
    return mode


def mode_from_data(corpus: Corpus) -> tuple[str, str]:
    """Returns the mode that suits the pairs, and the reason as a clause for the log."""
    pairs = [pair for pair in corpus.sample(_SAMPLE_SIZE) if pair.target.strip()]
    # Each sign of raw data: its test, the largest share that prose may have, and the reason.
    signs: Sequence[tuple[Callable[[Pair], bool], float, str]] = [
        (_is_changed, 0.10, "prose handling would split or change {} of the sources"),
        (_is_unreachable, 0.025, "prose handling would put {} of the targets out of reach"),
        (_is_fragment, 0.5, "{} of the pairs have a side of under three words"),
        (_has_leading_tag, 0.5, "{} of the sources start with a tag"),
    ]
    for has_sign, max_share, reason in signs:
        if (share := _share(has_sign, pairs)) > max_share:
            return "raw", reason.format(f"{share:.0%}")
    unchanged = 1 - _share(_is_changed, pairs)
    return "prose", f"{unchanged:.1%} of the sources are single sentences with no markup"


def confirm_mode(
    text_model: TextModel, valid: Corpus, outcome: Outcome, tokenize: str | None = None
) -> tuple[TextModel, Outcome]:
    """Switches a trained model to raw mode if that validates better, unless a flag chose prose.

    Args:
        text_model: the trained model.
        valid: the validation pairs.
        outcome: what `train` returned.
        tokenize: sacreBLEU's tokenizer.

    Returns:
        The model in its final mode, and the outcome with that mode's validation score.

    Example:
        >>> from zoo.training import recipe
        >>> def after_training(text_model, splits, outcome):
        ...     text_model, outcome = recipe.confirm_mode(text_model, splits.valid, outcome)
        ...     recipe.finish(text_model, recipe.score(text_model, splits, outcome))
    """
    if text_model.mode != "prose" or _mode_from_flags() or not any(map(_is_changed, valid.pairs)):
        return text_model, outcome
    metric = outcome.metric
    if metric.name.lower() not in TEXT_METRICS:  # A user's own score cannot be measured here.
        return text_model, outcome
    raw = dataclasses.replace(text_model, mode="raw")
    validation = text_validator(raw, valid, tokenize, metric.name)()
    score = validation.score
    if metric.merit(score) <= metric.merit(outcome.score) + _NOISE:
        return text_model, outcome
    logger.info(
        f"The model is raw after all, since it validates at {score:.2f} {metric.name} so, and at "
        f"{outcome.score:.2f} as prose (--prose overrules this)"
    )
    return raw, outcome._replace(score=score, by_corpus=validation.by_corpus)


def _mode_from_flags() -> str | None:
    """Returns the mode that the flags ask for. `--noraw` means prose, and `--noprose` raw."""
    raw = FLAGS.raw or FLAGS.prose is False
    prose = FLAGS.prose or FLAGS.raw is False
    if raw and prose:
        raise ZooError("give either --raw or --prose, not both")
    if raw:
        return "raw"
    return "prose" if prose else None


def _share(has_sign: Callable[[Pair], bool], pairs: Sequence[Pair]) -> float:
    return sum(map(has_sign, pairs)) / max(len(pairs), 1)


def _as_prose(text: str) -> tuple[list[str], int]:
    """Returns the markup that prose mode would hide from the model, and the sentence count."""
    marks = Marks()
    hidden = marks.hide(text)
    return [mark.text for mark in marks.values()], len(sentence_spans(hidden, marks))


def _is_changed(pair: Pair) -> bool:
    markup, sentences = _as_prose(pair.source)
    return bool(markup) or sentences > 1


def _is_unreachable(pair: Pair) -> bool:
    """Whether prose mode, which keeps all markup and every sentence, rules out the target."""
    markup, sentences = _as_prose(pair.source)
    lacks_markup = any(text not in pair.target for text in markup)
    return lacks_markup or (sentences > 1 and sentences > _as_prose(pair.target)[1])


def _is_fragment(pair: Pair) -> bool:
    def count_words(text: str) -> int:
        return sum(any(map(str.isalpha, word)) for word in units.words(text))

    return min(count_words(pair.source), count_words(pair.target)) < 3


def _has_leading_tag(pair: Pair) -> bool:
    return bool(LEADING_TAG.match(pair.source))
