"""What a model read and wrote in one search: a sentence, or a window of audio."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from zoo._core.errors import ZooError
from zoo.explain import saliency
from zoo.explain.attention import joint_rollout, rollout
from zoo.explain.inputs import Axis, pooling
from zoo.explain.mask_predict import MaskPredict
from zoo.explain.passes import Case, Passes


@dataclass
class Part:
    """One sentence or window of an `Explanation`, which computes its own block of each map.

    Attributes:
        attention: `[layers, heads, queries, keys]` for `"cross"`, `"encoder"` and `"decoder"`.
        source, target, read: the units of the input, of the output, and of the decoder's own input.
        case, passes, saliencies: the tensors and functions that compute saliency, and its cache.
        progress: show a bar while saliency is computed.
        readout: for a classifier or a tagger, `[labels, units]`: each state's weight in each label.
        is_language_model: the three kinds of attention are slices of one causal self-attention.
        mask_predict: for a model that predicts its length, the passes that gave the output.
        token_starts: for speech, the second of the recording at which each output token starts.
        unit_seconds: for speech, the length of a unit of the input.
    """

    attention: dict[str, np.ndarray]
    source: Axis
    target: Axis
    read: Axis
    case: Case
    passes: Passes
    saliencies: dict[str, np.ndarray] = field(default_factory=dict)
    progress: bool = False
    readout: np.ndarray | None = None
    is_language_model: bool = False
    mask_predict: MaskPredict | None = None
    token_starts: list[float] = field(default_factory=list)
    unit_seconds: float = 0.0

    def weights(
        self,
        method: str,
        kind: str = "cross",
        layer: int | None = None,
        head: int | None = None,
        words: bool = True,
    ) -> np.ndarray:
        """Returns this part's block of `Explanation.map`, which takes the same arguments."""
        if method in saliency.METHODS:
            if method not in self.saliencies:
                computed = saliency.saliency(self.passes, self.case, method, self.progress)
                self.saliencies[method] = computed
            return self.merged(self.saliencies[method], kind, words, mean=False)
        if method == "rollout":
            return self.merged(self._rollout(kind), kind, words)
        chosen = self.merged(chosen_heads(self.attention[kind], layer, head), kind, words)
        return getattr(np, method)(chosen, axis=(0, 1))

    def axes(self, kind: str) -> tuple[Axis, Axis]:
        """Returns the row axis and the column axis of this `kind` of map."""
        rows = self.source if kind == "encoder" else self.target
        return rows, self.read if kind == "decoder" else self.source

    def merged(
        self, weights: np.ndarray, kind: str, words: bool = True, mean: bool = True
    ) -> np.ndarray:
        """If `words` is set, pools a `kind` of `weights` `[..., rows, columns]` from tokens to
        words. It sums a word's columns, and averages its rows (or sums them, without `mean`)."""
        if not words:
            return weights
        rows, columns = self.axes(kind)
        by_row = pooling(rows.word_of, len(rows.words), mean).T
        return by_row @ weights @ pooling(columns.word_of, len(columns.words))

    def removable(self, words: bool) -> np.ndarray:
        """Marks the input's words, or else its tokens, that a saliency method can remove."""
        if not words:
            return self.case.removable
        return self.case.removable @ pooling(self.source.word_of, len(self.source.words)) > 0

    def _rollout(self, kind: str) -> np.ndarray:
        if kind == "cross" and self.readout is not None:
            return self.readout @ rollout(self.attention, "encoder")
        if kind == "cross" and self.is_language_model:
            return joint_rollout(self.attention)
        return rollout(self.attention, kind)


def chosen_heads(weights: np.ndarray, layer: int | None, head: int | None) -> np.ndarray:
    for axis, (name, index) in enumerate((("layer", layer), ("head", head))):
        if index is None:
            continue
        if not 0 <= index < weights.shape[axis]:
            raise ZooError(f"{name} must be from 0 to {weights.shape[axis] - 1}, not {index}")
        weights = np.take(weights, [index], axis)
    return weights


def block_diagonal(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Joins arrays `[..., rows, columns]` corner to corner, with zeros elsewhere."""
    size = np.sum([block.shape[-2:] for block in blocks], axis=0)
    joined = np.zeros((*blocks[0].shape[:-2], *size), blocks[0].dtype)
    row = column = 0
    for block in blocks:
        height, width = block.shape[-2:]
        joined[..., row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return joined
