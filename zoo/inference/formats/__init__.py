"""The file formats that a translator reads, each with its own parser.

A format is a module with a `parse(content, context)` that returns a `ParsedFile`: see `base.py`.
`translating.py` runs a model on its pieces of prose, and checks the result.
"""

import importlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from zoo._core.errors import ZooError
from zoo.inference.formats.base import Context, ParsedFile

# Each format's module in this package, and the endings of its files' names.
FORMATS = {
    "lines": ("lines", ()),
    "text": ("text", ()),
    "markdown": ("markdown", (".md", ".markdown")),
    "html": ("html", (".html", ".htm", ".shtml")),
    "po": ("po", (".po", ".pot")),
    "json": ("json", (".json",)),
    "yaml": ("yaml", (".yaml", ".yml")),
    "srt": ("subtitles", (".srt",)),
    "vtt": ("subtitles", (".vtt",)),
    "ass": ("subtitles", (".ass", ".ssa")),
    "docx": ("docx", (".docx",)),
}
SUBTITLES = ("srt", "vtt", "ass")
# Files with a structure that no format here reads. `.cs`, `.pl` and `.ml` are left out, since
# corpora end in those codes of Czech, Polish and Malayalam.
_UNPARSED = """
    .adoc .bib .csv .epub .ini .ipynb .json5 .jsonl .mdx .ndjson .odp .ods .org .pdf .ppt
    .pptx .properties .resx .rst .sbv .strings .sub .svg .tex .tmx .toml .tsv .ttml .xhtml .xlf
    .xliff .xls .xlsx .xml .bash .bat .c .cc .cpp .css .dart .go .h .hpp .java .js .jsx .kt .lua
    .mjs .php .ps1 .py .r .rb .rs .scala .scss .sh .sql .swift .ts .tsx .vue
""".split()  # noqa: SIM905
_OTHER_WORD_FILES = (".doc", ".docm", ".dot", ".dotx", ".odt", ".rtf")
_SRT_START = re.compile(r"\d+\n\d+:\d\d:\d\d[,.]\d+ *-->")
_JSON_START = re.compile(r'\{\s*("[^"\n]*"\s*:|$)|\[\s*(\{\s*"|\{\s*$|"[^"\n]*"\s*[,\]]|$)')


def format_of(path: str | Path, given: str | None = None) -> str:
    """The `given` format, or else the one that the file's name declares, or else `"lines"`."""
    choices = ", ".join(FORMATS)
    if given is not None:
        if given not in FORMATS:
            raise ZooError(f"format must be one of {choices}, not {given!r}")
        return given
    ending = Path(str(path).lower().removesuffix(".gz")).suffix
    if ending in _OTHER_WORD_FILES:
        raise ZooError(f"{path}: there is no parser for {ending} files; save it as .docx")
    if ending in _UNPARSED:
        raise ZooError(
            f"{path}: there is no parser for {ending} files. The formats are {choices}; "
            "give --format lines to translate each line as it stands"
        )
    return next((name for name, (_, endings) in FORMATS.items() if ending in endings), "lines")


def check_not_structured(first_lines: Sequence[str], name: str) -> None:
    """Refuses input of no declared format that plainly is a subtitle file or JSON."""
    start = "\n".join(line.strip() for line in first_lines[:10]).lstrip()
    if start.startswith("WEBVTT"):
        found = "vtt"
    elif start.startswith("[Script Info]"):
        found = "ass"
    elif _SRT_START.match(start):
        found = "srt"
    elif _JSON_START.match(start):
        found = "json"
    else:
        return
    raise ZooError(
        f"{name} looks like {found.upper()}; give --format {found}, "
        "or --format lines to translate each line as it stands"
    )


def parser(name: str) -> Callable[[bytes, Context], ParsedFile]:
    """Imports a format only when it is wanted, since each brings a library."""
    try:
        return importlib.import_module(f"{__name__}.{FORMATS[name][0]}").parse
    except ModuleNotFoundError as error:  # A LiteRT export's requirements leave the parsers out.
        raise ZooError(f"{name} needs {error.name}; install the whole of seq2seq-zoo") from None
