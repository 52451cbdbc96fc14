"""SRT, WebVTT and ASS: cues are translated by whole sentences, and only their text changes.

A cue's lines are grouped into turns, and turns into runs that a sentence may span. Each sentence
is a piece. Its translation is shared among the turns that it came from.
"""

import bisect
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo._core.words import space_between
from zoo.inference.formats import cue_layout
from zoo.inference.formats.base import Context, Inline, Parts, Piece, Warn
from zoo.inference.formats.cue_layout import Visible, stripped
from zoo.inference.formats.cue_markup import Markup, Text, closers, is_a, is_time, paired, tags_of
from zoo.inference.formats.cues import Cue, read_cues, read_times, stray_lines
from zoo.inference.formats.splicing import NEWLINE, Edit, Line, TextFile
from zoo.inference.text.markup import Mark
from zoo.inference.text.sentences import sentence_spans

# Patterns and the sentence splitter see a private character for each tag: see `_view`.
_SIGNS = {"open": "\U000f0000", "close": "\U000f0001", "point": "\U000f0002", "word": "\U000f0003"}
_MARKS = {sign: Mark("", kind) for kind, sign in _SIGNS.items()}  # type: ignore[arg-type]
_TAG = f"[{_SIGNS['open']}{_SIGNS['close']}{_SIGNS['point']}]"
_SPEAKER = r"[-\u2010-\u2015](?!\d)\s*|[A-Z][A-Z\d .'-]{1,24}:\s+|\[\d+\]\s*|>>\s*"
_LEAD = re.compile(rf"(?:{_TAG}|{_SPEAKER}|[\s\u266a\u266b])*+")
_TAIL = re.compile(rf"(?:{_TAG}|[\s\u266a\u266b])*+")  # It is matched against the reversed text.
_SPACES = re.compile(r"[^\S\xa0\u202f\u3000]+")
_LONGEST_PAUSE = 5.0  # seconds between two cues that one sentence may span
_LONGEST_REPEAT_PAUSE = 1.0  # seconds after which the same line is said again, and not still shown
_LONGEST_SENTENCE = 300  # characters; captions without punctuation are cut at a cue's end


@dataclasses.dataclass(eq=False)
class _Turn:
    """What one speaker says in one cue, or one line of rolling captions.

    Attributes:
        lead, tail: styling and a speaker's label, which never move.
        timed: what lies between them.
        text: that without its word times.
        original: the turn of an earlier cue that this one shows again.
    """

    cue: Cue
    lines: list[Line]
    lead: Text
    timed: Text
    text: Text
    tail: Text
    is_rolling: bool
    original: "_Turn | None" = None


class _Sentence(NamedTuple):
    text: Text
    shares: list[tuple[_Turn, Text]]  # its part of each turn


