"""LiteRT's graphs against Keras's layers, with the same random weights, for every option."""

import collections
import dataclasses
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support import FAMILIES, toy_ids, toy_model
from zoo._core.ops import on_numpy
from zoo.config import Design, ModelConfig
from zoo.decoding.methods import generate
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.decoding.verify import follow
from zoo.inference.litert import c_api, look_ahead
from zoo.inference.litert.model import LiteModel
from zoo.inference.litert.network import write_network
from zoo.inference.litert.session import LiteSession
from zoo.layers import ConvolutionalEncoderBlock
from zoo.models.weights import assign_weights, named_weights

AUDIO = {"source": "audio", "max_seconds": 1, "num_mels": 20}
WAVEFORM = AUDIO | {
    "convolutions": [(8, 10, 5), (8, 3, 4), (6, 4, 4)],
    "positions": "convolution",
    "position_kernel": 6,
    "position_groups": 4,
    "decoder": "none",
    "num_decoder_layers": 0,
}
LANGUAGE_MODEL = {"decoder": "language_model", "num_encoder_layers": 0}
CONFORMER = {"blocks": {"encoder_block": ConvolutionalEncoderBlock}}
DESIGNS = {name: x for name, x in FAMILIES.items() if name != "additive"} | {
    "own tables": {"source_vocabulary_size": 14, "scale_output": True, "activation": "silu"},
    "other waves": {"sinusoids": "halves_inclusive", "first_position": 2},
    "parallel": {"decoder": "parallel"},
    "parallel audio": AUDIO | {"decoder": "parallel", "positions": "relative"},
    "classified length": {"decoder": "parallel", "length_predictor": "classifier"},
    "ctc": {"decoder": "ctc", "positions": "relative", "upsample": 3},
    "language model": LANGUAGE_MODEL | {"positions": "learned", "pad_id": -1},
    "grouped": LANGUAGE_MODEL
    | {"positions": "rotary", "rotary_wavelength": 50.0, "num_heads": 4, "num_key_value_heads": 2},
    "text conformer": CONFORMER,
    "conformer": AUDIO | CONFORMER | {"positions": "relative", "ctc_head": True},
    "padded audio": AUDIO
    | {
        "pad_audio": True,
        "audio_norm": "fixed",
        "first_stride": 1,
        "positions": "learned",
        "num_heads": 4,
    },
    "waveform": WAVEFORM | {"norm_first": False, "embedding_norm": True, "output_bias": True},
    "normed waveform": WAVEFORM
    | {"convolution_norm": "layer", "convolution_bias": True, "audio_norm": "fixed"},
}
# These change only sizes, training, or the search.
OTHERS = {
    *("vocabulary_size", "max_length", "end_id", "length_range", "spec_augment"),
    *("hidden_dim", "intermediate_dim", "norm_epsilon", "dropout"),
    *("attention_dropout", "num_features", "relative_buckets", "relative_max_distance"),
}


def twins(path, int8=False, edit=None, **fields):
    model, random = toy_model(**fields), np.random.default_rng(0)
    # Biases start at zero and norms at one, which would hide their loss.
    arrays = {
        name: x.numpy() + random.normal(0, 0.1, x.shape) for name, x in named_weights(model).items()
    }
    if edit:
        edit(arrays)
    assign_weights(model, arrays)
    design = Design(**model.architecture() | {"config": model.config})
    unread = set(arrays)

    def read(name, shape):
        unread.discard(name)
        return arrays[name].astype("float32")

    write_network(path / "a", design, read, int8)
    assert not unread
    return model, LiteModel(LiteSession(path / "a"), design)


@pytest.fixture
def graph_calls(monkeypatch):
    """Counts the calls of each graph."""
    calls, run = collections.Counter(), c_api.CompiledModel.run

    def counted(self, graph, *arguments):
        calls[graph] += 1
        run(self, graph, *arguments)

    monkeypatch.setattr(c_api.CompiledModel, "run", counted)
    return calls


