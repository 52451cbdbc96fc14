import re
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.export import serving
from tests.export.serving import assert_same, export_with, serve, strings
from tests.support import FAMILIES, ROOT, lines, python, toy_model
from zoo.data import Tokenizer
from zoo.export import export_saved_model
from zoo.export.check import run_replay
from zoo.export.signatures import Service
from zoo.inference import TextModel, Translator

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


def test_the_bundled_model_serves_what_it_translates(export, translator):
    good = {"text": strings(*SENTENCES)}
    default, greedy, beam, mixed, all_bad = serve(
        export,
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


def test_a_paragraph_is_served_by_sentences_and_a_lost_character_is_named(export, translator):
    paragraphs = [
        "A dog runs.  Mr. J. Smith sits! Two men talk.\n\nA cat sleeps",
        "A dog runs. " * 70 + "A cat sleeps.",
    ]
    faulty = ["A dog runs. 王 sits.", "A dog runs. A" + " dog" * 70, "A dog runs. " * 300]
    good, bad = serve(export, *(("greedy", {"text": strings(*x)}) for x in (paragraphs, faulty)))
    assert_agrees(good, translator, paragraphs, beam_size=1)
    assert [text[:15] for text in bad["text"]] == ["Ein Hund rennt.", "", ""]
    assert bad["status"] == [
        "the model cannot read a character",
        "too long: over 63 tokens",
        "too long: over 256 sentences",
    ]


def test_a_row_is_ok_only_if_the_command_gives_the_same_text(export, translator):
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
    many, few = serve(export, *(("greedy", {"text": strings(*x)}) for x in (texts, known)))
    serving.assert_ok_rows_agree(many, translator(texts, beam_size=1))
    assert few["status"] == list(known.values())
    assert few["text"][0].count("\n") == 1


def test_a_glossary_is_not_dropped_from_an_export_unsaid(tmp_path):
    with pytest.raises(zoo.ZooError, match="cannot hold a glossary"):
        export_saved_model(toy_translator({"glossary": {"a": "b"}}), tmp_path / "a")


def test_token_ids_in_and_out(export, translator):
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
    (reply,) = serve(export, ("token_ids", {"ids": ids, "length": length}))
    assert reply["status"] == [status.partition(",")[0] for status in rows]
    outputs = [row[:length] for row, length in zip(reply["ids"], reply["length"], strict=True)]
    assert outputs == [target, target, [], [], [], []]


def test_weights_are_stored_once_beside_the_card(export, translator):
    size = sum(path.stat().st_size for path in export.rglob("*") if path.name != "saved_model.pb")
    assert size < 1.15 * 4 * translator.model.count_params()
    assert (export / "README.md").read_text("utf-8").startswith(translator.stored.card)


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
