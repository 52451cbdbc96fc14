"""Exports that load in Python, but that a server could not run or would answer wrongly."""

import pytest
import tensorflow as tf

import zoo
from tests.export.test_text import toy_translator
from zoo.export import export_saved_model
from zoo.export.signatures import Service


def calls_python(scores):
    return tf.ensure_shape(tf.numpy_function(lambda x: x, [scores], tf.float32), [None])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (calls_python, "op PyFunc, which the server does not have"),
        (lambda scores: scores + 1, "signature serving_default gives the score .* Python model"),
        (lambda scores: tf.gather(scores, tf.range(9)), r"could not run .* is not in \[0, 3\)"),
    ],
)
@pytest.mark.slow
def test_a_faulty_export_is_not_published(damage, message, monkeypatch, tmp_path):
    search = Service._search_good_rows

    def faulty(*arguments):
        found = search(*arguments)
        return found._replace(scores=damage(found.scores))

    monkeypatch.setattr(Service, "_search_good_rows", faulty)
    with pytest.raises(zoo.ZooError, match=f"nothing was published: .*{message}"):
        export_saved_model(toy_translator(decoder="ctc"), tmp_path / "model")
    assert list(tmp_path.rglob("*")) == [tmp_path / "model"]