class Subtitles:
    def __init__(self, content: bytes, context: Context) -> None:
        self._context = context
        self._file = file = TextFile(content, context.name)
        self._cues = read_cues(file, context.format)
        self._times = read_times(file, context.format)
        self._markup = Markup(context.format, file.text, file.newline)
        self._texts = {x: self._markup.read(x.text) for cue in self._cues for x in cue.lines}

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        return [Piece(x.shares[0][0].cue.line, x.text) for x in self._sentences]

    def render(self, translations: Sequence[Parts | None], warn: Warn) -> bytes:
        if self._context.format == "vtt":
            for line in stray_lines(self._file, self._cues):
                warn(line, "this text is in no cue, so it is neither shown nor translated")
        texts = self._translated_turns(translations)
        layout = self._context.layout
        edits, too_wide = [], []
        for cue, turns in itertools.groupby(self._turns, lambda turn: turn.cue):
            line_count, has_changed = 0, False
            for turn in turns:
                if (turn.original or turn) not in texts:
                    line_count += len(turn.lines)
                    continue
                text = self._laid_out(turn, texts[turn.original or turn])
                written = self._markup.written(text)
                edits.append(Edit(turn.lines[0].start, turn.lines[-1].end, written))
                line_count += text.count("\n") + 1
                has_changed = True
                if turn.is_rolling and len(Visible(text).characters) > layout.max_line_width:
                    too_wide.append(cue.line)
            if has_changed and line_count > layout.max_lines and not cue.is_sign:
                warn(cue.line, f"this cue now needs {line_count} lines")
        if too_wide:
            warn(
                too_wide[0],
                f"rolling captions keep their lines, so {len(set(too_wide))} cues from here on "
                f"are wider than {layout.max_line_width} characters",
            )
        return self._file.edited(edits)

    def structure(self) -> object:
        """The times, all that lies outside the cues' text, and the tags that are in use."""
        edits = [Edit(x.lines[0].start, x.lines[-1].end, "\0") for x in self._cues if x.lines]
        tags = {tag.text for text in self._texts.values() for tag in tags_of(text)}
        return self._times, self._file.edited(edits), tags

    @functools.cached_property
    def _turns(self) -> list[_Turn]:
        turns: list[_Turn] = []
        for track in _tracks(self._cues):
            for chain in self._chains(track):
                turns += self._turns_of(chain)
        return turns

    @functools.cached_property
    def _sentences(self) -> list[_Sentence]:
        language = self._context.source_language
        sentences = [x for run in _runs(self._turns) for x in _sentences(run, language)]
        return sorted(sentences, key=lambda sentence: sentence.shares[0][0].cue.line)

    def _chains(self, cues: list[Cue]) -> list[list[tuple[Cue, int]]]:
        """Groups cues that start with the last lines of the one before, each with how many."""
        chains: list[list[tuple[Cue, int]]] = []
        before: list[str] = []
        for index, cue in enumerate(cues):
            shown = [Visible(self._texts[line]).characters.strip() for line in cue.lines]
            repeated = 0
            if index and cue.start - cues[index - 1].end <= _LONGEST_REPEAT_PAUSE:
                counts = range(min(len(before), len(shown), 10), 0, -1)
                repeated = next((n for n in counts if before[-n:] == shown[:n]), 0)
            if not repeated:
                chains.append([])
            chains[-1].append((cue, repeated))
            before = shown
        return chains

    def _turns_of(self, chain: list[tuple[Cue, int]]) -> Iterator[_Turn]:
        # Unless lines roll, the chain is one cue, or one that is shown several times.
        size = len(chain[0][0].lines)
        is_rolling = any(not repeated == len(cue.lines) == size for cue, repeated in chain[1:])
        before: list[_Turn] = []
        for cue, repeated in chain:
            is_by_line = is_rolling or cue.is_sign
            groups = [[line] for line in cue.lines] if is_by_line else self._by_speaker(cue)
            turns = [self._turn(cue, lines, is_rolling) for lines in groups]
            originals = before[-repeated:] if repeated else []
            for turn, original in zip(turns, originals, strict=False):
                if Visible(turn.text).characters == Visible(original.text).characters:
                    turn.original = original.original or original
            yield from turns
            before = turns

    def _by_speaker(self, cue: Cue) -> list[list[Line]]:
        groups = [[cue.lines[0]]]
        for previous, line in itertools.pairwise(cue.lines):
            gap = self._file.text[previous.end : line.start]
            has_blank_line = len(NEWLINE.findall(gap)) + gap.count("\\") > 1
            if has_blank_line or _starts_a_turn(self._texts[line]):
                groups.append([])
            groups[-1].append(line)
        return groups

    def _turn(self, cue: Cue, lines: list[Line], is_rolling: bool) -> _Turn:
        whole: Text = []
        for line in lines:
            _extend(whole, self._texts[line])
        whole = _merged(paired(whole))
        start, end = _spoken_span(whole)
        timed = whole[start:end]
        text = stripped([item for item in timed if not is_time(item)])
        return _Turn(cue, lines, whole[:start], timed, text, whole[end:], is_rolling)

    def _translated_turns(self, translations: Sequence[Parts | None]) -> dict[_Turn, Text]:
        """The new text of each turn that has any."""
        texts: dict[_Turn, Text] = {}
        changed: set[_Turn] = set()
        for sentence, parts in zip(self._sentences, translations, strict=True):
            turns, shares = zip(*sentence.shares, strict=True)
            if parts is not None and _spelt_out(parts) != sentence.text:
                text = _as_text(parts, sentence.text)
                sizes = [len(Visible(share).characters) or 1 for share in shares]
                shares = tuple(cue_layout.distributed(text, sizes))
                changed.update(turns)
            for turn, share in zip(turns, shares, strict=True):
                _extend(texts.setdefault(turn, []), share)
        return {turn: texts[turn] for turn in changed}

    def _laid_out(self, turn: _Turn, text: Text) -> Text:
        """A turn's translation with its styling, its word times and its line breaks."""
        tags = [index for index, item in enumerate(turn.timed) if is_time(item)]
        if turn.original and _styling(turn.original.text) != _styling(turn.text):
            # The line is shown again with other styling, such as the next word highlighted.
            text = [item for item in text if not is_a(item, "open", "close", "point")]
            tags = [i for i, x in enumerate(turn.timed) if is_a(x, "open", "close", "point")]
        text = turn.lead + cue_layout.with_tags_laid_over(text, turn.timed, tags) + turn.tail
        text = cue_layout.with_timed_spans(text)
        if turn.is_rolling or turn.cue.is_sign:
            return text
        # A player wraps ASS by itself, so a line break there is its author's choice.
        least_lines = len(turn.lines) if self._context.format == "ass" else 1
        return cue_layout.wrapped(text, self._context.layout.max_line_width, least_lines)


