"""Tagged back-translation (Sennrich et al. 2016; Caswell et al. 2019): pairs from targets alone."""

import dataclasses
import logging

from zoo._core.errors import ZooError
from zoo.data.corpus import Corpus, Pair, PairFile
from zoo.inference import Translator
from zoo.training.distillation import distil
from zoo.training.languages import language_options
from zoo.training.metrics import TEXT_METRICS

logger = logging.getLogger(__name__)

# Starts each source that a model wrote. It is plain text, so every vocabulary can spell it.
TAG = "[BT]"
_CHECKED_PAIRS = 100
_LEAST_GAIN = 1.25  # A model that writes the wrong language scores about as well as a copy.
_SAME_LANGUAGE_CHRF = 50  # Above this a copy is a good answer, as in correcting grammar.


def back_translate(reverse: Translator, corpus: Corpus) -> Corpus:
    """Returns the targets of `corpus`, each with a tagged source that the `reverse` model wrote.

    The translations are cached as those of `distil` are. A target is left out if the model does
    not finish its translation.

    Example:
        >>> import zoo
        >>> from zoo import data, training
        >>> german = data.read_pairs("pairs.tsv")  # Only its targets are used.
        >>> synthetic = training.back_translate(zoo.load("Helsinki-NLP/opus-mt-de-en"), german)
    """
    targets = PairFile(Pair(line, target, "") for line, _, target in corpus.pairs)
    translated = distil(reverse, dataclasses.replace(_reversed(corpus), pairs=targets))
    pairs = PairFile(Pair(line, f"{TAG} {source}", text) for line, text, source in translated.pairs)
    if not pairs:
        raise ZooError(f"{corpus.name}: the reverse model translated none of its lines")
    logger.info(f"Back-translated {len(pairs):,} of the {len(targets):,} lines of {corpus.name}")
    return dataclasses.replace(corpus, pairs=pairs)


def check_reverse_model(reverse: Translator, corpus: Corpus) -> None:
    """Refuses a model that does not turn the targets of these real pairs into their sources."""
    sample = list(corpus.sample(_CHECKED_PAIRS))
    sources, targets = [pair.source for pair in sample], [pair.target for pair in sample]
    languages = language_options(reverse.stored, _reversed(corpus))
    results = reverse.stream(targets, keep_going=True, **languages)
    outputs = ["" if isinstance(found, ZooError) else found[0].text for found in results]
    score, copied = (TEXT_METRICS["chrf"].score(x, [sources], None) for x in (outputs, targets))
    if copied < _SAME_LANGUAGE_CHRF and score < _LEAST_GAIN * copied:
        raise ZooError(
            f"the reverse model does not translate the targets of {corpus.label} into its "
            f"sources: it scores chrF {score:.1f}, and copying scores {copied:.1f}; "
            "give a model for the opposite direction"
        )
    logger.info(f"The reverse model scores chrF {score:.1f} on {corpus.label}")


def _reversed(corpus: Corpus) -> Corpus:
    """Swaps only the stated languages."""
    return dataclasses.replace(corpus, languages=corpus.languages and corpus.languages[::-1])
