"""Data readers, tokenizers and batching. They work in NumPy, and never import Keras.

Start with `read_pairs` for parallel text, `read_clips` for speech, or `read_classified` and
`read_tagged` for labels. `Tokenizer` and `encode_pairs` turn text into ids, and `Batches` pads
them.
"""

from zoo.data.batches import SPEEDS, AudioBatches, Batches
from zoo.data.corpus import Corpus, read_pairs
from zoo.data.examples import encode_pairs
from zoo.data.labelled import read_classified
from zoo.data.manifests import Clip, read_clips
from zoo.data.multi30k import download_multi30k
from zoo.data.screening import screen
from zoo.data.tagged import read_tagged
from zoo.data.tasks import TASKS, read_task
from zoo.data.tokenizers.sentence_pieces import Tokenizer

__all__ = [
    "SPEEDS",
    "TASKS",
    "AudioBatches",
    "Batches",
    "Clip",
    "Corpus",
    "Tokenizer",
    "download_multi30k",
    "encode_pairs",
    "read_classified",
    "read_clips",
    "read_pairs",
    "read_tagged",
    "read_task",
    "screen",
]