def _view(text: Text) -> str:
    return "".join(item if isinstance(item, str) else _SIGNS[item.kind] for item in text)


def _styling(text: Text) -> object:
    """Equal for texts that have the same tags in the same places."""
    return _view(text), tags_of(text)


def _extend(text: Text, more: Text) -> None:
    """Adds `more` to `text`, after a space if its script has them."""
    last = next((item for item in reversed(text) if isinstance(item, str)), "a" if text else "")
    first = next((item for item in more if isinstance(item, str)), "a" if more else "")
    if last != " ":
        text += space_between(last, first)
    text += more


def _tracks(cues: list[Cue]) -> list[list[Cue]]:
    """Layers and signs are shown beside the speech, so they must not interrupt its sentences."""
    tracks: dict[tuple[str, bool], list[Cue]] = {}
    for cue in cues:
        if cue.lines:
            tracks.setdefault((cue.layer, cue.is_sign), []).append(cue)
    return list(tracks.values())


def _merged(text: Text) -> Text:
    """Makes one pair of tags of `<i>one</i> <i>two</i>`, as each line of a cue often has."""
    opener_of = {closer: opener for opener, closer in closers(text).items()}
    dropped = set()
    for found in re.finditer(f"{_SIGNS['close']} {_SIGNS['open']}", _view(text)):
        closer, next_opener = found.start(), found.end() - 1
        if closer in opener_of and is_a(text[next_opener], "open"):
            first, second = tags_of([text[opener_of[closer]], text[next_opener]])
            if first == second and first.role == "start":
                dropped |= {closer, next_opener}
    return [item for index, item in enumerate(text) if index not in dropped]


def _spoken_span(text: Text) -> tuple[int, int]:
    """What lies between a turn's lead and its tail. Only a pair of tags around all of that is
    styling. Other pairs move with their words."""
    view = _view(text)
    start = _LEAD.match(view).end()  # type: ignore[union-attr]
    end = len(view) - _TAIL.match(view[start:][::-1]).end()  # type: ignore[union-attr]
    if start == end:
        return start, end
    pairs = closers(text).items()
    while True:
        divided = [x for x in pairs if (start <= x[0] < end) != (start <= x[1] < end)]
        if not divided:
            return start, end
        start = min(start, *(opener for opener, _ in divided))
        end = max(end, *(closer + 1 for _, closer in divided))


