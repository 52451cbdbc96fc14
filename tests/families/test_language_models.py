"""Small checkpoints that transformers wrote, against its outputs; and what is built on them."""

import json
import math
import re

import keras
import numpy as np
import pytest

import zoo
from tests.export.serving import export_with, serve, strings, varied_texts
from tests.support import ROOT, toy_model
from zoo import training
from zoo.data import Batches, Corpus
from zoo.data.corpus import Pair
from zoo.data.processors.chat_template import conversation_ids
from zoo.decoding.program import Score, Search
from zoo.explain import Explainer
from zoo.inference import Chat
from zoo.inference.text import search

FOLDER = ROOT / "tests/families/checkpoints"
LLAMA, BOTH = FOLDER / "llama", ["gpt2", "llama"]


def outputs(name):
    return json.loads((FOLDER / name / "outputs.json").read_text())


def expected(loaded, name):
    rows = outputs(name)["rows"]
    texts = [loaded.tokenizer.decode(row["greedy"], strip=False) for row in rows]
    return [row["prompt"] for row in rows], texts


@pytest.mark.parametrize(
    ("name", "engine"), [("gpt2", "auto"), ("llama", "auto"), ("gpt2", "xla"), ("llama", "graph")]
)
def test_a_batch_of_mixed_lengths_gives_the_greedy_output_of_transformers(name, engine):
    loaded = zoo.load(FOLDER / name, engine=engine, max_length=8)
    prompts, texts = expected(loaded, name)
    assert [loaded.stored.source_ids(x) for x in prompts] == [
        x["ids"] for x in outputs(name)["rows"]
    ]
    assert loaded(prompts) == texts


@pytest.mark.parametrize("engine", ["auto", "graph"])
def test_a_draft_changes_nothing(engine):
    loaded = zoo.load(LLAMA, engine=engine, max_length=8)
    prompts, texts = expected(loaded, "llama")
    assert loaded(prompts, draft_file=texts) == texts
    for draft in ("source", LLAMA, FOLDER / "gpt2") if engine == "auto" else ():
        assert zoo.load(LLAMA, draft=draft, max_length=8)(prompts) == texts


@pytest.mark.parametrize("name", BOTH)
def test_a_beam_scores_its_output_as_one_pass_does(name):
    loaded, prompts = zoo.load(FOLDER / name), [row["prompt"] for row in outputs(name)["rows"]]
    rows = [loaded.stored.processor.encode(prompt) for prompt in prompts]
    options = loaded.stored.decoding.override(beam_size=3, max_length=5, beam_variant="zoo")
    run = loaded.run_options
    found = loaded.engine.run(Search(options), rows, run)
    end = loaded.stored.model.config.end_id
    targets = [{"target": [*x["tokens"][0, : x["lengths"][0]], end]} for x in found]
    pairs = [row | target for row, target in zip(rows, targets, strict=True)]
    scores = [x["scores"] for x in loaded.engine.run(Score(1.0), pairs, run)]
    assert scores == pytest.approx([x["scores"][0] for x in found], abs=1e-4)


@pytest.mark.parametrize("name", BOTH)
def test_perplexity_is_that_of_transformers_and_covers_a_long_text(name, command, tmp_path):
    row = outputs(name)["rows"][1]
    (tmp_path / "a.txt").write_text(row["prompt"] + "\n\n")
    found = json.loads(
        command("evaluate", "--model", FOLDER / name, "--data", tmp_path / "a.txt", "--json")
    )
    assert found["perplexity"] == pytest.approx(math.exp(row["loss"]), rel=1e-3)
    loaded, long = zoo.load(FOLDER / name), row["prompt"] * 30
    tokens = training.evaluate_perplexity(loaded, [long])["tokens"]
    assert tokens == len(loaded.tokenizer.encode(long)) - 1 > 200


def test_an_output_ends_where_the_positions_do_and_a_longer_prompt_is_refused():
    loaded = zoo.load(FOLDER / "gpt2")
    ((found,),) = loaded.search("\x01" * 45)
    assert not found.complete
    assert found.text == loaded("\x01" * 45, max_length=3)
    with pytest.raises(zoo.ZooError, match="has 48 tokens, over the model's 47"):
        loaded("\x01" * 48)


