"""`help()` is the API reference, so each docstring must give its arguments and an example.

A docstring ends with an `Example:` section. That is a doctest with its own imports, or the line
"See `zoo.PACKAGE.NAME`.", which points to a name whose example covers both.
"""

import ast
import builtins
import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import pydoc
import re
import wave
from pathlib import Path

import pytest

PACKAGES = ["", ".data", ".decoding", ".explain", ".export", ".inference", ".layers", ".models"]
PACKAGES += [".training", ".training.recipe"]
# Keras's own protocols, which its documentation covers. A layer's class describes its `call`.
INHERITED = {
    *("build", "get_config", "from_config", "compute_mask", "compute_output_shape"),
    *("compute_output_spec", "get_compile_config", "compile_from_config", "compute_metrics"),
}
USUAL = {"self", "cls", "training", "args", "kwargs"}


def ours(kind):
    return [parent for parent in kind.__mro__ if parent.__module__.startswith("zoo")]


def unexplained(function, text):
    names = set(inspect.signature(function).parameters) - USUAL
    return sorted(name for name in names if not re.search(rf"\b{name}\b", text))


def gaps(name, value):
    if not (value.__doc__ or "").strip() or value.__doc__.startswith(f"{value.__name__}("):
        yield f"{name} has no docstring"
    elif not inspect.isclass(value):
        yield from (f"{name}({x})" for x in unexplained(value, value.__doc__))
    if not inspect.isclass(value):
        return
    about = " ".join(parent.__doc__ or "" for parent in ours(value))
    is_record = dataclasses.is_dataclass(value) or issubclass(value, tuple)
    if is_record or any("__init__" in vars(parent) for parent in ours(value)):
        maker = value if is_record else value.__init__
        yield from (f"{name}({x})" for x in unexplained(maker, about))
    for key in sorted({key for parent in ours(value) for key in vars(parent)} - INHERITED):
        member = getattr(value, key, None)
        is_public = key == "__call__" or not key.startswith("_")
        if is_public and (inspect.isfunction(member) or inspect.ismethod(member)):
            text = (
                f"{member.__doc__ or ''} {about * (key == 'call')}"
                if key == "call"
                else inspect.getdoc(member)
            )
            if not text:
                yield f"{name}.{key} has no docstring"
            else:
                yield from (f"{name}.{key}({x})" for x in unexplained(member, text))
            if key == "call" and not re.search(r"`\(?\w* ?\[", text):
                yield f"{name} gives no shapes"


@pytest.mark.parametrize("path", PACKAGES, ids=lambda x: f"zoo{x}")
def test_every_public_name_explains_its_arguments(path):
    package = importlib.import_module(f"zoo{path}")
    values = {name: getattr(package, name) for name in package.__all__}
    found = [x for name, value in values.items() if callable(value) for x in gaps(name, value)]
    assert not found, "\n".join(found)


def test_a_missing_argument_is_found():
    def pad(rows, width):
        """Pads the `rows`."""

    assert list(gaps("pad", pad)) == ["pad(width)"]


def public_names():
    """Maps the full name of each public class and function to its docstring."""
    found = {}
    for path in PACKAGES:
        package = importlib.import_module(f"zoo{path}")
        for name in package.__all__:
            if callable(value := getattr(package, name)):
                found[f"zoo{path}.{name}"] = inspect.cleandoc(value.__doc__ or "")
    return found


def code_of(docstring):
    section = docstring.partition("\nExample:\n")[2]
    return "".join(example.source for example in doctest.DocTestParser().get_examples(section))


def has_example(name, docstrings):
    pointer = re.search(r"\nExample:\n +See `([\w.]+)`\.$", docstrings[name])
    if not pointer:
        return bool(code_of(docstrings[name]))
    shared = docstrings.get(pointer[1], "")
    return bool(code_of(shared) and re.search(rf"\b{name.rpartition('.')[2]}\b", shared))