def source_for(config):
    if config.source == "text":
        return toy_ids(5, 9)
    lengths = np.array([16_000, 9_000, 3_333, 12_001, 700], "int32")
    noise = np.random.default_rng(0).normal(0, 0.1, (5, 16_000)).astype("float32")
    return noise * (np.arange(16_000) < lengths[:, None]), lengths


def outputs(found):
    tokens, lengths = (np.reshape(x, (np.size(found.lengths), -1)) for x in found[:2])
    return [row[:length].tolist() for row, (length,) in zip(tokens, lengths, strict=True)]


def test_every_option_of_a_config_is_tried():
    tried = {name for fields in DESIGNS.values() for name in fields}
    assert {field.name for field in dataclasses.fields(ModelConfig)} - tried == OTHERS


@pytest.mark.parametrize("name", DESIGNS)
def test_states_scores_and_attention_are_those_of_keras(name, tmp_path):
    def results(model):
        memory, decoder = model.encoder(source_for(model.config)), model.decoder
        states = np.asarray(memory.states)[np.asarray(memory.mask)]
        found = [states, decoder.score(memory, target, 1.0)]
        if model.config.ctc_head:
            found.append(model.ctc_head(states[None]))
        if model.config.num_decoder_layers and not model.config.is_language_model:
            found += decoder.cross_attention(lambda: decoder.logits(memory, target))
        return found

    (model, lite), target = twins(tmp_path, **DESIGNS[name]), toy_ids(5, 4, seed=1)
    with on_numpy():
        found = results(lite)
    for ours, theirs in zip(found, results(model), strict=True):
        assert_allclose(ours, np.asarray(theirs)[..., : ours.shape[-1]], atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "drafts"),
    [
        ("flan_t5", {"min_length": 18, "max_length": 20, "no_repeat_ngram": 3}, False),
        ("flan_t5", {"min_length": 18, "max_length": 20, "no_repeat_ngram": 3}, True),
        ("whisper", {"beam_size": 3, "n_best": 2, "max_length_ratio": 0.5}, False),
        ("bart", {"top_p": 0.9, "n_best": 2, "max_length": 8}, False),
        ("conformer", {"beam_size": 2, "ctc_weight": 0.5, "max_length": 5}, False),
        ("parallel", {"iterations": 3, "length_beam": 2}, False),
        ("ctc", {}, False),
    ],
)
def test_a_search_on_numpy_finds_what_it_finds_on_keras(name, options, drafts, tmp_path):
    (model, lite), options = twins(tmp_path, **DESIGNS[name]), DecodingOptions(**options)
    source = source_for(model.config)
    request = DecodeRequest(noise=np.random.default_rng(0).random((5, 2, 32), "float32"))
    wanted = generate(model, model.encoder(source), options, request)
    with on_numpy():
        if drafts:  # Each row's draft goes wrong elsewhere, so the rows advance unevenly.
            draft = np.array(wanted.tokens[:, 0])
            draft[np.arange(5), np.arange(5) * 3] = 0
            request = request.plus(drafter=follow(draft))
        found = generate(lite, lite.encoder(source), options, request)
    assert outputs(found) == outputs(wanted)
    assert_allclose(found.scores, wanted.scores, atol=1e-4)
    assert len(set(map(tuple, outputs(found)))) > 1


def test_int8_takes_less_room_and_stays_close(tmp_path):
    sizes, found = [], []
    for int8 in (False, True):
        (folder := tmp_path / str(int8)).mkdir()
        _, lite = twins(folder, int8, hidden_dim=128, intermediate_dim=512, vocabulary_size=2000)
        sizes.append((folder / "a").stat().st_size)
        with on_numpy():
            found.append(lite.decoder.logits(lite.encoder(toy_ids(3, 9)), toy_ids(3, 5)))
    assert sizes[1] < 0.35 * sizes[0]
    assert 0 < np.std(found[1] - found[0]) < 0.1 * np.std(found[0])


