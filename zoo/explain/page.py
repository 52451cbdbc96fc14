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
from zoo.inference.speech.word_times import warp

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
    audio = explanation.audio
    is_speech = audio is not None
    if is_speech and kind == "encoder":
        raise ZooError("a page has no room for the attention within audio; write .png or .json")
    kinds = {}
    for name in ("cross", "decoder") if is_speech else explanation.attention:
        weights = explanation.merged(explanation.attention[name], name, words)
        methods = ["rollout"] if len(weights) else []
        if name == "cross":
            methods += explanation.saliencies
        maps = {x: explanation.map(x, kind=name, words=words) for x in methods}
        kinds[name] = {
            "columns": maps[methods[0]].source,
            "rows": maps[methods[0]].target,
            "shape": weights.shape,
            # One byte a weight keeps the page small. The square root keeps small weights distinct.
            "roots": _base64(np.round(255 * np.sqrt(weights.clip(0, 1))).astype("uint8").tobytes()),
            "maps": {name: x.weights.astype(float).round(6).tolist() for name, x in maps.items()},
        }
    data = {
        "kinds": kinds,
        "start": {"kind": kind, "method": method, "layer": layer, "head": head},
        "model": explanation.model_name,
        "canvases": explanation.canvases,
        "merged": _merged(explanation),
        "speech": None if audio is None else _speech(explanation, audio, words),
    }
    files = resources.files(__package__)
    before, after = (files / "page.html").read_text("utf-8").split("{script}")
    # Escaping "<" stops any text in the data from closing the script element.
    packed = json.dumps(data).replace("<", "\\u003c")
    return f"{before}const data = {packed};\n{(files / 'page.js').read_text('utf-8')}{after}"


def _merged(explanation: "Explanation") -> list[int]:
    """Returns the slots of the last mask-predict pass that were merged away as repeats."""
    remaining, merged = explanation.target.tokens[::-1], []
    for slot, (token, _) in enumerate(explanation.canvases[-1] if explanation.canvases else ()):
        if remaining[-1:] == [token]:
            remaining.pop()
        else:
            merged.append(slot)
    return merged


def _speech(explanation: "Explanation", samples: np.ndarray, words: bool) -> dict[str, Any]:
    sound, picture = io.BytesIO(), io.BytesIO()
    soundfile.write(sound, samples.clip(-1, 1), SAMPLE_RATE, format="WAV")
    padded = np.pad(samples, (0, max(400 - len(samples), 0)))  # to fill one spectrogram window
    features, _ = layers.LogMel(norm="fixed")(padded[None])
    imsave(picture, ops.convert_to_numpy(features)[0].T, cmap="Greys", origin="lower", format="png")
    # Each word starts where the best monotonic path through the attention enters it.
    units = int(explanation.case.removable.sum())
    weights = explanation.map(words=words).weights[:, :units]
    weights = (weights - weights.mean(axis=0)) / (weights.std(axis=0) + 1e-9)
    return {
        "audio": f"data:audio/wav;base64,{_base64(sound.getvalue())}",
        "spectrogram": f"data:image/png;base64,{_base64(picture.getvalue())}",
        "units": units,
        "unit": float(explanation.source.tokens[1]) if units > 1 else len(samples) / SAMPLE_RATE,
        "starts": warp(-weights).tolist(),
    }


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
