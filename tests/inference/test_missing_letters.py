"""The letters that a vocabulary lacks. Here a word list stands in for the model that scores."""

import random
import string

import pytest

from zoo.config import ModelConfig
from zoo.data import Tokenizer
from zoo.data.processors.text import UNKNOWN, TextProcessor
from zoo.inference.text.missing_letters import Written, mended

ALPHABET = string.ascii_letters + "äöàâçèêôăâșşțţß.,!'-"
TOKENIZER = Tokenizer.learn([" ".join(ALPHABET)], 200, kind="char")
CONFIG = ModelConfig(vocabulary_size=TOKENIZER.size)
WORDS = [
    "öl",
    "äpfel",
    "österreich",
    "blöcke",
    "ça",
    "êtes",
    "soeur",
    "coeur",
    "noel",
    "oeuvre",
    "naif",
    "și",
    "țara",
]


def score(rows):
    texts = (TOKENIZER.decode(row["target"]).lower() for row in rows)
    return [sum(word in text for word in WORDS) * 100.0 for text in texts]


def mend(text, language, source="A text", is_prose=True):
    prefix = f"translate English to {language}:"
    processor = TextProcessor(TOKENIZER, CONFIG, prefix, None, is_prose=is_prose)
    return mended([Written(processor, processor.ids(source), text)], score)[0]


def gapped(text):
    return "".join(x if x in ALPHABET + " " else UNKNOWN for x in text)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("German", "Österreich exportiert Öl und Bio-Äpfel."),
        ("German", "ALLE BLÖCKE"),
        ("French", "À Noël, ma sœur est naïf. Ça va. Êtes-vous la"),
        ("French", "Œuvre du cœur"),
        ("Romanian", "Și Țara"),
    ],
)
def test_each_gap_gets_its_letter(language, text):
    assert UNKNOWN in gapped(text)
    assert mend(gapped(text), language) == text


@pytest.mark.parametrize(
    ("language", "text"),
    [("German", "a × b in São Paulo"), ("French", "a × b, Martín"), ("Spanish", "Öl")],  # noqa: RUF001
)
def test_a_gap_that_no_letter_of_the_language_fits_stays_marked(language, text):
    assert mend(gapped(text), language) == gapped(text)


def test_a_name_keeps_the_letter_of_its_source():
    text = mend(gapped("Škoda und Özil kaufen Öl."), "German", "Skoda, Ozil and Al buy oil.")
    assert text == "Skoda und Özil kaufen Öl."


def test_a_raw_output_is_never_changed():
    assert mend(gapped("Öl"), "German", is_prose=False) == gapped("Öl")


def test_nothing_but_a_gap_ever_changes():
    chance = random.Random(0)
    for _ in range(300):
        text = "".join(chance.choices(f"aouLB .'{UNKNOWN}{UNKNOWN}", k=chance.randint(0, 12)))
        result = mend(text, chance.choice(["German", "French", "Romanian"]), "Loua Baul")
        for before, after in zip(text, result, strict=True):
            assert after == before or (before == UNKNOWN and after.isalpha())


def test_t5_writes_the_letters_that_it_lacks(t5):
    ((found,),) = t5.search("Austria exports oil and apples.")
    assert (found.text, found.warnings) == ("Österreich exportiert Öl und Äpfel.", ())
    assert t5("<b>Doctors</b> open the door.") == "<b>Ärzte</b> öffnen die Tür."
    assert "cœur" in t5("My sister has a good heart.", target_language="fr")
