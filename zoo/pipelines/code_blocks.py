"""Follows a file's lines through the blocks that are no prose."""

import re

_MARKER = r"(?:[-*+]|\d{1,3}[.)]) "
_FENCE = re.compile(rf"[\s>]*(?:{_MARKER})?\s*(`{{3,}}|~{{3,}})[^`~]*$")
# A code span opens nothing. The last choice is a tag that goes on in the next line.
_OPENING = re.compile(
    r"`[^`]*`|<(!--|(?:pre|script|style)\b)"
    r"|<(?:(?:a|div|img|input|p|span)\s*|[a-z]\w*\s+[\w:-]+=[^<>]*)$",
    re.IGNORECASE,
)


class CodeBlocks:
    """Front matter, fenced code, and HTML's scripts, comments and tags of several lines. Indented
    lines count only in `markdown`: other text indents its prose.

    Attributes:
        opened: the number of the line that began the block that is still open, or 0.
    """

    def __init__(self, markdown: bool = False) -> None:
        self.opened, self._end, self._markdown = 0, re.compile(""), markdown
        self._in_list, self._may_indent = False, True

    def split(self, line: str, number: int) -> tuple[str, str, str]:
        """What to keep at the line's start, its prose, and what to keep at its end."""
        start = 0
        if self.opened:
            if not (end := self._end.search(line)):
                return line, "", ""
            self.opened, start = 0, len(line) - len(line[end.end() :].lstrip())
        elif fence := _FENCE.match(line) or (
            number == 1 and re.fullmatch(r"(---|\+\+\+)\s*", line)
        ):
            self.opened = number
            self._end = re.compile(rf"^[\s>]*{re.escape(fence[1])}+\s*$")
            return line, "", ""
        elif self._is_indented_code(line):
            return line, "", ""
        at = start
        while found := _OPENING.search(line, at):
            at, name = found.end(), found[1]
            if not found[0].startswith("`"):
                self._end = re.compile(
                    "-->" if name == "!--" else f"(?i)</{name}>" if name else ">"
                )
                if not (end := self._end.search(line, at)):
                    self.opened, stop = number, max(len(line[: found.start()].rstrip()), start)
                    return line[:start], line[start:stop], line[stop:]
                at = end.end()
        return line[:start], line[start:], ""

    def _is_indented_code(self, line: str) -> bool:
        is_indented, is_blank = line.startswith(("    ", "\t")), not line.strip()
        is_code = self._markdown and is_indented and self._may_indent and not self._in_list
        if not (is_blank or is_indented):
            self._in_list = bool(re.match(rf" *{_MARKER}", line)) or (
                self._in_list and line[0] == " "
            )
        self._may_indent = is_blank or is_code
        return is_code
