import copy
import functools
import json
import pickle
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.export import serving
from tests.export.serving import assert_same, export_with, serve, strings
from tests.export.stand_in import StandIn, doomed_replica, listening
from tests.support import FAMILIES, ROOT, lines, python, toy_model
from zoo.data import Tokenizer
from zoo.export import export_saved_model
from zoo.export.check import run_replay
from zoo.export.signatures import Service
from zoo.inference import TextModel, Translator
from zoo.inference.served import wire

SENTENCES = [
    "A dog runs.",
    "Two  women\tin a café\u2028drink ﬁne wine.",
    "A man in an orange hat is staring at something while three children play football.",
]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved_models") / "multi30k"
    flags = ["--model", "multi30k-en-de", "--output", folder]
    result = python("-m", "zoo", "export", *flags, KERAS_BACKEND="jax")
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


@pytest.fixture(scope="module")
def stand_in(export):
    return StandIn(export)


@pytest.fixture(scope="module")
def address(stand_in):
    with serving.address_of(stand_in) as address:
        yield address


@pytest.fixture(scope="module")
def replica(stand_in):
    """The stand-in's `HOST:PORT`, for tests that must control the server."""
    with listening(stand_in) as replica:
        yield replica


@pytest.fixture(scope="module")
def local():
    """The same model on LiteRT. Other tests move the shared `translator` to Keras."""
    return zoo.load("multi30k-en-de")


def toy_translator(options=None, **fields):
    model = toy_model(num_decoder_layers=1, **fields)
    return Translator(TextModel(model, Tokenizer.learn(["a b c"], 12)), **(options or {}))


def assert_agrees(reply, translator, texts, **options):
    best = [found[0] for found in translator.search(texts, **options)]
    expected = {
        "text": [x.text for x in best],
        "score": [x.score for x in best],
        "status": ["ok" if x.complete else "output stops at the length limit" for x in best],
    }
    assert_same(reply, expected)


def test_the_bundled_model_serves_what_it_translates(stand_in, translator):
    good = {"text": strings(*SENTENCES)}
    default, greedy, beam, mixed, all_bad = serve(
        stand_in,
        *((name, good) for name in ("serving_default", "greedy", "beam")),
        ("greedy", {"text": strings("", "dog " * 64, b"caf\xe9", " " * 2**21, SENTENCES[0])}),
        ("greedy", {"text": strings(" ")}),
    )
    assert_agrees(default, translator, SENTENCES)
    assert_agrees(greedy, translator, SENTENCES, beam_size=1)
    assert beam == default != greedy
    too_long = "too long: over 63 tokens"
    assert mixed["text"] == ["", "", "", "", "Ein Hund rennt."]
    assert mixed["status"] == ["empty", too_long, "not UTF-8", too_long, "ok"]
    assert all_bad["status"] == ["empty"]


def test_a_paragraph_is_served_by_sentences_and_a_lost_character_is_named(stand_in, translator):
    paragraphs = [
        "A dog runs.  Mr. J. Smith sits! Two men talk.\n\nA cat sleeps",
        "A dog runs. " * 70 + "A cat sleeps.",
    ]
    faulty = ["A dog runs. 王 sits.", "A dog runs. A" + " dog" * 70, "A dog runs. " * 300]
    good, bad = serve(stand_in, *(("greedy", {"text": strings(*x)}) for x in (paragraphs, faulty)))
    assert_agrees(good, translator, paragraphs, beam_size=1)
    assert [text[:15] for text in bad["text"]] == ["Ein Hund rennt.", "", ""]
    assert bad["status"] == [
        "the model cannot read a character",
        "too long: over 63 tokens",
        "too long: over 256 sentences",
    ]


def test_a_row_is_ok_only_if_the_command_gives_the_same_text(stand_in, translator):
    captions = lines("data/multi30k/raw/val.en")
    paragraphs = [x.join(captions[i : i + 2]) for i in range(100, 150, 2) for x in (" ", "\n")]
    texts = [*captions[:100], *paragraphs, *serving.varied_texts(150)]
    known = {
        "Best regards\nAnna": "ok",
        "A dog runs to %s.": "markup is not protected",
        "A dog runs to www.dog.org.": "markup is not protected",
        "A [dog](a.md) runs.": "the model cannot read a character",
        "A man meets John. He sits.": "sentences may be split otherwise than by the command",
    }
    many, few = serve(stand_in, *(("greedy", {"text": strings(*x)}) for x in (texts, known)))
    serving.assert_ok_rows_agree(many, translator(texts, beam_size=1))
    assert few["status"] == list(known.values())
    assert few["text"][0].count("\n") == 1


