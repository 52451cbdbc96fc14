"""Scores for a model's outputs."""

from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from zoo.data import Corpus
from zoo.inference import Translator


def evaluate(translator: Translator, corpus: Corpus, tokenize: str = "13a") -> dict[str, Any]:
    """Cased corpus BLEU and chrF, the number of lines, and sacreBLEU's signature."""
    outputs = translator(corpus.sources)
    bleu = BLEU(tokenize=tokenize, force=True)
    return {
        "bleu": bleu.corpus_score(outputs, [corpus.targets]).score,
        "chrf": CHRF().corpus_score(outputs, [corpus.targets]).score,
        "lines": len(outputs),
        "signature": str(bleu.get_signature()),
    }
