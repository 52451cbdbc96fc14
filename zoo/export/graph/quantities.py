"""Finds the translations that may have lost a number, a currency or a unit.

This is the twin of `zoo/inference/text/quantities.py`. It wants the same numbers and units, by the
same tables, but knows only the commonest ways to rewrite them. So it flags every pair that the
pipeline would search again, and a few more.
"""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from zoo.inference.text import quantity_words as words

_CUT = "\x1f"
_UNANSWERABLE = "?"  # the meaning of a source's word that depends on a language which is not known


def may_be_lost(
    source: tf.Tensor, output: tf.Tensor, languages: tuple[str, str | None] | None
) -> tf.Tensor:
    """Compares each row of `source` with that of `output`. `languages` are the source's and the
    target's, or None if they may differ from row to row."""
    if languages:
        source_units, target_units = (
            words.source_units(languages[0]),
            words.target_units(languages[1]),
        )
    else:
        source_units = _merged([words.source_units(x) for x in words.LANGUAGES])
        target_units = _merged([words.target_units(x) for x in words.LANGUAGES])
        target_units = {word: x for word, x in target_units.items() if x != _UNANSWERABLE}
    source, output = (tf.strings.lower(x, "utf-8") for x in (source, output))
    wanted, meanings = _wanted(source, source_units), {**words.SPELT_NUMBERS, **target_units}
    grouped = output  # with 10 000 as one number
    for _ in range(2):  # Twice, since one match may take the first digit of the next.
        grouped = tf.strings.regex_replace(grouped, r"([0-9])\pZ([0-9]{3})\b", r"\1,\2")
    lacks = [_lacks(_offered(text, meanings), wanted) for text in (output, grouped)]
    has_other_digits = _count(source + output, r"[^\P{Nd}0-9]") > 0
    lacks_minus = _count(source, words.MINUS) > _count(output, words.MINUS)
    return (lacks[0] & lacks[1]) | lacks_minus | has_other_digits


def _wanted(text: tf.Tensor, units: Mapping[str, str]) -> tf.RaggedTensor:
    """Returns each row's numbers, and the units that stand next to a number."""
    tokens = _tokens(text + " .")  # The last token keeps a row's numbers from the next row's units.
    tokens = tf.ragged.boolean_mask(
        tokens, tokens.with_values(~_is_in(tokens.values, words.FILLERS))
    )
    flat = tokens.values
    unit, has_digits = _looked_up(flat, units), _has_digits(flat)
    is_spelt = _is_in(flat, [word for word, x in words.SPELT_NUMBERS.items() if x != "1"])
    takes_unit = has_digits | is_spelt | _is_in(unit, [*words.SCALES, "degree", _UNANSWERABLE])
    follows_number = tf.concat([[False], takes_unit], 0)[:-1]
    precedes_number = tf.concat([has_digits, [False]], 0)[1:] & _is_in(
        unit, sorted(words.CURRENCIES)
    )
    is_wanted = has_digits | ((unit != "") & (follows_number | precedes_number))
    meant = tokens.with_values(tf.where(has_digits, _value(flat), unit))
    return tf.ragged.boolean_mask(meant, tokens.with_values(is_wanted))


def _offered(text: tf.Tensor, meanings: Mapping[str, str]) -> tf.RaggedTensor:
    tokens = _tokens(text)
    flat = tokens.values
    return tokens.with_values(tf.where(_has_digits(flat), _value(flat), _looked_up(flat, meanings)))


def _lacks(offered: tf.RaggedTensor, wanted: tf.RaggedTensor) -> tf.Tensor:
    """Returns whether a row of `wanted` has some item more often than that row of `offered`."""
    rows = tf.concat([wanted.value_rowids(), offered.value_rowids()], 0)
    items = tf.concat([wanted.values, offered.values], 0)
    keys, key_of = tf.unique(tf.strings.as_string(rows) + " " + items)
    signs = tf.where(tf.range(tf.size(items)) < tf.size(wanted.values), 1, -1)
    shortfall = tf.gather(tf.math.unsorted_segment_sum(signs, key_of, tf.size(keys)), key_of)
    return tf.math.unsorted_segment_sum(tf.maximum(shortfall, 0), rows, wanted.nrows()) > 0


def _tokens(text: tf.Tensor) -> tf.RaggedTensor:
    marked = tf.strings.regex_replace(text, f"[{words.BLANK}]*({words.TOKEN})", rf"\1{_CUT}")
    return tf.strings.split(marked, _CUT)


def _looked_up(tokens: tf.Tensor, table: Mapping[str, str]) -> tf.Tensor:
    """Returns each token's entry in `table`, or an empty string. `tf.unique` numbers strings in
    order of appearance, so it serves as a hash table that the server need not initialise."""
    indices = tf.unique(tf.concat([list(table), tokens], 0)).idx[len(table) :]
    return tf.gather([*table.values(), ""], tf.minimum(indices, len(table)))


def _is_in(tokens: tf.Tensor, choices: Sequence[str]) -> tf.Tensor:
    return _looked_up(tokens, dict.fromkeys(choices, "yes")) != ""


def _has_digits(tokens: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_full_match(tokens, "[0-9].*")


def _value(numbers: tf.Tensor) -> tf.Tensor:
    ungrouped = tf.strings.regex_replace(numbers, r"[.,]([0-9]{3})\b", r"\1")
    return tf.strings.regex_replace(ungrouped, "[,:]", ".")


def _count(text: tf.Tensor, pattern: str) -> tf.Tensor:
    lengthened = tf.strings.regex_replace(text, pattern, r"\0+")
    return tf.strings.length(lengthened) - tf.strings.length(text)


def _merged(tables: Sequence[Mapping[str, str]]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for table in tables:
        for word, meaning in table.items():
            merged[word] = meaning if merged.get(word, meaning) == meaning else _UNANSWERABLE
    return merged
