import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.export.serving import export_with, strings
from tests.families.inputs import TARGET, TEXTS
from tests.families.test_transformers_export import LINES, TOKENS, path_of
from zoo import data, training
from zoo.data.corpus import Pair
from zoo.export import export_litert
from zoo.export.graph import tokenizers
from zoo.inference import Translator
from zoo.models.weights import plain_weights
from zoo.pretrained.keras_model import load_model
from zoo.pretrained.new_tokens import with_tokens


@pytest.mark.parametrize("name", ["t5", "llama", "marian_separate"])
def test_each_is_one_token_in_python_and_in_a_graph_and_old_rows_stay(name):
    before = load_model(path_of(name))
    after = with_tokens(before, TOKENS)
    tokenizer, writer = after.tokenizer, after.processor.target_tokenizer
    assert [writer.encode(f"a{x}")[-1] for x in TOKENS] == list(tokenizer.added_ids)
    assert [tokenizer.decode(tokenizer.encode(x)[-1:]) for x in TOKENS] == TOKENS
    assert tokenizer.encode_all(TEXTS) == before.tokenizer.encode_all(TEXTS)
    graph = tokenizers.in_graph(tokenizer)
    assert graph.encode(tf.constant(LINES)).to_list() == tokenizer.encode_all(LINES)
    size = min(before.tokenizer.size, before.processor.target_tokenizer.size)
    grown = dict(plain_weights(after.model))
    for key, old in plain_weights(before.model):
        np.testing.assert_array_equal(grown[key][:size], old[:size])
    assert with_tokens(after, TOKENS) is after


@pytest.mark.parametrize(
    ("name", "token", "message"),
    [
        ("t5", "</s>", "special tokens"),
        ("t5", "two words", "no spaces"),
        ("marian", ">>fra<<", "special tokens"),
        ("gpt2", "Größe", "cannot keep 'Größe' as one token"),
        ("whisper", "Zugspitze", "timestamps"),
    ],
)
def test_a_token_that_would_not_work_is_refused(name, token, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(path_of(name)).add_tokens(token)


@pytest.mark.slow
def test_a_model_with_new_tokens_resumes_and_exports(tmp_path, quick_steps, caplog):
    corpus = data.Corpus("a", [Pair(1, "A <e1> runs", f"<e1> {TARGET}")])

    def train(folder, **changes):
        translator = zoo.load(path_of("marian_separate"), raw=True)
        translator.add_tokens(TOKENS)
        stored = translator.stored
        stored = dataclasses.replace(stored, model=stored.model.with_config(dropout=0.0))
        settings = training.TrainingSettings(steps=2, learning_rate=0.01, **changes)
        examples, pad_id = training.encode_text(stored, corpus), stored.model.config.pad_id
        batches = data.Batches(examples, 64, pad_id, 0)
        scores = iter(range(9))
        outcome = training.train(
            stored, batches, settings, lambda: training.Validation(next(scores)), folder, "BLEU"
        )
        return stored, outcome.finished

    assert not train(tmp_path / "run", max_minutes=0.0)[1]
    stored, finished = train(tmp_path / "run")
    assert finished and "Resuming" in caplog.text
    stored.save(tmp_path / "model")
    loaded = zoo.load(tmp_path / "model")
    assert list(loaded.tokenizer.added_ids) == list(stored.tokenizer.added_ids) != []
    new = loaded.tokenizer.added_ids[0]
    # The network is made to write a new token, so that each export must read and write one.
    bias = stored.model.embedding.bias
    bias.assign(np.where(np.arange(bias.shape[0]) == new, 6, bias.numpy()))
    translator = Translator(stored)
    expected = translator("A <e1> runs")
    assert "<e1>" in expected
    lite = zoo.load(export_litert(translator, tmp_path / "lite", "float32"))
    assert lite("A <e1> runs") == expected
    served = tf.saved_model.load(export_with("serving_default", translator, tmp_path / "served"))
    reply = served.signatures["serving_default"](text=tf.constant(strings("A <e1> runs")))
    assert reply["text"].numpy()[0].decode() == expected
