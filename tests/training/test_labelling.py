import itertools
import json

import keras
import keras_hub
import numpy as np
import pytest

import zoo
from tests.export.serving import assert_ok_rows_agree, serve, strings, varied_texts
from tests.export.stand_in import StandIn, listening
from tests.support import python
from zoo import training
from zoo.data import Batches
from zoo.data.labelled import Label, Labelled
from zoo.data.tokenizers.words import WordPieces
from zoo.explain import Explainer
from zoo.export import export_saved_model
from zoo.inference import Predictor
from zoo.models import Classifier, LabellerConfig, Tagger
from zoo.training.labelling import encode_labelled

TAGS = ["DET", "NOUN", "PRON", "VERB"]
SENTENCES = [
    Labelled("", [who, verb, "a", noun], [Label(x, 0) for x in ("PRON", "VERB", "DET", "NOUN")])
    for who, verb, noun in itertools.product(("I", "We"), ("saw", "had"), ("saw", "dog"))
]
# What an export must split and look up just as Python does.
AWKWARD = [
    "I saw a saw",
    " We\u00a0had\ta DOG's café! ",
    "İ ΟΔΟΣ 12ab 犬が走る",
    "\u200b عربى 😀",
    "saw… Cafe\u0301 dog\ue000 sß",
]


def tagger(**fields):
    keras.utils.set_random_seed(0)
    sizes = {"hidden_dim": 16, "intermediate_dim": 16, "num_layers": 1, "max_length": 24}
    config = LabellerConfig(**({"num_labels": 4, "vocabulary_size": 99} | sizes | fields))
    return training.new_label_model(Tagger, SENTENCES, TAGS, config)


def fitted(label_model):
    batch = Batches(encode_labelled(label_model, SENTENCES), 64, 0)[0]
    label_model.model.compile(keras.optimizers.Adam(0.02), jit_compile=False)
    for _ in range(60):
        label_model.model.train_on_batch(batch)
    return Predictor(label_model)


@pytest.fixture(scope="module")
def trained():
    return fitted(tagger())


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    """A tiny KerasHub preset, in a folder."""
    folder = str(tmp_path_factory.mktemp("preset"))
    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "i",
        "we",
        "s",
        "##aw",
        "had",
        "a",
        "dog",
        "cafe",
    ]
    keras_hub.models.BertTokenizer(pieces, lowercase=True).save_to_preset(folder)
    keras_hub.models.BertBackbone(len(pieces), 1, 2, 16, 16, max_sequence_length=32).save_to_preset(
        folder
    )
    return folder


def test_only_context_tells_a_saw_from_a_saw(trained):
    assert trained("I saw a saw") == [("I", "PRON"), ("saw", "VERB"), ("a", "DET"), ("saw", "NOUN")]
    (blind,) = Predictor(tagger(context="none")).stream("I saw a saw")
    assert np.allclose(blind.probabilities[1], blind.probabilities[3])


def test_a_window_sees_no_further_than_its_edge():
    predictor = Predictor(tagger(context="window", window=3, input="one_hot"))
    first, second = predictor.stream(["I saw a saw", "I saw a dog"])
    changed = ~np.isclose(first.probabilities, second.probabilities, atol=1e-6).all(axis=1)
    assert changed.tolist() == [False, False, True, True]


def test_a_result_owes_nothing_to_batch_mates_and_long_text_is_whole(trained, tmp_path, command):
    trained.save(tmp_path)
    texts = ["We had a dog", "", "I saw a saw " * 30]
    together = list(zoo.load(tmp_path).stream(texts))
    assert [len(x.labels) for x in together] == [4, 0, 120]
    assert np.allclose(
        together[0].probabilities, next(trained.stream(texts[0])).probabilities, atol=1e-5
    )
    assert command("predict", "--model", tmp_path, "a dog", "") == "a/DET dog/NOUN\n\n"


def test_scores_count_each_word(trained):
    wrong = Labelled(
        "", ["I", "had", "a", "dog"], [Label(x, 0) for x in ("PRON", "VERB", "DET", "VERB")]
    )
    scores = training.evaluate_labels(trained, [wrong])
    assert (scores["accuracy"], scores["confusion"]["VERB"]["NOUN"]) == (75, 1)
    assert scores["macro_f1"] == pytest.approx((100 + 0 + 100 + 200 / 3) / 4)


def test_explanations_find_the_window(trained, tmp_path):
    explanation = Explainer(Predictor(tagger(context="window")))("I saw a saw")
    distance = np.abs(np.subtract.outer(range(4), range(4)))
    assert np.array_equal(np.abs(explanation.map().weights) > 1e-6, distance <= 1)
    explanation.save(tmp_path / "page.html")
    with pytest.raises(zoo.ZooError, match="no attention"):
        explanation.map("mean")
    rolled = Explainer(trained)("I saw a saw").map("rollout")
    assert rolled.target == ["I/PRON", "saw/VERB", "a/DET", "saw/NOUN"]
    assert np.allclose(rolled.weights.sum(axis=1), 1, atol=1e-5)


