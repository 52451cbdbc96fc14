"""What the small checkpoints are asked, by transformers when they are made and by us in tests."""

import hashlib
import json
import random

import numpy as np

TEXTS = [
    "A dog runs over the hill",
    "Two men are cooking, and the café is open",
    "Собака бежит по холму",
    "Where are the other dogs",
    "犬が丘を走る",
]
TARGET = "Ein Hund läuft über den Hügel"
_WORDS = (
    f"{' '.join(TEXTS)} {TARGET} ﬁne 3.14 it's (x) Ελλάδα مرحبا हिन्दी 한국어 👍 ß \uff21 ?".split()
)


def mixed_lines(count=1000):
    """Some of their characters are in no vocabulary."""
    draw = random.Random(0)
    spaces = [" "] * 8 + ["  ", "\t", "\u00a0", ""]
    return [
        "".join(
            draw.choice(spaces) + word for word in draw.choices(_WORDS, k=draw.randint(1, 9))
        ).strip()
        for _ in range(count)
    ]


def digest(rows):
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def sounds():
    times = (np.arange(size) / 16_000 for size in (9000, 16_000, 25_000))
    return [
        (np.sin(2 * np.pi * (300 + 900 * t) * t) * np.sin((7 + i) * t) ** 2 / 3).astype("float32")
        for i, t in enumerate(times)
    ]