def test_in_int8_a_few_huge_channels_do_not_drown_the_others(tmp_path):
    def add_outliers(arrays):  # as in GPT-2, whose largest channel is 800 times the median
        arrays["decoder.final_norm.gamma"][[3, 40]] = 15

    fields = DESIGNS["language model"] | {"hidden_dim": 64, "vocabulary_size": 2000}
    model, lite = twins(tmp_path, True, add_outliers, **fields | {"norm_first": True})
    states = np.random.default_rng(0).normal(size=(1, 9, 64)).astype("float32")
    others = np.std(model.embedding(states, reverse=True))
    states[..., [3, 40]] = 200
    errors = lite.embedding(states, reverse=True) - np.asarray(
        model.embedding(states, reverse=True)
    )
    assert 0 < np.std(errors) < 0.02 * others


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other kernels add in another order")
@pytest.mark.parametrize(("name", "beams"), [("flan_t5", 1), ("bart", 3), ("padded audio", 1)])
def test_in_int8_a_pass_over_many_tokens_gives_the_very_logits_of_steps(name, beams, tmp_path):
    sizes = {"hidden_dim": 128, "head_dim": 64, "num_heads": 2, "max_length": 64}
    _, lite = twins(tmp_path, int8=True, **DESIGNS[name] | sizes)
    tokens, found = np.random.default_rng(0).integers(3, 12, (5 * beams, 56)), []
    with on_numpy():
        memory = lite.encoder(toy_ids(5, 30) if name != "padded audio" else source_for(lite.config))
        for width in (1, 7):
            step, cache = lite.decoder.start(memory, beams, 0)
            logits = [step(tokens[:, i : i + width], cache, i)[0] for i in range(0, 56, width)]
            found.append(np.concatenate(logits, axis=1))
    assert np.array_equal(*found)


def test_a_large_batch_is_encoded_in_groups_with_the_states_of_keras(tmp_path, graph_calls):
    model, lite = twins(tmp_path, **DESIGNS["flan_t5"])
    source = toy_ids(40, 30)
    source = source[np.argsort(np.sum(source == 0, axis=1))]  # the longest first, as in a batch
    source[7, 1] = 0  # A padding token within a row does not end it.
    with on_numpy():
        memory = lite.encoder(source)
    wanted = np.asarray(model.encoder(source).states)
    assert_allclose(memory.states[memory.mask], wanted[memory.mask], atol=2e-4)
    assert graph_calls["encode"] > 1


@pytest.mark.parametrize("name", ["flan_t5", "bart"])
def test_looking_ahead_gives_the_very_results_with_fewer_passes_over_the_table(
    name, tmp_path, monkeypatch, graph_calls
):
    source, options = toy_ids(3, 9), DecodingOptions(max_length=30)
    prompt, prefix = np.array([[1, 7, 9]] * 3), np.array([[5, 6, 7], [8, -1, -1], [-1, -1, -1]])
    searches = [
        (source[:1], options, DecodeRequest()),
        (source[1:2], options.override(no_repeat_ngram=2), DecodeRequest(prompt[:1], prefix[:1])),
        (source, options.override(max_length=20), DecodeRequest(max_length=np.array([3, 8, 20]))),
    ]
    found, passes = [], []
    for pays in (False, True):
        monkeypatch.setattr(look_ahead, "pays", lambda config, pays=pays: pays)
        (folder := tmp_path / str(pays)).mkdir()
        _, lite = twins(folder, **DESIGNS[name] | {"vocabulary_size": 500, "hidden_dim": 32})
        for ids, *search in searches:
            graph_calls.clear()
            with on_numpy():
                found.append([x.tolist() for x in generate(lite, lite.encoder(ids), *search)])
            passes.append(graph_calls["logits"])
    assert found[:3] == found[3:]
    assert passes[0] == 31
    assert passes[3] <= 4
    assert passes[5] < passes[2]