def test_a_glossary_is_not_dropped_from_an_export_unsaid(tmp_path):
    with pytest.raises(zoo.ZooError, match="cannot hold a glossary"):
        export_saved_model(toy_translator({"glossary": {"a": "b"}}), tmp_path / "a")


def test_token_ids_in_and_out(stand_in, translator):
    source, target = map(translator.tokenizer.encode, ("A dog runs.", "Ein Hund rennt."))
    size = len(source)
    rows = {
        "ok": ([*source, -7], size),  # What follows a row's length is the server's padding.
        "ok, with an end token": ([*source, 2], size + 1),
        "empty": (source, 0),
        "length does not fit the row": (source, 71),
        "an id is padding or out of range": ([8000, *source], size),
        "too long: over 63 tokens": (source * 70, 64),
    }
    ids = np.array([np.resize(ids, 70) for ids, _ in rows.values()], "int32")
    length = np.array([length for _, length in rows.values()], "int32")
    (reply,) = serve(stand_in, ("token_ids", {"ids": ids, "length": length}))
    assert reply["status"] == [status.partition(",")[0] for status in rows]
    outputs = [row[:length] for row, length in zip(reply["ids"], reply["length"], strict=True)]
    assert outputs == [target, target, [], [], [], []]


def test_weights_are_stored_once_beside_the_card(export, translator):
    size = sum(path.stat().st_size for path in export.rglob("*") if path.name != "saved_model.pb")
    assert size < 1.15 * 4 * translator.model.count_params()
    assert (export / "README.md").read_text("utf-8").startswith(translator.stored.card)


def test_by_grpc_real_markdown_gets_the_same_translation(address, local):
    page = "\n".join(lines("data/commonmark/spec.txt")[:110]).encode()
    page += b"\n\nA **black dog** runs on [the beach](a.md), and *two men* play with `ball`.\n"
    here, there = (x.translate_file(page, format="markdown") for x in (local, zoo.load(address)))
    assert there == here
    assert b"und *zwei M\xc3\xa4nner* spielen mit `ball`" in there.content


@pytest.mark.parametrize(
    "options",
    [
        {"n_best": 3},
        {"beam_size": 1},
        {"target_prefix": "Der", "ban": ["Hund"]},
        {"raw": True, "max_length": 5},
    ],
)
def test_by_grpc_options_work_as_they_do_here(address, local, options):
    here, there = (x.search(SENTENCES, **options) for x in (local, zoo.load(address)))
    for ours, theirs in zip(here, there, strict=True):
        assert [x.text for x in theirs] == [x.text for x in ours]
        assert [x.score for x in theirs] == pytest.approx([x.score for x in ours], abs=1e-4)


def test_by_grpc_scores_are_the_same(address, local):
    pairs = SENTENCES, ["Ein Hund rennt.", "Zwei Frauen trinken Wein.", "Ja"]
    for penalty in (0.0, 1.0):
        here, there = (x.score(*pairs, length_penalty=penalty) for x in (local, zoo.load(address)))
        assert there == pytest.approx(here, abs=1e-3)


def test_by_grpc_the_command_needs_no_tensorflow(address):
    script = """
import sys
from zoo import cli
cli.main(sys.argv[1:])
assert not {"tensorflow", "keras"} & sys.modules.keys()
"""
    result = python("-c", script, "translate", "--model", address, "A dog runs.")
    assert (result.stdout, result.stderr) == ("Ein Hund rennt.\n", "")


