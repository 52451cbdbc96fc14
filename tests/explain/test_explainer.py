import json
from xml.etree import ElementTree

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import zoo
from tests.support import lines, toy_model
from zoo import explain
from zoo.data import Tokenizer
from zoo.explain.attention import rollout
from zoo.inference import TextModel, Translator

SOURCE = "A black dog catches a frisbee."


@pytest.fixture(scope="module")
def explainer(translator):
    return explain.Explainer(translator)


@pytest.fixture(scope="module")
def found(explainer):
    return explainer(SOURCE)


def test_explains_the_models_own_output_in_words(found, translator):
    words = found.map()
    assert (words.source, words.target[:-1]) == (
        [*SOURCE.split(), "</s>"],
        translator(SOURCE).split(),
    )
    assert words.source[words.weights[words.target.index("Hund")].argmax()] == "dog"
    for kind in ("cross", "encoder", "decoder"):
        for method in ("mean", "rollout"):
            assert_allclose(found.map(method, kind=kind).weights.sum(axis=1), 1, rtol=1e-5)
    assert not np.triu(found.attention["decoder"], 1).any()
    assert_allclose(found.map("sum").weights, 16 * words.weights, rtol=1e-5)
    assert_allclose(found.map(layer=2, head=1, words=False).weights, found.attention["cross"][2, 1])


def test_occlusion_and_integrated_gradients_account_for_changes_in_score(explainer, translator):
    source, target = "A dog runs.", "Ein Hund rennt."
    found, ids = explainer(source, target), np.array([[*translator.tokenizer.encode(source), 2]])

    def score(*hidden):
        changed = ids.copy()
        changed[0, list(hidden)] = translator.tokenizer.unknown_id
        memory = translator.model.encoder(changed)
        return float(translator.model.decoder.score(memory, found.case.target[None], 0)[0])

    occlusion = found.map("occlusion", words=False).weights.sum(axis=0)
    assert_allclose(occlusion[:2], [score() - score(0), score() - score(1)], atol=1e-3)
    total = found.map("integrated_gradients").weights.sum()
    assert total == pytest.approx(score() - score(*range(ids.size - 1)), rel=0.02)


def test_gradient_x_input_is_the_slope_of_scaling_a_token(found):
    case, scale = found.case, np.zeros((len(found.case.states), 1))
    scale[2] = 0.01
    up, down = found.passes.log_probs(case, lambda i: case.states * (1 + scale * (-1) ** i), 2)
    slopes = found.map("gradient_x_input", words=False).weights[:, 2]
    assert_allclose(slopes, (up - down) / 0.02, atol=0.02)


def test_rollout_follows_a_chain():
    to_previous = np.eye(3)[[0, 0, 1]]
    flow = rollout({"encoder": np.stack([to_previous[None]] * 2)}, "encoder")
    assert_allclose(flow[2], [0.25, 0.5, 0.25])


def test_every_method_beats_chance(found):
    scores = explain.faithfulness([found], ["mean", "gradient_norm", "occlusion"])
    assert list(scores)[-1] == "random"
    assert scores["occlusion"].sufficiency < scores["random"].sufficiency


def test_a_users_own_model_gives_padding_nothing():
    ids = keras.Input((None,), dtype="int32")
    states = zoo.layers.EncoderBlock(2, 8)(zoo.layers.TokenEmbedding(9, 4, mask_zero=True)(ids))
    maps = explain.attention_maps(keras.Model(ids, states), np.array([[3, 4, 0], [5, 6, 7]]))
    (weights,) = maps["encoder"]
    assert_allclose(weights.sum(axis=-1), 1, rtol=1e-5)
    assert (weights[0, ..., 2].any(), weights[1, ..., 2].all()) == (False, True)


def test_a_ctc_model_has_a_row_for_each_token():
    model = TextModel(
        toy_model(decoder="ctc", num_decoder_layers=1), Tokenizer.learn(["a b c"], 12)
    )
    found = explain.Explainer(Translator(model))("a b c", "b b")
    assert found.map().weights.shape == (2, 4)
    assert_allclose(found.map(kind="decoder").weights.sum(axis=1), 1, rtol=1e-5)


def test_the_error_rate_is_och_and_neys():
    rate = explain.alignment_error_rate(["0-0 1-1 2-2"], ["1-1 2p2 3-1"], gold_from=1)
    assert rate == pytest.approx(100 * (1 - (1 + 2) / (3 + 2)))


@pytest.mark.slow
def test_t5_aligns_hansards_with_a_reading_chosen_without_gold(command, tmp_path):
    for name in ("src-tgt", "gold"):
        (tmp_path / name).write_text(
            "\n".join(lines(f"data/alignment/enfr.{name}")[100::6]), "utf-8"
        )
    model = ["--model", "google-t5/t5-small", "--prefix", "translate English to French:"]
    files = ["explain", "--align", "--input", tmp_path / "src-tgt", "--gold", tmp_path / "gold"]
    (line,) = [x for x in command(*files, *model, "--gold_from", 1).splitlines() if "default" in x]
    assert line.startswith("layer 1, a step later")
    assert float(line.split()[-3]) <= 16
    with pytest.raises(SystemExit, match=r"gold:1: .* see --gold_from"):
        command(*files, *model)


def test_text_stays_text_in_pictures_and_json(explainer, tmp_path):
    words = ["<script>", "$x^$", '"&amp;', "犬"]
    found = explainer(" ".join(words), "$a$ \x01")
    for name in ("a.svg", "a.PNG", "a.json"):
        found.save(tmp_path / name)
    assert {*words, "$a$"} <= set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    record = json.loads((tmp_path / "a.json").read_bytes())
    assert (record["source"][:-1], np.shape(record["weights"])) == (words, (3, 5))


def test_mistakes_name_the_limit(explainer, found, tmp_path):
    for action, message in (
        (lambda: explainer("dog " * 64), "over the model's 63"),
        (lambda: explainer(" "), "source is empty"),
        (lambda: found.map(layer=4), "from 0 to 3"),
        (lambda: found.map("occlusion", head=0), "takes no layer or head"),
        (lambda: found.save(tmp_path / "a.pdf"), "must end in"),
        (lambda: explainer("a" + " \u200b" * 150, "b").to_html(), "takes 150 words"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            action()
