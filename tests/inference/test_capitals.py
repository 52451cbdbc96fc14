"""A sentence in capitals is translated in sentence case, and comes back in capitals."""

import pytest

import zoo
from tests.inference.stand_in import StandIn


@pytest.mark.parametrize("name", ["multi30k-en-de", "multi30k-en-de-nat", "multi30k-en-de-ctc"])
def test_capitals_give_the_usual_translation_in_capitals(name):
    model = zoo.load(name)
    texts = ["A dog runs on the beach.", "Two men cross a big street. A woman sits."]
    assert model([x.upper() for x in texts]) == [x.upper() for x in model(texts)]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("I DON'T SEE A DOG.", ["I don't see a dog."]),
        ("THE MAN RUNS 5 km ON THE A4.", ["The man runs 5 km on the A4."]),
        ("A DOG RUNS. A man sits.", ["A dog runs.", "A man sits."]),
        ("NO! A DOG RUNS.", ["No!", "A dog runs."]),
        ("{name} RUNS TO <b>THE</b> https://a.org/Dog", ["ZX7 runs to the ZX8"]),
        ("Use HTTP, HTTPS or FTP.", ["Use HTTP, HTTPS or FTP."]),
        ("US", ["US"]),
    ],
)
def test_the_model_reads_sentence_case_and_all_else_stays(text, read, translator):
    echo = StandIn(translator, str)
    assert echo.translate(text) == (text, [])
    assert echo.read == read


def test_a_capital_that_the_vocabulary_lacks_is_still_translated(translator):
    assert not translator.stored.processor.can_encode("É")
    echo = StandIn(translator, str)
    assert echo.translate("A MAN IN A CAFÉ.")[0] == "A MAN IN A CAFÉ."
    assert echo.read[0].lower() == "a man in a café."


def test_terms_and_target_prefixes_apply_to_capitals(translator):
    assert translator("A DOG RUNS.", glossary={"dog": "Pudel"}) == "EIN PUDEL RENNT."
    assert translator("A DOG RUNS.", target_prefix="Der") == "Der HUND RENNT."


def test_a_raw_model_reads_capitals_as_they_are(translator):
    assert translator("A DOG RUNS ON THE BEACH.", raw=True).startswith("Ein ")
