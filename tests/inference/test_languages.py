"""`--from` and `--to`, for each way in which a model knows its languages."""

import dataclasses
import json
import shutil

import pytest

import zoo
from tests.export.serving import strings
from tests.support import ROOT
from zoo.data import Corpus
from zoo.data.corpus import Pair
from zoo.data.language_codes import base_code, pair_in_prefix
from zoo.export.graph.text import in_graph
from zoo.inference import Translator
from zoo.pretrained.catalogue import BUNDLED, T5_PAIRS
from zoo.training import pretrained_text_model

CHECKPOINTS = ROOT / "tests/families/checkpoints"
FRENCH = "translate English to French:"


@pytest.fixture(scope="module")
def undeclared():
    """A T5 that may know any language, as Flan-T5 and a fine-tuned folder may."""
    return zoo.load(CHECKPOINTS / "t5", max_length=4)


@pytest.fixture(scope="module")
def declared(undeclared):
    return Translator(dataclasses.replace(undeclared.stored, language_pairs=T5_PAIRS))


def languages(translator):
    return translator.stored.processor.language, translator.stored.processor.target_language


def test_codes_and_names_give_iso_639_1():
    given = ["deu_Latn", "de_DE", "ger", "German", "zho_Hant", "swh_Latn", "ro-RO", "ast_Latn"]
    assert list(map(base_code, given)) == ["de", "de", "de", "de", "zh", "sw", "ro", "ast"]
    assert pair_in_prefix(" Translate from Scottish Gaelic into  Lao : ") == ("gd", "lo")
    assert pair_in_prefix("translate to French:") == ("en", "fr")
    assert pair_in_prefix("translate English to SQL:") == ("en", None)
    assert pair_in_prefix("summarize:") is None


def test_a_language_stands_for_the_typed_prefix(declared):
    typed = declared.search("A dog", prefix=FRENCH)
    assert declared.search("A dog", target_language="fr") == typed
    assert declared.search("A dog", target_language="French", prefix=FRENCH) == typed
    assert declared.search("A dog", target_language="ro") != typed
    romanian = Translator(declared.stored, target_language="ro")
    assert languages(romanian) == ("en", "ro")
    assert romanian.search("A dog", target_language="fr") == typed
    assert romanian.search("A dog", prefix=FRENCH) == typed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_language": "es"}, "cannot translate English to Spanish"),
        ({"source_language": "de", "target_language": "en"}, "cannot translate German to English"),
        ({"target_language": "de-CH"}, "unknown target_language"),
        ({"prefix": "translate English to Spanish: "}, "knows only English to German"),
        ({"prefix": "Translate to Klingon:"}, "knows only English to German"),
        ({"prefix": FRENCH, "target_language": "de"}, "give either --prefix, or"),
        ({"prefix": "summarize:", "target_language": "de"}, "give either --prefix, or"),
    ],
)
def test_a_pair_that_the_model_lacks_is_refused(declared, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        declared("A dog", **options)


def test_a_line_that_names_an_unknown_pair_is_refused_alone_and_in_an_export(declared):
    lines = ["translate English to Spanish: A dog", "Translate english into french: A dog", "A dog"]
    refused, *others = declared.stream(lines, keep_going=True)
    assert str(refused).startswith("line 1 asks to 'translate English to Spanish'")
    assert [type(x) for x in others] == [list, list]
    rows = in_graph(declared.stored.processor).readers["serving_default"].read(strings(*lines))
    assert rows.status.numpy().tolist() == [b"unknown target_language", b"ok", b"ok"]


def test_a_t5_that_declares_nothing_may_be_asked_for_any_language(undeclared, caplog):
    prefix = "translate German to Spanish:"
    chosen = undeclared.search("A dog", source_language="de", target_language="es")
    assert (
        chosen == undeclared.search("A dog", prefix=prefix) == undeclared.search(f"{prefix} A dog")
    )
    assert not caplog.messages
    tuned = dataclasses.replace(undeclared.stored, mode="prose", prefix=FRENCH)
    assert languages(Translator(tuned, target_language="es")) == ("en", "es")
    assert "may not translate English to Spanish" in caplog.text


def test_a_folder_keeps_its_languages(tmp_path):
    zoo.load(CHECKPOINTS / "t5", target_language="fr").save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["prefix"], languages(zoo.load(tmp_path))) == (FRENCH, ("en", "fr"))
    assert languages(zoo.load(tmp_path, target_language="ro")) == ("en", "ro")


@pytest.mark.parametrize("name", ["multi30k-en-de", "multi30k-en-de-ctc", "multi30k-en-de-nat"])
def test_the_bundled_models_know_english_to_german(name, command):
    assert languages(zoo.load(name)) == ("en", "de")
    flags = ["translate", "--model", name, "A dog runs."]
    assert command(*flags, "--from", "en", "--to", "de") == command(*flags)
    with pytest.raises(SystemExit, match="knows only English to German;"):
        command(*flags, "--to", "fr")


def test_fine_tuning_forgets_what_the_folder_recorded():
    corpus = Corpus("a", [Pair(1, "A dog runs.", "Un chien court.")])
    tuned = pretrained_text_model("multi30k-en-de", corpus)
    assert (tuned.language_pairs, tuned.confidence) == ((), None)


@pytest.mark.parametrize(
    "change", [{"language_pairs": ["German"]}, {"confidence": {"usual": -1, "low": "x"}}]
)
def test_a_damaged_record_is_named(change, tmp_path):
    folder = shutil.copytree(BUNDLED / "multi30k-en-de", tmp_path / "a")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(zoo.ZooError, match=r"is damaged: .* in config\.json"):
        zoo.load(folder)


@pytest.mark.parametrize("name", ["nllb", "m2m100", "mbart50"])
def test_a_multilingual_model_takes_iso_codes_and_gives_them(name):
    own = json.loads((CHECKPOINTS / name / "outputs.json").read_text("utf-8"))["options"]
    by_own = zoo.load(CHECKPOINTS / name, **own)
    source, target = languages(by_own)
    assert (source, target) == (own["source_language"][:2], own["target_language"][:2])
    by_iso = zoo.load(CHECKPOINTS / name, source_language=source, target_language=target)
    assert (by_iso.prompt, by_iso.stored.source_ids("a")) == (
        by_own.prompt,
        by_own.stored.source_ids("a"),
    )
