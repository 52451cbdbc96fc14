"""Sets a model to the languages that a corpus states."""

import dataclasses
from typing import Any

from zoo.data import Corpus
from zoo.data.examples import tokenizer_for
from zoo.data.tokenizers.languages import SIDES, chosen, starts
from zoo.inference import TextModel


def for_corpus(text_model: TextModel, corpus: Corpus) -> TextModel:
    """Returns the model with the language tokens of `corpus`, if it takes such tokens."""
    return dataclasses.replace(text_model, tokenizer=tokenizer_for(text_model.tokenizer, corpus))


def language_options(text_model: TextModel, corpus: Corpus) -> dict[str, Any]:
    """Returns the `Translator` options that ask for the languages of `corpus`. They leave out a
    side of which the model knows nothing, since it would refuse any language there."""
    tokenizer = text_model.tokenizer
    knows_both = text_model.language_pairs or text_model.mode == "by_prefix"
    return {
        f"{side}_language": code
        for side, code in zip(SIDES, corpus.languages or (), strict=False)
        if knows_both or side in starts(tokenizer) or chosen(tokenizer, side)
    }
