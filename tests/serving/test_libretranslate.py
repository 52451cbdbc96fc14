import io
import types

import docx
import pytest
import requests
from libretranslatepy import LibreTranslateAPI

import zoo
from tests.serving.servers import CHECKPOINTS
from zoo.serving.languages import Translators

ENGLISH = "Two men are sitting on a bench in the park."
FRENCH = "Deux hommes sont assis sur un banc dans le parc."
GERMAN = "Zwei Männer sitzen auf einer Bank im Park."
SPANISH = "Dos hombres están sentados en un banco del parque y hablan de sus hijos."
UNREADABLE = "A собака бежит по улице."


def test_the_published_client(server, translator):
    client = LibreTranslateAPI(server.url)
    assert client.translate("A dog runs.", "en", "de") == "Ein Hund rennt."
    assert client.translate(ENGLISH, "auto", "de") == translator(ENGLISH)
    (found,) = client.detect(FRENCH)
    assert found["language"] == "fr" and 90 < found["confidence"] <= 100
    assert {"code": "en", "name": "English", "targets": ["de", "fr", "ru"]} in client.languages()


def test_a_list_keeps_its_order_its_markup_and_each_texts_warnings(server, translator):
    texts = ["A <b>dog</b> runs. %s sits.", "", UNREADABLE, ENGLISH]
    expected = [best for best, *_ in translator.search(texts)]
    assert expected[2].warnings
    assert server.translate(texts).json() == {
        "translatedText": [x.text for x in expected],
        "warnings": [list(x.warnings) for x in expected],
    }


def test_alternatives_are_the_next_best(server, translator):
    best, *others = translator.search(ENGLISH, n_best=3)[0]
    reply = server.translate(ENGLISH, alternatives=2).json()
    assert reply == {"translatedText": best.text, "alternatives": [x.text for x in others]}


def test_html_is_parsed_whatever_charset_it_declares(server):
    page = '<meta charset="latin1"><p>{}</p><script>go("A dog runs.")</script>'
    reply = server.translate(page.format("Two men are sitting on a bench."), format="html")
    assert reply.json() == {"translatedText": page.format("Zwei Männer sitzen auf einer Bank.")}


def test_auto_sends_each_text_to_the_model_for_its_language(server, translator):
    nllb = zoo.load(CHECKPOINTS / "nllb", source_language="fra_Latn", target_language="deu_Latn")
    reply = server.translate([FRENCH, ENGLISH, GERMAN], source="auto").json()
    assert [x["language"] for x in reply["detectedLanguage"]] == ["fr", "en", "de"]
    assert reply["translatedText"] == [nllb(FRENCH), translator(ENGLISH), GERMAN]
    assert "in the target language already" in reply["warnings"][2][0]
    assert server.translate(ENGLISH, model="nllb").json()["translatedText"] != translator(ENGLISH)


def test_auto_says_when_it_is_guessing(server):
    reply = server.translate("A dog runs.", source="auto").json()
    assert reply["translatedText"] == "Ein Hund rennt."
    assert reply["warnings"] == ["its language is unclear, and was taken to be English"]


def test_a_language_in_two_scripts_has_a_code_for_each():
    loaded = zoo.load(CHECKPOINTS / "nllb")
    languages = {"eng_Latn": 1, "zho_Hans": 2, "zho_Hant": 3}
    tokenizer = types.SimpleNamespace(told=loaded.tokenizer.told, languages=languages)
    model = types.SimpleNamespace(verb="translate", stored=loaded.stored, tokenizer=tokenizer)
    translators = Translators({"model": model})
    assert [translators.code(x) for x in ("EN", "zh", "zt")] == ["en", "zh-Hans", "zh-Hant"]
    assert translators.route("en", "zh-Hant").options["target_language"] == "zho_Hant"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"q": ""}, "Invalid request: missing q parameter"),
        ({"target": None}, "Invalid request: missing target parameter"),
        ({"target": "xx"}, "xx is not supported"),
        ({"target": "\ud800"}, "? is not supported"),
        ({"q": "\ud800"}, "not valid UTF-8"),
        ({"q": [1]}, "q"),
        ({"q": ["a"] * 1025}, "more than 1024"),
        ({"q": SPANISH, "source": "auto"}, "as a target language from Spanish (es)"),
        ({"target": "fr", "model": "multi30k-en-de"}, "French (fr) is not available"),
        ({"format": "pdf"}, "format"),
        ({"format": "html", "alternatives": 1}, "do not apply to html"),
        ({"alternatives": "many"}, "alternatives"),
        ({"glossary": "terms.tsv"}, "does not support the parameter 'glossary'"),
        ({"\ud800": 1}, "Invalid request"),
    ],
)
def test_a_bad_request_is_named(server, fields, message):
    reply = server.translate(**{"q": "A dog runs."} | fields)
    assert reply.status_code == 400
    assert message in reply.json()["error"]


@pytest.mark.parametrize(
    ("body", "content_type", "message"),
    [
        (b"{", "application/json", "Invalid JSON"),
        (b"[]", "application/json", "must be an object"),
        (b"[" * 100_000, "application/json", "Invalid JSON"),
        (b"q=caf%E9", "application/x-www-form-urlencoded", "not UTF-8"),
        (b"q=a&q=b", "application/x-www-form-urlencoded", "more than once"),
        (b"A dog runs.", "multipart/form-data; boundary=x", "Invalid request"),
        (b"A dog runs.", "multipart/form-data", "boundary"),
    ],
    ids=lambda x: repr(x)[:20],
)
def test_a_bad_body_is_named(server, body, content_type, message):
    reply = server.post("/translate", data=body, headers={"Content-Type": content_type})
    assert reply.status_code == 400
    assert message in reply.json()["error"]


def test_a_file_comes_back_through_its_link(server, translator):
    content = f"# A dog runs.\r\n\r\n{ENGLISH} See `code`.\r\n\r\n{UNREADABLE}\r\n".encode()
    expected = translator.translate_file(content, format="markdown")
    reply = server.translate_file("../my; Grüße.MD", content).json()
    assert reply["warnings"] == expected.warnings != []
    download = requests.get(reply["translatedFileUrl"], timeout=60)
    assert download.content == expected.content
    disposition = "attachment; filename*=UTF-8''my_%20Gr%C3%BC%C3%9Fe_de.MD"
    assert download.headers["Content-Disposition"] == disposition
    assert server.get("/download_file/guess/a.md").status_code == 404


def test_a_word_file_whose_language_is_detected(server, translator):
    document = docx.Document()
    document.add_paragraph(ENGLISH)
    document.save(file := io.BytesIO())
    reply = server.translate_file("a.docx", file.getvalue(), source="auto").json()
    assert reply["detectedLanguage"]["language"] == "en"
    link = reply["translatedFileUrl"]
    translated = docx.Document(io.BytesIO(requests.get(link, timeout=60).content))
    assert [x.text for x in translated.paragraphs] == [translator(ENGLISH)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"%PDF", "file format not supported"),
        ("a.json", b'{"a": }', "the document:1"),
        ("a.docx", b"PK", "damaged"),
    ],
)
def test_a_bad_file_is_named(server, name, content, message):
    reply = server.translate_file(name, content)
    assert reply.status_code == 400
    assert message in reply.json()["error"]
