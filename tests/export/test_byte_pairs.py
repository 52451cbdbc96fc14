"""Byte pairs, in Python and inside a graph, against the `tokenizers` library."""

import random

import pytest
import tensorflow as tf
import tokenizers

from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.export.graph.tokenizers import GraphBytePairs

PARTS = [
    *"aaab'sltd.19²é王👍\x1c\0\u0301",
    *" \n\t\r\xa0\u2028\x85",
    "  ",
    "'ll",
    "<s>",
    "[a b]",
    "[a",
]


def random_texts(seed, count):
    chance = random.Random(seed)
    return ["".join(chance.choices(PARTS, k=chance.randrange(30))) for _ in range(count)]


@pytest.fixture(scope="module")
def theirs():
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(random_texts(0, 2000), 900, show_progress=False)
    pieces.add_special_tokens(["<s>"])  # An added word after it must keep its id.
    pieces.add_tokens([tokenizers.AddedToken("[a b]", lstrip=True)])
    return pieces


def test_both_encode_and_decode_as_the_library_does(theirs):
    ours, texts = BytePairTokenizer(theirs.to_str().encode()), random_texts(1, 1000)
    plain = [text for text in texts if "<s>" not in text]
    assert ours.encode_all(plain) == [theirs.encode(text).ids for text in plain]
    graph, ids = GraphBytePairs(ours), ours.encode_all(texts)
    encode = tf.function(graph.encode, input_signature=[tf.TensorSpec([None], tf.string)])
    assert encode(texts).to_list() == ids
    assert encode(["", ""]).to_list() == [[], []]
    ids = [row[1:] for row in ids]  # Some now start inside a character.
    decoded = [text.decode() for text in graph.decode(tf.ragged.constant(ids)).numpy()]
    assert decoded == list(map(ours.decode, ids))


def test_line_breaks_and_the_names_of_special_tokens_stay_text(theirs):
    ours, text = BytePairTokenizer(theirs.to_str().encode()), "a <s>\n\nb  b"
    assert ours.decode([theirs.token_to_id("<s>"), *ours.encode(text)]) == text