def test_by_grpc_what_the_export_cannot_run_is_refused_by_name(address, tmp_path):
    loaded = zoo.load(address)
    for call, message in (
        (lambda: loaded("A dog.", beam_size=2), "cannot run beam_size=2, since"),
        (lambda: loaded.search("A dog.", n_best=5), "n_best=5"),
        (lambda: loaded("A dog.", temperature=0.5), "cannot run temperature=0.5, since"),
        (lambda: loaded("A dog.", iterations=2), "iterations does not apply"),
        (lambda: loaded("A dog.", draft_file=["Ein Hund."]), "cannot run a draft"),
        (lambda: loaded("A dog.", engine="xla"), "runs only on its server"),
        (lambda: loaded.save(tmp_path), "cannot save"),
        (lambda: zoo.load(address, min_length=9), "cannot run min_length=9"),
        (lambda: loaded("A dog.", length_penalty=0.5), "cannot run length_penalty=0.5"),
        (lambda: zoo.load(address, target_language="fr"), "knows only"),
        (lambda: zoo.load(address + "2"), "serves no model named multi30k2"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            call()


def test_by_grpc_requests_of_any_widths_share_a_batch(stand_in, replica, local):
    loaded = zoo.load(f"grpc://{replica}/multi30k")
    requests = [([text], prefix) for text in SENTENCES for prefix in ("", "Der kleine")]
    replies = stand_in.as_one_batch(*(functools.partial(loaded.search, *x) for x in requests))
    assert len(requests) in stand_in.merged
    expected = [local.search(*request)[0][0].text for request in requests]
    assert [reply[0][0].text for reply in replies] == expected


def test_by_grpc_a_pickle_or_a_deep_copy_gives_the_same_output(replica, local):
    loaded = zoo.load(f"grpc://{replica}/multi30k?timeout=77")
    assert loaded(SENTENCES) == local(SENTENCES)
    assert pickle.loads(pickle.dumps(copy.deepcopy(loaded)))(SENTENCES) == local(SENTENCES)


def test_a_bad_row_of_a_program_fails_no_other(stand_in, local):
    source = local.stored.source_ids("A dog runs.")
    sources = [source, [8000], [-2], [5] * 65, [], source]
    batch = {"source": sources, "prefix": [[-1]] * 6, "banned": [[-1]] * 6}
    batch["max_length"] = [0] * 6
    inputs = wire.packed({k: [np.array(x, "int32") for x in rows] for k, rows in batch.items()})
    inputs["prefix"][-1] = b"odd"
    reply = stand_in.session.run("pipeline_search", inputs)
    unknown, misfit = "has an id out of range", "does not fit its shape or the model"
    faults = [f"source {x}" for x in (unknown, unknown, misfit, misfit)]
    assert reply["status"] == ["ok", *faults, f"prefix {misfit}"]
    tokens, lengths = (wire.read_array(reply[x][0]) for x in ("tokens_bytes", "lengths_bytes"))
    assert local.tokenizer.decode(tokens[0, : lengths[0]].tolist()) == "Ein Hund rennt."


def test_killing_one_of_two_replicas_loses_no_request(replica, local):
    texts = lines("data/multi30k/raw/val.en")[:24]
    with doomed_replica(replica, answers=4) as (doomed, process):
        loaded = zoo.load(f"grpc://{doomed},{replica}/multi30k")
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(loaded, texts)) == local(texts)
        assert process.wait(10) == -signal.SIGKILL


def with_config(**changes):
    def alter(outputs):
        if "config" not in outputs:
            return outputs
        return outputs | {"config": [json.dumps(json.loads(outputs["config"][0]) | changes)]}

    return alter


def with_output(name, *rows):
    return lambda outputs: outputs | {name: list(rows)} if "tokens_bytes" in outputs else outputs


def serialised(values):
    return tf.io.serialize_tensor(values).numpy()


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (with_config(format_version=99), "upgrade seq2seq-zoo"),
        (with_config(kind="os"), "of the kind 'os'"),
        (with_config(tokenizer={"file": "../a.model"}), "sentencepiece.model is missing"),
        (with_config(signatures={"a": {"program": "Search", "options": {"b": 1}}}), "option 'b'"),
        (lambda outputs: outputs | {"config": ["["]}, "not valid JSON"),
        (lambda outputs: outputs | {"tokenizer_bytes": [b"a"]}, "is not a tokenizer"),
        (lambda outputs: {}, "it lacks 'config'"),
        (with_output("digest", "new"), "now has another tokenizer or other settings"),
        (with_output("status", "no\n\x1b"), r"refused an input: 'no\\n\\x1b'"),
        (with_output("scores_bytes", b"", b""), "2 strings for 1 rows"),
        (with_output("scores_bytes", b"\xff"), "not one of TF Serving's messages"),
        (with_output("scores_bytes", serialised(1.0)), "scores is missing, or has the wrong"),
        (with_output("tokens_bytes", serialised([[9000]])), "an id that the model lacks"),
    ],
)
def test_a_faulty_reply_gets_one_line(alter, message, stand_in, replica, monkeypatch):
    monkeypatch.setattr(stand_in, "alter", alter)
    with pytest.raises(zoo.ZooError, match=message) as raised:
        zoo.load(f"grpc://{replica}/multi30k")("A dog runs.")
    assert str(raised.value).isprintable()


