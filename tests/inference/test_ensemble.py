"""An ensemble against the mean of its members' probabilities, from passes with no KV cache."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from scipy.special import softmax

import zoo
from tests.support import FAMILIES, ROOT, toy_model
from zoo import ZooError, training
from zoo.data import Corpus, Tokenizer
from zoo.data.corpus import Pair
from zoo.inference import TextModel, Translator

TOKENIZER = Tokenizer.learn(["a b c"], 12)
SOURCES = ["a", "b c a b", "c c"]


@pytest.fixture(scope="module")
def members():
    """Two models of different shapes."""
    other = FAMILIES["bart"] | {"hidden_dim": 8}
    sizes = {"vocabulary_size": TOKENIZER.size, "num_decoder_layers": 1}
    return [TextModel(toy_model(i, **sizes, **x), TOKENIZER) for i, x in enumerate([{}, other])]


@pytest.fixture(scope="module")
def folders(members, tmp_path_factory):
    paths = [tmp_path_factory.mktemp("member") for _ in members]
    for member, path in zip(members, paths, strict=True):
        member.save(path)
    return paths


def brute_force(members, source, length):
    """Returns the log-probability of each output of this length, by its tokens."""
    config = members[0].model.config
    words = sorted(set(range(config.vocabulary_size)) - {0, config.begin_id, config.end_id})
    outputs = list(itertools.product(words, repeat=length))
    targets = np.array([[*output, config.end_id] for output in outputs], "int32")
    sources = np.array([members[0].source_ids(source)] * len(outputs), "int32")
    logits = [x.model.decoder.logits(x.model.encoder(sources), targets) for x in members]
    mean = np.mean(softmax(np.array(logits), axis=-1), axis=0)
    totals = np.log(np.take_along_axis(mean, targets[..., None], -1)).sum((1, 2))
    return dict(zip(outputs, totals, strict=True))


@pytest.mark.parametrize("engine", ["auto", "graph"])
def test_a_wide_beam_finds_the_best_outputs_of_the_mean_distribution(members, folders, engine):
    options = {"min_length": 2, "max_length": 2, "length_penalty": 0, "engine": engine}
    ensemble = zoo.load(folders[0], ensemble=folders[1:], **options)
    assert ensemble.engine.has_keras_model == (engine == "graph")
    found = ensemble.search(SOURCES, beam_size=64, n_best=3)
    for source, outputs in zip(SOURCES, found, strict=True):
        best = sorted(brute_force(members, source, 2).values(), reverse=True)[:3]
        assert [x.score for x in outputs] == pytest.approx(best, abs=1e-4)
    tokens = tuple(TOKENIZER.encode("b"))
    expected = brute_force(members, "a", len(tokens))[tokens]
    assert ensemble.score(["a"], ["b"]) == pytest.approx([expected], abs=1e-4)


def test_the_command_gives_the_same_outputs_with_a_draft_and_in_any_batch(folders, command):
    def scores(*flags):
        printed = command("translate", "--json", "--model", folders[0], *flags, *SOURCES)
        return [json.loads(line)["score"] for line in printed.splitlines()]

    together = scores("--ensemble", folders[1])
    assert together != pytest.approx(scores(), abs=1e-2)
    for flag in ("--draft=source", "--batch_size=1"):
        assert scores("--ensemble", folders[1], flag) == pytest.approx(together, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [("llama", {}), ("m2m100", {"source_language": "en", "target_language": "de"})],
)
def test_a_model_with_itself_is_that_model(name, options):
    folder = ROOT / "tests/families/checkpoints" / name
    alone, twice = (
        zoo.load(folder, ensemble=others, beam_size=2, **options).search(["A dog runs", "Two"])
        for others in (None, folder)
    )
    assert [x.text for (x,) in twice] == [x.text for (x,) in alone]
    assert [x.score for (x,) in twice] == pytest.approx([x.score for (x,) in alone], abs=1e-4)


def test_markup_is_placed_by_the_first_members_attention():
    text = "A <b>red</b> dog runs."
    alone = zoo.load("multi30k-en-de")(text)
    assert zoo.load("multi30k-en-de", ensemble="multi30k-en-de")(text) == alone


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"tokenizer": Tokenizer.learn(["x y z"], 12)}, "another vocabulary"),
        ({"prefix": "a"}, "takes the prefix 'a', but would get ''"),
        ({"task": "summarisation"}, "another task"),
        ({"language_pairs": [("de", "en")]}, "does not translate all that the first does"),
    ],
)
def test_a_member_that_does_another_job_is_refused(members, changes, reason):
    first = dataclasses.replace(members[0], language_pairs=[("en", "de")])
    with pytest.raises(ZooError, match=f"model 2 of the ensemble .*{reason}"):
        Translator(first, ensemble=[dataclasses.replace(members[1], **changes)])


@pytest.mark.parametrize(
    ("model", "other", "reason"),
    [
        ("multi30k-en-de", "multi30k-en-de-ctc", "model 2 of the ensemble is not autoregressive"),
        ("an4", "an4", "only to text models"),
        (None, "multi30k-en-de", "give --model too"),
    ],
)
def test_what_cannot_be_an_ensemble_is_refused(model, other, reason):
    with pytest.raises(ZooError, match=reason):
        zoo.load(model, ensemble=other)


def test_nothing_uses_the_first_member_alone(members, folders, command, tmp_path):
    ensemble = Translator(members[0], ensemble=members[1:])
    for use in (lambda: ensemble.model, lambda: ensemble.save(tmp_path / "out")):
        with pytest.raises(ZooError, match="an ensemble, which is several networks"):
            use()
    models = ["--model", folders[0], "--ensemble", folders[1]]
    for verb, *flags in (["export"], ["export", "--format=litert"], ["explain", "a"]):
        with pytest.raises(SystemExit, match=f"cannot {verb} an ensemble"):
            command(verb, *flags, *models, "--output", tmp_path / "out.html")
    assert not list(tmp_path.iterdir())


def test_a_teachers_cache_depends_on_every_member(members, folders, caplog):
    corpus = Corpus("toy", [Pair(1, "a b", "c")])
    for other, reused in ((None, 0), (folders[1], 0), (folders[0], 0), (folders[1], 1)):
        training.distil(zoo.load(folders[0], ensemble=other), corpus, members[0])
        assert caplog.messages[-1].startswith(f"{reused} lines came from the cache")
