"""Translates an SRT or WebVTT file by whole sentences, changing only the text of its cues."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.words import CLAUSE_END, WORD, space_between
from zoo.data.lines import read_lines
from zoo.inference.subtitles import Layout, wrap
from zoo.inference.text.markup import Marks
from zoo.inference.text.sentences import sentence_spans

_TIME = r"(?:(\d+):)?(\d\d?):(\d\d?)(?:[,.](\d{1,3}))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?!\S)")
_TAG = r"</?[A-Za-z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}"
_SPEAKER = r"[-\u2010-\u2015](?!\d)\s*|[A-Z][A-Z\d .'-]{1,24}:\s+|\[\d+\]\s*|(?:>>|&gt;&gt;)\s*"
_LEAD = re.compile(rf"(?:{_TAG}|{_SPEAKER}|[\s\u266a\u266b])*")
_LONGEST_PAUSE = 5.0  # seconds between two cues that one sentence may span
_LONGEST_SENTENCE = 300  # characters; captions without punctuation are cut at a cue's end


@dataclasses.dataclass
class _Part:
    """What one speaker says in one cue. Its `lead` and `tail` are styling, and never move."""

    cue: "_FileCue"
    lead: str
    text: str
    tail: str
    translation: str = ""


@dataclasses.dataclass
class _FileCue:
    line: int  # the number of its timing line
    start: float
    end: float
    lines: list[str] = dataclasses.field(default_factory=list)


def is_subtitles(path: str | None) -> bool:
    return Path(path or "").suffix.lower() in (".srt", ".vtt")


class SubtitleFile:
    def __init__(self, path: str) -> None:
        self._is_vtt = Path(path).suffix.lower() == ".vtt"
        self._items = list(_read(path, self._is_vtt))
        cues = [item for item in self._items if isinstance(item, _FileCue)]
        self._parts = [part for cue in cues for part in _parts(cue)]
        self._shares: list[tuple[str, list[tuple[_Part, int]]]] = []

    def sentences(self, language: str) -> list[tuple[int, str]]:
        """Returns the sentences to translate, each with the line number of its first cue."""
        self._shares = [x for run in _runs(self._parts) for x in _sentences(run, language)]
        return [(shares[0][0].cue.line, text) for text, shares in self._shares]

    def translated(
        self, translations: Sequence[str], layout: Layout, warn: Callable[[int, str], None]
    ) -> str:
        for translation, (_, shares) in zip(translations, self._shares, strict=True):
            pieces = _distributed(self._escaped(translation), [size for _, size in shares])
            for (part, _), piece in zip(shares, pieces, strict=True):
                part.translation += space_between(part.translation, piece) + piece
        by_cue = {k: list(x) for k, x in itertools.groupby(self._parts, lambda x: x.cue.line)}
        lines = []
        for item in self._items:
            if isinstance(item, str):
                lines.append(item)
                continue
            texts = (x.lead + x.translation + x.tail for x in by_cue.get(item.line, []))
            wrapped = [x for text in texts for x in _wrapped(text, layout.max_line_width)]
            lines += wrapped
            if len(wrapped) > layout.max_lines:
                warn(item.line, f"this cue now needs {len(wrapped)} lines")
        return "".join(line + "\n" for line in lines)

    def _escaped(self, text: str) -> str:
        """Escapes whatever a player would mistake for a timing or a tag."""
        text = re.sub(r"\s+", " ", text, flags=re.ASCII).strip(" ").replace("-->", "->")
        if not self._is_vtt:
            return text
        return re.sub(r"<(?!/?[A-Za-z\d][^<>]*>)", "&lt;", re.sub(r"&(?!#?\w+;)", "&amp;", text))


def _read(path: str, is_vtt: bool) -> Iterator[str | _FileCue]:
    """Yields the file's lines, with one `_FileCue` in place of the lines of each cue's text."""
    lines = list(read_lines(path))
    cue, has_cues = None, False
    for number, (line, following) in enumerate(itertools.pairwise([*lines, ""]), start=1):
        is_number = line.strip().isdigit() and "-->" in following
        if timing := _TIMING.match(line):
            start, end = _seconds(timing.groups()[:4]), _seconds(timing.groups()[4:])
            cue, has_cues = _FileCue(number, start, end), True
            yield from (line, cue)
        elif re.match(r"\s*\d+:[\d:.,]+\s*-+>|\s*-->", line):
            raise ZooError(f"{path}:{number}: cannot read this cue's times")
        elif cue and line.strip() and not is_number:
            cue.lines.append(line.strip())
        elif line.strip() and not (is_vtt or is_number):
            raise ZooError(f"{path}:{number}: this text is in no cue; is a blank line in the way?")
        else:
            # A cue's text may continue after a stray blank line; in WebVTT, only if it has spaces.
            has_timing = any("-->" in x for x in lines[number : number + 2])
            starts_cue = not following.strip() or has_timing
            continues = cue and not (is_number or starts_cue) and (line or not is_vtt)
            if not continues:
                cue = None
                yield line
    if not has_cues and any(x.strip() and not x.startswith("WEBVTT") for x in lines):
        raise ZooError(f"{path}: holds no cues")


def _seconds(fields: Sequence[str | None]) -> float:
    hours, minutes, seconds, fraction = (x or "0" for x in fields)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _parts(cue: _FileCue) -> Iterator[_Part]:
    texts: list[str] = []
    for line in cue.lines:
        if not texts or _starts_a_turn(line):
            texts.append("")
        texts[-1] += space_between(texts[-1], line) + line
    for text in texts:
        lead = _LEAD.match(text)[0]  # type: ignore[index]
        text, tail = re.sub(r"</([biu])> <\1>", " ", text[len(lead) :]), ""
        # Only a pair of tags around the whole text is styling. Other tags move with their words.
        for name in re.findall(r"<([A-Za-z]\w*)", lead):
            closed = re.search(f"</{name}>", text, re.IGNORECASE)
            if closed and closed.end() < len(text.rstrip(" \u266a\u266b")):
                at = lead.index(f"<{name}")
                lead, text = lead[:at], lead[at:] + text
                break
            if closed:
                text, tail = text[: closed.start()], text[closed.start() :] + tail
        yield _Part(cue, lead, text, tail)


def _starts_a_turn(text: str) -> bool:
    return bool(re.match(rf"(?:{_TAG})*?(?:{_SPEAKER}|<v[ .])", text))


def _runs(parts: list[_Part]) -> Iterator[list[_Part]]:
    """Groups the parts into runs that one sentence may span."""
    run: list[_Part] = []
    for part in (part for part in parts if part.text):
        if run:
            is_same = part.lead == run[-1].lead and re.search(r"\[\d|<v[ .]", part.lead)
            is_turn = _starts_a_turn(part.lead) and not is_same
            is_sound = any(re.fullmatch(r"[\[(].*[\])]", x.text) for x in (part, run[-1]))
            if is_turn or is_sound or part.cue.start - run[-1].cue.end > _LONGEST_PAUSE:
                yield run
                run = []
        run.append(part)
    if run:
        yield run


def _sentences(run: list[_Part], language: str) -> Iterator[tuple[str, list[tuple[_Part, int]]]]:
    """Yields each sentence, and how many of its characters lie in each part."""
    marks, text, spans = Marks(), "", []
    for part in run:
        hidden = marks.hide(part.text)
        text += space_between(text, hidden) + hidden
        spans.append((len(text) - len(hidden), len(text)))
    ends = [end for _, end in spans]
    starts = [0]
    for (_, end), (start, _) in itertools.pairwise(sentence_spans(text, marks, language)):
        starts.append(min(start, ends[np.searchsorted(ends, end)]))  # Keep a list item's number.
    starts.append(len(text))
    for start, end in itertools.pairwise(starts):
        shares: list[tuple[_Part, int]] = []
        for i in range(np.searchsorted(ends, start, "right"), len(run)):
            if (size := min(end, ends[i]) - max(start, spans[i][0])) > 0:
                shares.append((run[i], size))
            is_last = ends[i] >= end
            if shares and (is_last or ends[i] - start > _LONGEST_SENTENCE):
                yield marks.show(text[start : min(end, ends[i])]).strip(), shares
                start, shares = ends[i], []
            if is_last:
                break


def _distributed(text: str, sizes: list[int]) -> list[str]:
    """Cuts `text` into pieces in proportion to `sizes`, at punctuation where there is some near."""
    if len(sizes) == 1:
        return [text]
    plain, restore = _untagged(text)
    words, cuts = list(WORD.finditer(plain)), [0]
    for done, share in enumerate(np.cumsum(sizes[:-1]) / sum(sizes), start=1):
        choices = range(cuts[-1] + 1, len(words) - (len(sizes) - done) + 1)
        distances = {i: abs(words[i].start() - share * len(plain)) for i in choices}
        costs = [distances[i] - (12 if CLAUSE_END.search(words[i - 1][0]) else 0) for i in choices]
        if not costs:  # With fewer words than cues, every cue shows the whole text.
            return [text] * len(sizes)
        cuts.append(choices[int(np.argmin(costs))])
    ends = itertools.pairwise([*(words[i].start() for i in cuts), len(plain)])
    return _balanced(restore([plain[start:end].strip() for start, end in ends]))


def _balanced(pieces: list[str]) -> list[str]:
    """Closes the tags that are open at the end of each piece, and reopens them in the next."""
    opened: list[tuple[str, str]] = []
    for i, piece in enumerate(pieces):
        lead = "".join(tag for tag, _ in opened)
        for tag, slash, name in re.findall(r"(<(/?)([A-Za-z]\w*)[^<>]*>)", piece):
            opened = opened[:-1] if slash else [*opened, (tag, name)]
        closed = opened if i + 1 < len(pieces) else []
        pieces[i] = lead + piece + "".join(f"</{name}>" for _, name in reversed(closed))
    return pieces


def _wrapped(text: str, width: int) -> list[str]:
    plain, restore = _untagged(text)
    if not plain:
        return [text] if text else []
    return restore(wrap(plain, width))


def _untagged(text: str) -> tuple[str, Callable[[list[str]], list[str]]]:
    """Returns the visible text, and a function that puts the tags back into its pieces."""
    visible, written, pending_tags = "", list[str](), ""
    for tag, sign in re.findall(rf"({_TAG})|(&#?\w+;|.)", text):
        if tag.startswith("</") and written and not pending_tags:
            written[-1] += tag
        elif tag:
            pending_tags += tag
        elif sign in " \t":
            visible += " "
        else:
            visible += "&" if len(sign) > 1 or sign.isspace() else sign
            written.append(pending_tags + sign)
            pending_tags = ""
    written[-1:] = [last + pending_tags for last in written[-1:]]

    def restore(pieces: list[str]) -> list[str]:
        signs = iter(written)
        return [re.sub(r"\S", lambda _: next(signs), piece) for piece in pieces]

    return " ".join(visible.split()), restore
