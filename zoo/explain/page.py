"""Packs an explanation into one HTML page. `page.js` draws it, and never parses text as HTML."""

import base64
import io
import json
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile
from keras import ops
from matplotlib.image import imsave

from zoo import layers
from zoo._core.errors import ZooError
from zoo.data.audio.read import SAMPLE_RATE
from zoo.explain.inputs import PADDING
from zoo.explain.part import block_diagonal

if TYPE_CHECKING:
    from zoo.explain.explanation import Explanation


def page(
    explanation: "Explanation",
    method: str,
    kind: str = "cross",
    layer: int | None = None,
    head: int | None = None,
    words: bool = True,
) -> str:
    audio, parts = explanation.audio, explanation.parts
    if audio is not None and kind == "encoder":
        raise ZooError("a page has no room for the attention within audio; write .png or .json")
    kinds = parts[0].attention if audio is None else ("cross", "decoder")
    data = {
        "kinds": {name: _kind(explanation, name, words) for name in kinds},
        "start": {"kind": kind, "method": method, "layer": layer, "head": head},
        "model": explanation.model_name,
        "notes": explanation.notes,
        "isGiven": explanation.is_given,
        "isCut": explanation.is_cut,
        "result": explanation.output if explanation.is_rewritten or parts[1:] else None,
        "passes": [part.mask_predict._asdict() for part in parts if part.mask_predict],
        "speech": None if audio is None else _speech(explanation, audio, words),
    }
    files = resources.files(__package__)
    before, after = (files / "page.html").read_text("utf-8").split("{script}")
    # Escaping "<" stops any text in the data from closing the script element.
    packed = json.dumps(data).replace("<", "\\u003c")
    return f"{before}const data = {packed};\n{(files / 'page.js').read_text('utf-8')}{after}"


def _kind(explanation: "Explanation", kind: str, words: bool) -> dict[str, Any]:
    """Returns the labels and weights of one kind of map."""
    parts = explanation.parts
    weights = block_diagonal([part.merged(part.attention[kind], kind, words) for part in parts])
    methods = ["rollout"] if len(weights) else []
    if kind == "cross":
        methods += parts[0].saliencies
    maps = {method: explanation.map(method, kind=kind, words=words) for method in methods}
    return {
        "columns": maps[methods[0]].source,
        "rows": maps[methods[0]].target,
        # The number of rows and of columns in each part.
        "sizes": [[len(axis.labels(words)) for axis in part.axes(kind)] for part in parts],
        "shape": weights.shape,
        # One byte a weight keeps the page small. The square root keeps small weights distinct.
        "roots": _base64(np.round(255 * np.sqrt(weights.clip(0, 1))).astype("uint8").tobytes()),
        "maps": {name: x.weights.astype(float).round(6).tolist() for name, x in maps.items()},
        "untested": {method: explanation.untested(method, words) for method in methods},
    }


def _speech(explanation: "Explanation", samples: np.ndarray, words: bool) -> dict[str, Any]:
    sound, picture = io.BytesIO(), io.BytesIO()
    soundfile.write(sound, samples.clip(-1, 1), SAMPLE_RATE, format="WAV")
    padded = np.pad(samples, (0, max(400 - len(samples), 0)))  # to fill one spectrogram window
    features, _ = layers.LogMel(norm="fixed")(padded[None])
    imsave(picture, ops.convert_to_numpy(features)[0].T, cmap="Greys", origin="lower", format="png")
    starts: list[float] = []
    stretches: list[float | None] = []
    for part in explanation.parts:
        _, first_tokens = np.unique(part.target.word_of, return_index=True)
        starts += [part.token_starts[i] for i in first_tokens] if words else part.token_starts
        stretches += [None if x == PADDING else float(x) for x in part.source.tokens]
    return {
        "audio": f"data:audio/wav;base64,{_base64(sound.getvalue())}",
        "spectrogram": f"data:image/png;base64,{_base64(picture.getvalue())}",
        "seconds": len(samples) / SAMPLE_RATE,
        "starts": starts,  # when each row's word starts
        "stretches": stretches,  # when each column's stretch starts, or None for padding
        "stretchSeconds": explanation.parts[0].unit_seconds,
    }


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