def test_a_backbone_gives_keras_hubs_states_and_reloads(preset, tmp_path):
    label_model = training.pretrained_label_model(Classifier, preset, ["no", "yes"])
    (source,) = label_model.tokenizer.windows(["I", "saw", "Café"], 32)
    assert source.T.tolist() == [[2, 5, 7, 8, 12, 3], [0, 1, 1, 0, 1, 0]]
    ids = source[None, :, 0]
    inputs = {"token_ids": ids, "segment_ids": ids * 0, "padding_mask": ids * 0 + 1}
    theirs = keras_hub.models.Backbone.from_preset(preset)(inputs)["sequence_output"]
    assert np.allclose(label_model.model.encoder(source[None]).states, theirs, atol=1e-5)

    label_model.save(tmp_path)
    loaded = zoo.load(tmp_path)
    assert np.allclose(loaded.model(source[None]), label_model.model(source[None]))
    assert Explainer(loaded)("I saw", "yes").map().source == ["[CLS]", "I", "saw", "[SEP]"]


def test_words_are_split_as_berts_own_tokenizer_does():
    vocabulary = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "straße",
        "strasse",
        "m",
        "##²",
        "m2",
        "…",
        ".",
    ]
    tokenizer = WordPieces(json.dumps({"lowercase": True, "vocabulary": vocabulary}).encode())
    found = [[piece.text for piece in tokenizer.split(word)] for word in ("Straße…", "m²")]
    assert found == [["straße", "…"], ["m", "##²"]]


@pytest.mark.parametrize(
    ("kind", "encoder", "xla"),
    [
        (Tagger, "backbone", False),
        (Classifier, "ours", False),
        pytest.param(Tagger, "ours", True, marks=pytest.mark.slow),
    ],
)
def test_an_export_gives_the_python_models_labels(kind, encoder, xla, preset, tmp_path):
    if encoder == "backbone":
        label_model = training.pretrained_label_model(kind, preset, TAGS)
    else:
        examples = [Labelled("", text.split(), []) for text in AWKWARD]
        label_model = training.new_label_model(
            kind,
            examples,
            TAGS,
            LabellerConfig(num_labels=4, vocabulary_size=999, max_length=24, num_layers=1),
        )
    predictor = Predictor(label_model)
    export = export_saved_model(predictor, tmp_path / "proj [v2]/model", xla=xla)
    request = {"text": strings(*AWKWARD, " ", "a " * 99, b"\xff")}
    texts = varied_texts(300, most_words=3)
    requests = [("serving_default", x) for x in (request, {"text": strings(*texts)})]
    stand_in = StandIn(export)
    reply, varied = serve(stand_in, *requests, xla=xla)
    with listening(stand_in) as replica:
        assert zoo.load(f"grpc://{replica}/model")([*AWKWARD, "a " * 99]) == predictor(
            [*AWKWARD, "a " * 99]
        )
    assert_ok_rows_agree(varied, [" ".join(x.labels) for x in predictor.stream(texts)])
    expected = list(predictor.stream(AWKWARD))
    assert reply["text"] == [" ".join(x.labels) for x in expected] + [""] * 3
    scores = [np.log(x.probabilities.max(axis=1)).mean() for x in expected]
    assert reply["score"][:5] == pytest.approx(scores, abs=1e-4)
    assert [x[:8] for x in reply["status"][4:]] == ["ok", "empty", "too long", "not UTF-"]


@pytest.mark.parametrize(
    ("recipe", "flags", "score"),
    [
        ("classification", [], "accuracy"),
        pytest.param("tagging", [], "accuracy", marks=pytest.mark.slow),
        pytest.param("text_to_text", ["--task", "multi_label"], "micro_f1", marks=pytest.mark.slow),
    ],
)
def test_the_recipe_learns(recipe, flags, score, tmp_path, command):
    rows = [
        f"{x} {y}\t{mood}" for x in ("so", "very") for y, mood in (("good", "up"), ("bad", "down"))
    ]
    (tmp_path / "a.tsv").write_text("\n".join(rows * 4))
    files = [
        "--train",
        tmp_path / "a.tsv",
        "--valid",
        tmp_path / "a.tsv",
        "--output_dir",
        tmp_path / "m",
    ]
    options = ["--steps", 60, "--checkpoint_every", 60]
    result = python(f"recipes/{recipe}.py", *files, *flags, *options, KERAS_BACKEND="jax")
    assert result.returncode == 0, result.stderr
    found = command("evaluate", "--model", tmp_path / "m", "--data", tmp_path / "a.tsv", "--json")
    assert json.loads(found)[score] == 100
