"""Splits each row into sentences, by a simpler rule than the pipeline's, and joins the replies."""

from collections.abc import Callable

import tensorflow as tf

from zoo.data.processors.text import ABBREVIATIONS
from zoo.export.graph import base

MOST_SENTENCES = 256
_CUT = "\x1f"
_CLOSING = r"""["'\p{Pe}\p{Pf}]*"""
_ENDS = (
    rf"""([.!?\x{{2026}}\x{{61f}}\x{{964}}]{_CLOSING})(\s+)(["'\p{{Ps}}\p{{Pi}}¿¡]*[\p{{Lu}}\p{{Lo}}\pN])""",
    rf"([\x{{3002}}\x{{ff01}}\x{{ff1f}}]{_CLOSING})(\s*)([\pL\pN\p{{Ps}}\p{{Pi}}])",
    rf"([^\s{_CUT}])([ \t\r]*\n\s*)(\S)",
)
_DATES_AND_NUMBERS = "Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|No|Art|p"
_NO_ENDS = (
    rf"((?:^|[^\pL\pN'])(?:{ABBREVIATIONS}|Inc|Ltd|Co|Corp|Jr|Sr|\pL)\.){_CUT}( +){_CUT}()",
    rf"(\b(?:{_DATES_AND_NUMBERS})\.){_CUT}( +){_CUT}(\pN)",
    rf"((?:^\s*|\b(?i:am|das|de[mnrs]|die|im|vom|zum) )\d\d?\.){_CUT}( +){_CUT}()",
)

Reply = dict[str, tf.Tensor]


def split(text: tf.Tensor, *others: tf.Tensor) -> tuple[list[tf.Tensor], Callable[[Reply], Reply]]:
    """Returns the inputs with one row for each sentence, and a function that joins the replies."""
    readable, _ = base.readable(text, 0)
    marked = tf.strings.regex_replace(readable, _CUT, " ")
    marked = tf.strings.regex_replace(marked, f"^{base.SPACE}|{base.SPACE}$", "")
    for pattern in _ENDS * 2:  # Twice, since one match may take the first letter of the next.
        marked = tf.strings.regex_replace(marked, pattern, rf"\1{_CUT}\2{_CUT}\3")
    for pattern in _NO_ENDS * 2:
        marked = tf.strings.regex_replace(marked, pattern, r"\1\2\3")
    # An unreadable row is passed on unsplit, so that the reader reports its status.
    is_bad = readable != text
    parts = tf.strings.split(tf.where(is_bad, "", marked) + _CUT, _CUT)
    too_many = parts.row_lengths() > 2 * MOST_SENTENCES
    parts = tf.strings.split(tf.where(is_bad | too_many, "", marked) + _CUT, _CUT)
    sentences, gaps, rows = parts.values[::2], parts.values[1::2], parts.value_rowids()[::2]
    sentences = tf.where(tf.gather(is_bad, rows), tf.gather(text, rows), sentences)

    def join(reply: Reply) -> Reply:
        status, count = reply["status"], tf.size(rows)
        is_answered = tf.reduce_any(status[:, None] == [base.OK, *base.REMARKS], axis=1)
        # A row takes the first of its worst statuses, and has no text if any sentence has none.
        ranks = (tf.cast(is_answered, tf.int32) + tf.cast(status == base.OK, tf.int32)) * count
        worst = tf.math.segment_min(ranks + tf.range(count), rows)
        is_whole = (worst >= count) & ~too_many
        is_last = rows != tf.concat([rows, [-1]], 0)[1:]
        unspaced = tf.strings.regex_full_match(
            reply["text"], r"(?s).*[\x{3000}-\x{9fff}\x{ff00}-\x{ff60}]"
        )
        spaces = tf.where((gaps == "") & ~is_last & ~unspaced, " ", gaps)
        texts = tf.RaggedTensor.from_value_rowids(reply["text"] + spaces, rows)
        too_long = f"too long: over {MOST_SENTENCES} sentences"
        return {
            "text": tf.where(is_whole, tf.strings.reduce_join(texts, axis=1), ""),
            "score": tf.where(is_whole, tf.math.segment_mean(reply["score"], rows), 0.0),
            "status": tf.where(too_many, too_long, tf.gather(status, worst % count)),
        }

    return [sentences, *(tf.gather(x, rows) for x in others)], join
