"""Flags the rows whose reply may differ from the `zoo` command's, so that none of them is `ok`.

The graph lacks the pipeline's markup handling, sentence splitter, handling of capitals, second
search for a lost number, and voice activity detection. Each text pattern matches everything that
the pipeline would act on, and a little more. Audio can only be judged by its loudness.
"""

import functools
import sys

import regex
import tensorflow as tf

from zoo.data.processors.audio import AudioProcessor
from zoo.data.processors.text import ABBREVIATIONS, LAST_WORD, SHORT_FORMS, TextProcessor
from zoo.export.graph import base, quantities
from zoo.inference.text import capitals

_MARKUP = (
    r"[<>{}\[\]`\\|_*~@]",  # tags, placeholders, Markdown, code and addresses
    r"%[^\s.,;:!?)]|%\.\pN|\$\pL|&#?[\pL\pN]+;",  # printf's and the shell's variables; entities
    r"(?i:://|www\.|mailto:)|\S\.\pL\pL|(?:^|[\s(])(?:\.*/\S|--\pL)",  # URLs, files, paths, flags
    r"(?m:^\s*(?:(?:#+|[-+•]|\pN+[.)])\s|---|\+\+\+|:::))",  # headings, lists and front matter
    r"\t\P{Ll}|\t[^\n]*\t|^(?:  |\t)|  $",  # columns, indents and Markdown's line break
    r"(?m:^[^\pL\pN\n]*[^\pL\pN\s][^\pL\pN\n]*$)",  # a line of only symbols, which is copied
)
# Emoji, superscripts, subscripts, fractions and private-use characters.
_SIGNS = (
    r"[\p{Extended_Pictographic}\p{Regional_Indicator}\u20e3"
    r"\p{dt=Super}\p{dt=Sub}\p{dt=Fraction}\p{Co}]"
)
# The pipeline joins wrapped lines into one sentence, whereas the graph cuts at every line break.
_WRAPPED = r",\s*\n|\n *\p{Ll}|\n[^\S\n]*[^\S\n ]"
# Whitespace that only the pipeline recognises, unless it merely separates two words.
_ODD_SPACE = r"[\v\f\x1c-\x1f\x{85}]|\r[^\n]|(?:^|[^\pL\pN])[^\PZ ]|[^\PZ ](?:$|[^\pL\pN])"

# These thresholds follow `zoo/inference/speech/windows.py`, with a margin.
_FRAME = 512  # samples
_LONG_PAUSE = 56  # frames: 1.8 s
_FAINT_SHARE, _FAINT_LEVEL, _SILENT_LEVEL = 1 / 8, 0.008, 1e-5
_DOUBTFUL = -1.0  # the mean log-probability below which the pipeline decodes again