def _starts_a_turn(text: Text) -> bool:
    leading_tags = list(itertools.takewhile(lambda item: isinstance(item, Inline), text))
    has_voice = any(tag.role == "start" and tag.name == "v" for tag in tags_of(leading_tags))
    return has_voice or bool(re.match(_SPEAKER, _view(text[len(leading_tags) :])))


def _runs(turns: list[_Turn]) -> list[list[_Turn]]:
    """Groups the turns into runs that one sentence may span."""
    runs: list[list[_Turn]] = []
    before, shown_until = None, 0.0
    for turn in (turn for turn in turns if turn.text):
        if not turn.original:
            follows_pause = turn.cue.start - shown_until > _LONGEST_PAUSE
            if before is None or follows_pause or not _may_continue(before, turn):
                runs.append([])
            runs[-1].append(turn)
            before = turn
        shown_until = turn.cue.end
    return runs


def _may_continue(before: _Turn, turn: _Turn) -> bool:
    if _stands_alone(before) or _stands_alone(turn) or turn.cue.start < before.cue.start:
        return False
    if (turn.cue.layer, turn.cue.speaker) != (before.cue.layer, before.cue.speaker):
        return False
    # A dash means another speaker, but a name that is repeated means the same one.
    is_named = re.search(r"\[\d", _view(turn.lead)) or any(
        x.name == "v" for x in tags_of(turn.lead)
    )
    is_same = _styling(turn.lead) == _styling(before.lead)
    return bool(is_named and is_same) or not _starts_a_turn(turn.lead)


def _stands_alone(turn: _Turn) -> bool:
    """Whether it is a sign or a sound, or has a tag that must not move to another cue."""
    is_sound = re.fullmatch(r"[\[(].*[\])]", _view(turn.text))
    return turn.cue.is_sign or bool(is_sound) or any(is_a(item, "point") for item in turn.text)


def _sentences(run: list[_Turn], language: str) -> Iterator[_Sentence]:
    text: Text = []
    starts, ends = [], []  # of each turn in `text`
    for turn in run:
        _extend(text, turn.text)
        starts.append(len(text) - len(turn.text))
        ends.append(len(text))
    depths = list(itertools.accumulate(is_a(x, "open") - is_a(x, "close") for x in text))
    cuts = [0]
    for (_, end), (start, _) in itertools.pairwise(sentence_spans(_view(text), _MARKS, language)):
        cut = min(start, ends[bisect.bisect_left(ends, end)])
        # No piece ends inside a pair of tags, or at a dot such as that in "www.Example.org".
        is_in_a_word = start == end and _view(text[cut - 1 : cut + 1]).isascii()
        if not depths[cut - 1] and not is_in_a_word:
            cuts.append(cut)
    for start, end in itertools.pairwise([*cuts, len(text)]):
        shares = []
        for index in range(bisect.bisect(ends, start), len(run)):
            stop = min(end, ends[index])
            if share := stripped(text[max(start, starts[index]) : stop]):
                shares.append((run[index], share))
            if shares and (stop == end or stop - start > _LONGEST_SENTENCE):
                yield _Sentence(stripped(text[start:stop]), shares)
                start, shares = stop, []
            if stop == end:
                break


def _spelt_out(parts: Parts) -> Text:
    text: Text = []
    for part in parts:
        text += part if isinstance(part, str) else [part]
    return text


def _as_text(parts: Parts, source: Text) -> Text:
    """A translation on one line. Tags that have no partner are put in the order of the `source`,
    since each changes the style from there on."""
    points = (item for item in source if is_a(item, "point"))
    text: Text = []
    for part in parts:
        if isinstance(part, str):
            text += _SPACES.sub(" ", part)
        else:
            text.append(next(points) if part.kind == "point" else part)
    if not Visible(text).characters.strip() and Visible(source).characters.strip():
        raise ZooError("the translation is empty")
    return stripped(text)


parse = Subtitles
