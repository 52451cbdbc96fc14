"""Only the prose of an ICU message changes."""

import random

import pytest

from tests.inference.stand_in import StandIn
from zoo.inference.text.markup import Mark, ParsedText

ARGUMENTS = [
    "{dog}",
    "{dog, number}",
    "{dog, number, #,##0.00}",
    "{dog, date, ::yyyyMMdd}",
    "{dog, number, ::currency/EUR compact-short unit-width-full-name group-min2 sign-always}",
    "'{dog}'",
]


def to_german(text):
    return text.replace("dog", "Hund")


def message(chance, depth, in_plural=False):
    """Returns a random message in which @ stands for a word of prose."""
    parts = [chance.choice(["a @", "<b>the @</b>", "A @ runs."])]
    parts.append(chance.choice(ARGUMENTS + ["# @"] * 4 * in_plural))
    if depth:
        kind = chance.choice(["plural,", "plural, offset:1", "selectordinal ,", "select,"])
        selectors = ["dog", "other"] if kind == "select," else ["=0", "one", "other"]
        space = chance.choice([" ", "", "\n  "])
        choices = (
            f"{space}{x}{space}{{{message(chance, chance.randrange(depth), kind != 'select,')}}}"
            for x in selectors
        )
        parts.append(f"{{dog, {kind} {''.join(choices)}{space}}}")
    chance.shuffle(parts)
    return " ".join(parts)


@pytest.mark.parametrize("as_given", [str, lambda text: ParsedText(text, {}, True)])
def test_nested_messages_change_only_in_their_prose(as_given, translator):
    chance, model = random.Random(0), StandIn(translator, to_german)
    for _ in range(40):
        template = message(chance, 3)
        found = model.translate(as_given(template.replace("@", "dog")))
        assert found == (template.replace("@", "Hund"), [])


def test_depth_has_no_limit(translator):
    template = "{n, select, other {" * 2000 + "a @" + "}}" * 2000
    found, _ = StandIn(translator, to_german).translate(template.replace("@", "dog"))
    assert found == template.replace("@", "Hund")


def test_a_parsers_marks_and_addresses_end_at_a_choice(translator):
    marks = {"\U00100000": Mark("\U00100000", "word")}
    text = "{n, plural, one {a dog \U00100000 at https://a.org} other {dog}}"
    found, _ = StandIn(translator, to_german).translate(ParsedText(text, marks, True))
    assert found == to_german(text)


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("The {x}", "L'eau d'ZX7", "L'eau d''{x}"),
        ("It''s {x}", "C'est ZX7", "C''est {x}"),
        ("The dog", "Le} chien#", "Le chien"),
    ],
)
def test_what_the_model_writes_never_becomes_syntax(source, written, expected, translator):
    model = StandIn(translator, lambda text: written)
    found, _ = model.translate(f"{{n, plural, other {{{source}}}}}")
    assert found == f"{{n, plural, other {{{expected}}}}}"
    assert "''" not in model.read[0]


def test_a_malformed_message_keeps_its_rest_and_gets_a_warning(translator):
    found, warnings = StandIn(translator, to_german).translate("{n, plural, one {dog} dog dog}")
    assert found == "{n, plural, one {Hund} dog dog}"
    assert "malformed" in warnings[0]


def test_a_message_in_a_code_span_is_code(translator):
    found = StandIn(translator, to_german).translate("A dog, 'a' `{n, plural, one {dog} ...}`")
    assert found == ("A Hund, 'a' `{n, plural, one {dog} ...}`", [])


def test_a_real_model_translates_each_choice(translator):
    template = "{g, select, male {{n, plural, offset:1 =0 {%s} other {%s}}} other {%s}}"
    texts = ("A man runs.", "Two men run.", "A dog runs.")
    assert translator(template % texts) == template % tuple(translator(texts))