def test_a_server_cannot_make_the_client_read_a_file(stand_in, replica, monkeypatch, tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\tKatze\n")
    options = {"glossary": str(tmp_path / "terms.tsv")}
    monkeypatch.setattr(stand_in, "alter", with_config(options=options))
    assert zoo.load(f"grpc://{replica}/multi30k")("A dog runs.") == "Ein Hund rennt."


def test_runs_under_an_older_tensorflow(export, translator):
    (reply,) = serve(export, ("beam", {"text": strings(*SENTENCES)}), python=serving.older_python())
    assert_agrees(reply, translator, SENTENCES)


@pytest.mark.skipif(not serving.SERVER, reason="needs tensorflow_model_server on the PATH")
def test_the_clients_in_the_docs(export, capsys):
    clients = re.findall(r"```py\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
    with serving.real_server(export) as (_, grpc_port, rest_port):
        for client in clients:
            exec(re.sub(r":850([01])", lambda x: f":{(grpc_port, rest_port)[int(x[1])]}", client))
    assert capsys.readouterr().out == "Ein Hund rennt.\n" * 2


@pytest.mark.slow
def test_a_parallel_model_serves_in_one_pass_and_refined(tmp_path):
    translator = zoo.load("multi30k-en-de-nat")
    export = export_with("one_pass refined", translator, tmp_path / "nat")
    good = {"text": strings(*SENTENCES)}
    one_pass, refined = serve(export, ("one_pass", good), ("refined", good))
    assert_agrees(one_pass, translator, SENTENCES)
    assert_agrees(refined, translator, SENTENCES, iterations=4, length_beam=5)


@pytest.mark.parametrize("role", ["draft", "rerank", "ctc"])
@pytest.mark.slow
def test_helpers_and_ctc_pass_the_check(tmp_path, role):
    left_to_right, parallel = (
        toy_translator(decoder=decoder).stored for decoder in ("autoregressive", "parallel")
    )
    translator = {
        "draft": Translator(left_to_right, draft=parallel),
        "rerank": Translator(parallel, rerank=left_to_right, length_beam=2, iterations=2),
        "ctc": toy_translator(decoder="ctc"),
    }[role]
    assert ("one_pass" in Service(translator, xla=False).signatures) == (role != "draft")
    export = export_with("serving_default", translator, tmp_path / role)
    assert export.is_dir()
    if role == "rerank":  # Many threads get the answers that one does.
        result = python("benchmarks/serving_load.py", export, "--requests", 100)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
def test_a_compiled_t5_shaped_model_serves_any_batch_with_its_options(tmp_path, caplog):
    options = {"prefix": "c:", "min_length": 3, "max_length": 9, "no_repeat_ngram": 2}
    # It has more rows than the tokenizer has pieces, as T5 does.
    translator = toy_translator(options, **FAMILIES["flan_t5"], vocabulary_size=16)
    export = export_with("serving_default", translator, tmp_path / "t5", xla=True)
    assert "--xla_cpu_compilation_enabled=true" in caplog.text
    texts = ["a b", "b c a a", "c"] * 4  # more rows than the tallest bucket
    (reply,) = serve(export, ("serving_default", {"text": strings(*texts)}), xla=True)
    assert_agrees(reply, translator, texts)
    with pytest.raises(zoo.ZooError, match="needs XLA"):
        run_replay(export)


@pytest.mark.slow
def test_a_sampling_export_varies_and_takes_no_seed(tmp_path):
    with pytest.raises(zoo.ZooError, match="no seed"):
        export_saved_model(toy_translator({"top_p": 0.9, "seed": 1}), tmp_path / "a")
    export = export_with("serving_default", toy_translator({"top_p": 0.9}), tmp_path / "a")
    first, second = serve(
        export, *[("serving_default", {"text": strings(*"a" * 20)})] * 2, samples=True
    )
    assert len(set(first["score"])) > 1
    assert first != second
