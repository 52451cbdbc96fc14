import json
from xml.etree import ElementTree

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import zoo
from tests.support import lines, toy_model
from zoo import explain
from zoo.cli import explain as explain_command
from zoo.data import Tokenizer
from zoo.decoding.options import DecodingOptions
from zoo.explain.attention import rollout
from zoo.explain.mask_predict import replay
from zoo.inference import Detection, TextModel, Translator

SOURCE = "A black dog catches a frisbee."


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


def test_each_sentence_has_the_map_that_it_has_alone(explainer, found, translator):
    text = f"A <b>man</b> rides. {SOURCE}"
    both, first = explainer(text), explainer("A man rides.")
    assert (both.output, both.is_rewritten, found.notes) == (translator(text), True, [])
    for method in ("max", "rollout", "occlusion"):
        maps = first.map(method), found.map(method)
        source, target, weights = both.map(method)
        assert (source, target) == (
            maps[0].source + maps[1].source,
            maps[0].target + maps[1].target,
        )
        rows, columns = maps[0].weights.shape
        assert_allclose(weights[:rows, :columns], maps[0].weights, atol=1e-5)
        assert_allclose(weights[rows:, columns:], maps[1].weights, atol=1e-5)
        assert not weights[:rows, columns:].any()
    assert both.attention["cross"].shape[2:] == both.map(words=False).weights.shape


def test_a_placeholder_is_shown_as_the_model_read_it(explainer, translator):
    text = "A dog runs to {name}."
    found = explainer(text)
    assert (found.output, found.is_rewritten) == (translator(text), True)
    assert "{name}" in found.output
    assert "{name}." not in found.map().source


def test_links_count_the_words_of_the_line(explainer):
    assert explain.align(explainer("A dog runs."), explain.Reading(3)).split()[1] == "1-1"


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        (["clip.WAV"], "loads openai/whisper-base"),
        (["a photo.jpg"], "loads facebook/detr-resnet-50"),
        (["a foto.jpg"], "no such file"),
        (["clips/talk.mp3"], "no such file"),
        (["photo.jgp"], "no such file"),
        (["notes"], "give --model"),
        (["A dog runs."], "loads None"),
        (["--to", "fr", "Open photo.jpg"], "loads None"),
    ],
)
def test_a_path_is_never_translated(arguments, outcome, command, tmp_path, monkeypatch):
    def name_the_model(arguments, **_):
        raise zoo.ZooError(f"loads {arguments.model}")

    monkeypatch.setattr(explain_command, "load_model", name_the_model)
    monkeypatch.chdir(tmp_path)
    for name in ("clip.WAV", "a photo.jpg", "notes"):
        (tmp_path / name).touch()
    with pytest.raises(SystemExit, match=outcome):
        command("explain", "--output", "a.html", *arguments)


def test_the_command_keeps_a_recording_from_a_translator_and_aligns_whole_lines(
    command, translator, explainer, tmp_path, monkeypatch
):
    monkeypatch.setattr(explain_command, "load_model", lambda *_, **__: translator)
    monkeypatch.setattr(explain, "Explainer", lambda *_, **__: explainer)
    model = ["--model", "multi30k-en-de"]
    (tmp_path / "a.wav").touch()
    with pytest.raises(SystemExit, match="reads text"):
        command("explain", *model, "--output", tmp_path / "a.html", tmp_path / "a.wav")
    text = "A dog runs. A man sits."
    links = command("explain", *model, "--align", text).split()
    assert [int(link.split("-")[1]) for link in links] == list(range(len(translator(text).split())))


@pytest.mark.parametrize("shade", ["black", "white", "orange"])
def test_a_detectors_attention_shows_on_any_object(shade, tmp_path):
    attention = np.zeros((1, 1, 1, 4, 4))
    attention[..., 2, 2] = 1
    picture, objects = Image.new("RGB", (80, 80), shade), [Detection("cat", 0.9, (0, 0, 79, 79))]
    explain.PictureExplanation(picture, (80, 80), objects, attention).save(tmp_path / "a.png")
    pixels = np.asarray(Image.open(tmp_path / "a.png"), int)
    assert np.ptp(pixels[50, 50]) > 150  # a strong colour where it attends
    assert np.ptp(pixels[70, 10]) == 0  # and grey elsewhere


def test_occlusion_and_integrated_gradients_account_for_changes_in_score(explainer, translator):
    source, target = "A dog runs.", "Ein Hund rennt."
    found, ids = explainer(source, target), np.array([[*translator.tokenizer.encode(source), 2]])

    def score(*hidden):
        changed = ids.copy()
        changed[0, list(hidden)] = translator.tokenizer.unknown_id
        memory = translator.model.encoder(changed)
        return float(translator.model.decoder.score(memory, found.parts[0].case.target[None], 0)[0])

    occlusion = found.map("occlusion", words=False).weights.sum(axis=0)
    assert_allclose(occlusion[:2], [score() - score(0), score() - score(1)], atol=1e-3)
    total = found.map("integrated_gradients").weights.sum()
    assert total == pytest.approx(score() - score(*range(ids.size - 1)), rel=0.02)


def test_gradient_x_input_is_the_slope_of_scaling_a_token(found):
    case, passes = found.parts[0].case, found.parts[0].passes
    scale = np.zeros((len(case.states), 1))
    scale[2] = 0.01
    up, down = passes.log_probs(case, lambda i: case.states * (1 + scale * (-1) ** i), 2)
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


def test_the_passes_are_those_of_whichever_candidate_a_reranker_chose():
    model = toy_model(decoder="parallel", num_decoder_layers=1)
    tokenizer, source = Tokenizer.learn(["a b c"], 12), np.array([[5, 6, 7, 8, 9, 2]], "int32")
    options = DecodingOptions(iterations=2, length_beam=3)
    candidates = model.decoder.generate(model.encoder(source), options.override(n_best=3))
    tokens, lengths = np.asarray(candidates.tokens[0]), np.asarray(candidates.lengths[0])
    best, *others = (row[:length].tolist() for row, length in zip(tokens, lengths, strict=True))
    output = next(other for other in others if other != best)
    passes = replay(model, tokenizer, source, options, output)
    assert np.delete(passes.last, passes.merged).tolist() == output
    assert all(passes.last[slot] == passes.last[slot - 1] for slot in passes.merged)
    assert replay(model, tokenizer, source, options, [5, 6] * 9) is None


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
    texts = list(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert {*words, "$a$"} <= set(texts)
    assert any("This output was given" in text for text in texts)
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    record = json.loads((tmp_path / "a.json").read_bytes())
    assert (record["source"][:-1], np.shape(record["weights"])) == (words, (3, 5))
    assert "This output was given" in record["notes"][0]


def test_mistakes_name_the_limit(explainer, found, tmp_path):
    for action, message in (
        (lambda: explainer("dog " * 64, "Hund"), "give 1 to 63"),
        (lambda: explainer("<br>"), "no words that the model reads"),
        (lambda: explain.align(explainer("A dog runs. A man sits.")), "give the target too"),
        (lambda: explainer(" "), "source is empty"),
        (lambda: found.map(layer=4), "from 0 to 3"),
        (lambda: found.map("occlusion", head=0), "takes no layer or head"),
        (lambda: found.save(tmp_path / "a.pdf"), "must end in"),
        (lambda: explainer("a" + " \u200b" * 150, "b").to_html(), "takes 150 words"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            action()