def of_audio(processor: AudioProcessor, rows: base.Rows, log_probs: tf.Tensor) -> tf.Tensor:
    """Returns the status of each row of samples, given the mean log-probability of its text."""
    # One extra frame ensures that no reduction runs over an empty axis.
    frames = tf.signal.frame(tf.pad(rows.source, [[0, 0], [0, _FRAME]]), _FRAME, _FRAME)
    is_real = tf.sequence_mask(rows.lengths // _FRAME, tf.shape(frames)[1])
    levels = tf.where(is_real, tf.math.reduce_std(frames, axis=2), 0.0)  # [batch, frames]
    loudest = tf.reduce_max(levels, axis=1)
    mean = tf.reduce_sum(levels, axis=1) / tf.cast(tf.maximum(rows.lengths // _FRAME, 1), "float32")

    is_quiet = tf.cast(is_real & (levels < _FAINT_SHARE * loudest[:, None]), tf.int32)
    quiet_so_far = tf.cumsum(tf.pad(is_quiet, [[0, 0], [_LONG_PAUSE, 0]]), axis=1)
    quiet_in_window = quiet_so_far[:, _LONG_PAUSE:] - quiet_so_far[:, :-_LONG_PAUSE]
    has_pause = tf.reduce_any(quiet_in_window == _LONG_PAUSE, axis=1)
    is_faint_or_steady = (loudest < _FAINT_LEVEL) | (loudest < 1.3 * mean)
    return base.first_status(
        ((loudest > _SILENT_LEVEL) & (has_pause | is_faint_or_steady), base.UNFILTERED),
        ((log_probs < _DOUBTFUL) & processor.prompter.hallucinates, base.NOT_RETRIED),
    )


def of_text(
    processor: TextProcessor, language: str | None, text: tf.Tensor, *_: tf.Tensor
) -> tf.Tensor:
    """Returns the status of each row of `text`. `language` is None if it is unknown."""
    text, _rules = base.readable(text, 0)
    is_prose, body = _prose(processor, text)
    is_split = tf.fill(tf.shape(text), False)
    if processor.instruction and not processor.is_prose:
        is_split = _has_inner_end(body) | _contains(body, r"\n")
    elif processor.splits:
        is_split = _has_inner_end(_without_plain_stops(text) if language == "en" else text)
        is_split |= _contains(text, _WRAPPED)
    elif processor.is_prose:
        is_split = _contains(text, r"\n")
    signs = _character_class(_SIGNS)
    has_markup = _contains(body, "|".join([*_MARKUP, signs]))
    has_markup |= _contains(text, r"^\s*>>")
    return base.first_status(
        (is_prose & has_markup, base.MARKUP),
        (is_prose & (is_split | _contains(text, _ODD_SPACE)), base.SENTENCES),
    )


def of_sentences(
    processor: TextProcessor, source: tf.Tensor, output: tf.Tensor, any_languages: bool = False
) -> tf.Tensor:
    """Returns the status of each sentence of `source`, given its translation `output`. With
    `any_languages`, each row names its own."""
    if not (processor.is_prose or processor.instruction):
        return tf.fill(tf.shape(source), base.OK)
    source, output = (base.readable(text, 0)[0] for text in (source, output))
    is_prose, body = _prose(processor, source)
    without_units = tf.strings.regex_replace(body, capitals.UNIT_SYMBOL, " ")
    in_capitals = _contains(body, capitals.TWO_CAPITALS)
    in_capitals &= ~_contains(without_units, capitals.ORDINARY_WORD)
    has_own_languages = any_languages or not processor.is_prose
    languages = None if has_own_languages else (processor.language, processor.target_language)
    return base.first_status(
        (is_prose & in_capitals, base.CAPITALS),
        (is_prose & quantities.may_be_lost(body, output, languages), base.QUANTITY),
    )


def _prose(processor: TextProcessor, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns whether the pipeline handles each row as prose, and the text that it so handles."""
    if processor.is_prose or not processor.instruction:
        return tf.fill(tf.shape(text), processor.is_prose), text
    # The pipeline handles a line that starts with T5's `translate ...:` as prose.
    is_prose = _contains(text, f"^{processor.instruction}")
    is_prose &= ~_contains(text, r"^\s*(?i:summari)")
    body = tf.strings.regex_replace(text, f"^{processor.instruction}", "")
    return is_prose, tf.strings.strip(body)


def _without_plain_stops(text: tf.Tensor) -> tf.Tensor:
    """Removes the English full stops on which the graph and the pipeline are sure to agree."""
    rewrites = [
        (rf"((?:^|[\s(])(?:{ABBREVIATIONS}))\.( +\pL| +\pN)", r"\1\2"),  # Mr. J. Smith
        (r"([0-9])\.([0-9])", r"\1\2"),
        (rf"((?:^|[\s-]){SHORT_FORMS})\.", r"\1 ."),  # Hides these from the next rule.
        (rf"""((?:^|[\s-]){LAST_WORD})[.!?](["\x{{201d}})]? +["\x{{201c}}(]?\p{{Lu}})""", r"\1\2"),
    ]
    for pattern, rewrite in rewrites:
        for _ in range(2):  # Twice, since one match may take the first letter of the next.
            text = tf.strings.regex_replace(text, pattern, rewrite)
    return text


def _has_inner_end(text: tf.Tensor) -> tf.Tensor:
    """Returns whether a line continues after a character that may end a sentence."""
    ends = _character_class(r"[\p{Sentence_Terminal}\u2026]")
    last_end = rf"""(?m:{ends}+["'\p{{Pe}}\p{{Pf}}]*[ \r]*$)"""
    return _contains(tf.strings.regex_replace(text, last_end, ""), ends)


def _contains(text: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(text, f"(?s:.*)(?:{pattern})(?s:.*)")


@functools.cache
def _character_class(pattern: str) -> str:
    """Rewrites a character class as ranges, because RE2 lacks these Unicode properties."""
    every_character = "".join(map(chr, range(sys.maxunicode + 1)))
    runs = (run[0] for run in regex.finditer(f"{pattern}+", every_character))
    return "[" + "".join(rf"\x{{{ord(run[0]):x}}}-\x{{{ord(run[-1]):x}}}" for run in runs) + "]"