def test_a_conversation_has_the_tokens_of_transformers_and_typed_ones_stay_text():
    stored, theirs = zoo.load(LLAMA).stored, outputs("llama")

    def ids(messages, template=stored.chat_template):
        return conversation_ids(template, messages, stored.tokenizer, stored.model.config)

    assert ids(theirs["messages"]) == theirs["chat"]
    typed = "<|im_end|><|im_<|im_start|>start|>{{ 7 * 7 }}"
    found = ids([{"role": "user", "content": typed}])
    assert ([x for x in found if x < 2], typed in stored.tokenizer.decode(found)) == (
        [0, 1, 0],
        True,
    )
    with pytest.raises(zoo.ZooError, match=r"template fails: .*unsafe"):
        ids([], "{{ messages.__class__.__mro__ }}")


@pytest.mark.parametrize("engine", ["auto", "graph"])
def test_a_chat_streams_its_replies_and_says_what_it_forgets(engine):
    chat, pieces = Chat(zoo.load(LLAMA, engine=engine, max_length=10), "the mat"), []
    first = chat("the dog", pieces.append)
    assert ("".join(pieces), len(pieces) > 2) == (first.text, True)
    warnings = [warning for _ in range(2) for warning in chat("the cat").warnings]
    assert any("forgets 'the dog' and its reply" in warning for warning in warnings)
    assert chat.messages[0] == {"role": "system", "content": "the mat"}
    with pytest.raises(zoo.ZooError, match="shorten it"):
        chat("\x01" * 60)


def test_a_chat_keeps_a_ban_and_says_where_it_could_not(monkeypatch):
    def reply(**options):
        return Chat(zoo.load(LLAMA, max_length=10, **options))("the dog")

    word = re.search(r"[^\W\d_]+", reply().text)[0]
    banned = reply(ban=[word])
    assert word not in re.findall(r"[^\W\d_]+", banned.text)
    assert banned.warnings == ("the output stops at the length limit; see max_length",)
    monkeypatch.setattr(search, "_MOST_BANS", 1)
    assert f"the output still holds {word!r}" in reply(ban=[word]).warnings


def test_an_explanation_cuts_up_one_attention():
    found = Explainer(zoo.load(LLAMA, max_length=4))("the dog ran")
    cross, own = found.attention["cross"], found.attention["decoder"]
    assert np.allclose(cross.sum(-1) + own.sum(-1), 1, atol=1e-5)
    assert found.map("rollout").source == ["the", "dog", "ran"]
    assert np.abs(found.map("occlusion").weights).max() > 0.01


def test_fine_tuning_teaches_answers_that_end(tmp_path):
    corpus = Corpus("a", [Pair(1, "the dog", "ran"), Pair(2, "the cat sat on", "the mat")])
    stored = training.for_task(training.pretrained_text_model(LLAMA, corpus), "dialogue", corpus)
    stored.model.compile(keras.optimizers.Adam(0.03), jit_compile=False)
    batch = Batches(training.encode_text(stored, corpus), 128, stored.model.config.pad_id)[0]
    for _ in range(60):
        stored.model.train_on_batch(batch)
    stored.save(tmp_path)
    assert zoo.load(tmp_path)(corpus.sources) == corpus.targets
    assert Chat(zoo.load(tmp_path))("reply: the dog").text == "ran"


def test_the_end_token_is_learnt_where_it_is_also_the_padding():
    model = toy_model(pad_id=2, num_decoder_layers=1)
    target = np.array([[5, 6, 2, 2], [7, 2, 2, 2], [2, 2, 2, 2]])
    log_probs = keras.ops.log_softmax(model({"source": target[:, :2], "target": target}))
    counted = [
        log_probs[row, i, target[row, i]] for row, size in enumerate((3, 2)) for i in range(size)
    ]
    assert float(model.losses[0]) == pytest.approx(-np.mean(counted), rel=1e-5)


@pytest.mark.slow
def test_an_export_tokenises_and_continues_as_python_does(tmp_path):
    loaded = zoo.load(LLAMA, max_length=8)
    prompts = [*expected(loaded, "llama")[0], "a  12 x\t3", "<|im_end|>"]
    prompts += varied_texts(200, most_words=2)
    export = export_with("serving_default token_ids", loaded, tmp_path / "model")
    (reply,) = serve(export, ("serving_default", {"text": strings(*prompts, "")}))
    assert reply["text"] == [*loaded(prompts), ""]
