"""Turns a loaded model's input, and its output or a given one, into an `Explanation`."""

import dataclasses
from typing import Any

from zoo.inference.pipeline import Pipeline, require_keras


class Explainer:
    """Explains the outputs of a model from `zoo.load`. Call it on an input for an `Explanation`.

    Args:
        loaded: a translator, a transcriber, a classifier, a tagger or a detector.
        progress: show a bar while saliency is computed.

    Example:
        >>> import zoo
        >>> from zoo import explain
        >>> explainer = explain.Explainer(zoo.load("multi30k-en-de"))
        >>> explanation = explainer("A dog runs.")
        >>> explanation.save("dog.html")
    """

    def __init__(self, loaded: Pipeline, progress: bool = False) -> None:
        require_keras(loaded, "explain")
        self._explain = loaded.stored.kind.explainer(loaded, progress)
        self._name = loaded.name

    def __call__(self, source: Any, target: str | None = None) -> Any:
        """Returns an `Explanation` of a text or audio `source`, or a `PictureExplanation`.

        Without a `target`, it explains the output that calling the model gives. A classifier's
        target is a label, and a tagger's target is one tag for each word, joined by spaces.
        """
        return dataclasses.replace(self._explain(source, target), model_name=self._name)
