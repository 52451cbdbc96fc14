"""Every number, currency and unit comes through, or there is a warning."""

import random
import re

import pytest

import zoo
from tests.inference.stand_in import StandIn
from tests.support import FORMATS, lines
from zoo.inference.text.quantities import Languages, losses


def lost(source, output, languages=("en", "de")):
    return [loss.text for loss in losses(source, output, Languages(*languages))]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("1,000 or 2000 at 11:15 pm", "1.000 oder 2 000 um 23.15 Uhr"),
        ("from 10:00 to 5 p.m.", "von 10 bis 17 Uhr"),
        ("10 of 345", "zehn von ३४५"),
        ("the 2nd of 3 in the 1990s", "der zweite von dreien in den 90ern"),
        ("$10 to $25", "10 bis 25 US-Dollar"),
        ("£5m or 2.50 euros", "5 Mio. Pfund oder 2,5 €"),
        ("1.5 million, or 10 000", "1.500.000 oder 10.000"),
        ("5 per cent of 30 square miles", "fünfprozentig von 30 Quadratmeilen"),
        ("-5 degrees Celsius", "minus 5 °C"),
        ("on 9/11, and in 2013-14", "am 11. September und 2013 bis 2014"),
        ("a 25-year-old with 3 pies", "ein Mann (25) mit 3 Kuchen"),
        ("in 2013 $5 was enough", "5 Dollar reichten 2013"),
    ],
)
def test_the_targets_way_of_writing_is_no_loss(source, output):
    assert lost(source, output) == []


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("number 6094", "Nummer 6950", ["6094"]),
        ("77 of 1000, and 35", "7 von 100, und 35", ["77", "1000"]),
        ("3.5 or 0.05", "35 oder 0,5", ["3.5", "0.05"]),
        ("4 and 4", "4 und 5", ["4"]),
        ("3 dogs", "zwei Hunde", ["3"]),
        ("$25 now, or else $100", "25 jetzt, sonst 100 €", ["$25", "$100"]),
        ("30 miles, then some 20 miles", "30 Meilen, dann 20 km", ["20 miles"]),
        ("30 metres", "30 Kilometer", ["30 metres"]),
        ("ten feet", "zehn Meter", ["feet"]),
        ("$1 billion", "1 Billion Dollar", ["$1 billion"]),
        ("at -5 on the A4", "bei 5 auf der A7", ["-5", "A4"]),
        ("70 degrees Fahrenheit", "70 Grad Celsius", ["70 degrees Fahrenheit"]),
        ("5 years", "5 Monate", ["5 years"]),
    ],
)
def test_a_change_is_a_loss(source, output, expected):
    assert lost(source, output) == expected


def test_a_language_without_tables_is_judged_by_digits_and_by_units_that_replace_others():
    assert (
        lost("3 men ran 30 miles for $25", "трое пробежали 30 миль за 25 долларов", ("en", "ru"))
        == []
    )
    assert lost("50,000 men", "5万人", ("en", "ja")) == []
    assert lost("30 miles for $25 in 1999", "30 km per 25 nel 1990", ("en", None)) == [
        "30 miles",
        "$25",
        "1999",
    ]


def test_few_human_translations_seem_to_lose_anything():
    sides = (lines(f"data/wmt14/newstest2014.{language}") for language in ("en", "de"))
    assert sum(bool(lost(*pair)) for pair in zip(*sides, strict=True)) < 30  # Most convert units.


def test_any_text_answers_for_itself_and_a_changed_digit_is_found():
    chance = random.Random(0)
    bits = [
        "$",
        "25",
        "1,500",
        "3.5",
        "-7",
        "11:15",
        "pm",
        "miles",
        "ten",
        "%",
        "million",
        "İ",
        "m",
    ]
    for _ in range(500):
        text = "".join(chance.choice(bits) + chance.choice([" ", " ", "", "-"]) for _ in range(6))
        assert lost(text, text) == []
        assert lost(f"{text} or 6094", f"{text} or 6095") == ["6094"]


@pytest.mark.parametrize(
    ("language", "source", "expected"),
    [
        ("de", "It is 1,500.5 miles away.", "It is 1.500,5 Meilen away."),
        ("fr", "It is 1,500.5 miles away.", "It is 1\xa0500,5 miles away."),
        ("de", "It is 1 mile away.", "It is 1 Meile away."),
        ("de", "It is ten miles away.", "It is ten Meilen away."),
        ("de", "It has 900 square miles.", "It has 900 Quadratmeilen."),
        ("de", "It costs $2.5 billion, {name}.", "It costs $2,5 Milliarden, {name}."),
        ("de", "IT IS 30 MILES AWAY.", "IT IS 30 MEILEN AWAY."),
        ("de", "It is at 3:30 p.m. today.", "It is at 15:30 today."),
        (None, "It is 1,500 miles away.", "It is 1,500 miles away."),
    ],
)
def test_a_lost_quantity_is_put_back_as_the_target_writes_it(
    language, source, expected, translator
):
    def converting(text):
        return re.sub("miles?", "km", text).replace("billion", "million").replace("3:", "13:")

    assert StandIn(translator, converting, language).translate(source) == (expected, [])


@pytest.mark.parametrize(
    "change",
    [lambda text: "It is far.", lambda text: re.sub(r"(\w*\d+)( miles)?", r"\1 km", text)],
    ids=["drops the placeholder", "adds a unit to the placeholder"],
)
def test_a_failed_second_search_leaves_the_first_output_and_a_warning(change, translator):
    assert StandIn(translator, change).translate("It is 30 miles.") == (
        change("It is 30 miles."),
        ["the model seems to have lost or changed '30 miles'"],
    )


def test_a_sentence_that_lost_nothing_is_searched_once(translator):
    echo = StandIn(translator, str)
    echo.translate("It is 30 miles, and costs $25.")
    assert echo.read == ["It is 30 miles, and costs $25."]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("multi30k-en-de", {}),
        ("multi30k-en-de", {"beam_size": 1, "draft": "source"}),
        ("multi30k-en-de-nat", {}),
        ("multi30k-en-de-ctc", {}),
    ],
)
def test_every_kind_of_decoder_gets_the_number_back(name, options):
    model = zoo.load(name, **options)
    assert "6094" not in model("A man with the number 6094.", raw=True)
    assert model("A man with the number 6094.") == "Ein Mann mit der Nummer 6094."
    assert "$25" in model("A man holds a sign for $25.")


def test_a_baked_search_gets_the_number_back_or_warns():
    ((found,),) = zoo.load(FORMATS / "version-2/litert").search("A man with the number 6094.")
    assert "6094" in found.text or found.warnings


def test_t5_no_longer_converts_units(t5):
    assert t5("The wall is 10 feet high.") == "Die Wand ist 10 Fuß hoch."
    assert "30 Meilen" in t5("The town is 30 miles away.")