DOCSTRINGS = public_names() | {"zoo": importlib.import_module("zoo").__doc__}
EXAMPLES = [name for name, docstring in DOCSTRINGS.items() if code_of(docstring)]
# These examples train, export, download, trace a network or define flags, so they are only read.
NOT_RUN = re.compile(
    r"zoo\.(export\..*|data\.download_multi30k|models\.Seq2Seq"
    r"|explain\.(?!alignment_error_rate|attention_maps).*"
    r"|inference\.(Chat|Describer|Detector|Predictor|\w+Model)"
    r"|training\.(?!Metric|TrainingSettings|Validator|evaluate$|evaluate_speech).*)"
)
# The files that the examples read, besides a second of silence in talk.wav.
FILES = {
    "pairs.tsv": "A dog runs.\tEin Hund rennt.\nA man sleeps.\tEin Mann schläft.\n",
    "reviews.csv": "text,label\nA fine film,positive\nA dull film,negative\n",
    "words.tsv": "Dogs\tNOUN\nrun\tVERB\n\nCats\tNOUN\nsleep\tVERB\n",
    "talks.jsonl": '{"text": "Ann: I missed the bus.", "summary": "Ann is late."}\n',
    "clips.tsv": "audio\ttext\ntalk.wav\tyes\n",
}


def test_every_public_name_has_an_example():
    assert [name for name in DOCSTRINGS if not has_example(name, DOCSTRINGS)] == []


def test_a_missing_example_or_a_false_pointer_is_found():
    docstrings = {
        "zoo.pad": "Pads.\n\nExample:\n    >>> unpad(pad([1]))",
        "zoo.unpad": "Unpads.\n\nExample:\n    See `zoo.pad`.",
        "zoo.bare": "Has no example.",
        "zoo.unrelated": "Is not in that example.\n\nExample:\n    See `zoo.pad`.",
        "zoo.lost": "Points to nothing.\n\nExample:\n    See `zoo.gone`.",
    }
    assert [x for x in docstrings if has_example(x, docstrings)] == ["zoo.pad", "zoo.unpad"]


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text, "utf-8")
    with wave.open("talk.wav", "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(32_000))


@pytest.mark.parametrize("name", [name for name in EXAMPLES if not NOT_RUN.fullmatch(name)])
def test_example_runs(name, example_files):
    example = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {"__name__": name}, name, "", 0)
    report = []
    results = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert results.attempted and not results.failed, "".join(report)


def check_without_running(code):
    """Raises unless each name in `code` is defined, and each call of an imported name binds."""
    nodes = list(ast.walk(ast.parse(code)))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            exec(ast.unparse(node), imported)

    names = [node for node in nodes if isinstance(node, ast.Name)]
    defined = {*imported, *vars(builtins)}
    defined |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    defined |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    defined |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    if undefined := {node.id for node in names} - defined:
        raise NameError(min(undefined))

    for call in (node for node in nodes if isinstance(node, ast.Call)):
        callee = ast.unparse(call.func)
        if re.fullmatch(r"[\w.]+", callee) and callee.partition(".")[0] in imported:
            function = eval(callee, imported)
            if function.__module__.startswith("zoo"):
                keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
                inspect.signature(function).bind(*call.args, **keywords)


@pytest.mark.parametrize("name", [name for name in EXAMPLES if NOT_RUN.fullmatch(name)])
def test_example_fits_the_signatures(name):
    check_without_running(code_of(DOCSTRINGS[name]))


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("data.read_pairs()", TypeError),
        ("data.read_pairs('a.tsv', column='text')", TypeError),
        ("data.read_pears('a.tsv')", AttributeError),
        ("data.read_pairs(path)", NameError),
    ],
)
def test_a_wrong_example_is_found(line, error):
    with pytest.raises(error):
        check_without_running(f"from zoo import data\n{line}")


@pytest.mark.parametrize("path", PACKAGES, ids=lambda x: f"zoo{x}")
def test_each_package_says_where_to_start(path):
    package = importlib.import_module(f"zoo{path}")
    start = re.search(r"Start with `([\w.]+)`", package.__doc__)
    assert start and (start[1] in package.__all__ or start[1] in DOCSTRINGS)


def test_docstrings_send_help_to_names_that_exist():
    names = re.findall(r"help\((zoo[\w.]*)\)", "\n".join(DOCSTRINGS.values()))
    assert names and all(pkgutil.resolve_name(name).__doc__ for name in names)


def test_help_on_a_loaded_model_shows_its_options_example_and_methods(translator):
    page = pydoc.plain(pydoc.render_doc(translator))
    assert all(x in page for x in ("beam_size", ">>> translator(", "translate_file(self"))
