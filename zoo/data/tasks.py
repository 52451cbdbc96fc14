"""The text-to-text tasks, each with a reader that formats its data as sources and targets."""

import itertools
import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.corpus import Corpus, Pair
from zoo.data.labelled import Label, canonical_labels, label_names, read_label_table, spellings
from zoo.data.lines import read_lines
from zoo.data.tables import TableRow, Wanted, optional_column, read_table
from zoo.data.trees import read_trees

logger = logging.getLogger(__name__)

Columns = Sequence[str] | None

MAX_BYTES = 1_000_000_000  # of a SQuAD file, which is read whole
NO_ANSWER = "unanswerable"
NO_LABEL = "-"
ESCAPES = {"(": "-LRB-", ")": "-RRB-"}
_TURNS_OF_CONTEXT = 4
_LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^][,'"\s][^][,]*)""")


def read_squad(path: Path) -> Iterator[tuple[int, str, str, list[str]]]:
    """Yields each question's line number, text, context paragraph and distinct answers."""
    if path.stat().st_size > MAX_BYTES:
        raise ZooError(f"{path}: larger than {MAX_BYTES:,} bytes; split it")
    content = path.read_bytes()
    lines, line = _question_lines(content), 1
    try:
        articles = json.loads(content)["data"]
        for paragraph in itertools.chain.from_iterable(x["paragraphs"] for x in articles):
            for entry in paragraph["qas"]:
                line = next(lines, line)
                answers = [answer["text"] for answer in entry["answers"]] or [NO_ANSWER]
                for text in (entry["question"], paragraph["context"], *answers):
                    check_text(text, f"{path}:{line}: a question, its context or its answer")
                yield line, entry["question"], paragraph["context"], list(dict.fromkeys(answers))
    except json.JSONDecodeError as error:
        raise ZooError(f"{path}:{error.lineno}: not valid JSON ({error.msg})") from None
    except KeyError as error:
        raise ZooError(f"{path}:{line}: SQuAD's key {error} is missing near here") from None
    except (TypeError, UnicodeDecodeError, RecursionError):
        raise ZooError(f"{path}:{line}: not UTF-8 JSON laid out as SQuAD's is") from None


def _question_lines(content: bytes) -> Iterator[int]:
    line, place = 1, 0
    for key in re.finditer(rb'"question"\s*:', content):
        line, place = line + content.count(b"\n", place, key.start()), key.start()
        yield line


class Task(NamedTuple):
    format: Callable[[Path, Columns], Iterator[Pair]]
    metric: str  # the score that chooses among checkpoints
    prefix: str = ""


def read_task(
    task: str, path: str | Path, columns: Columns = None, symbols: Sequence[str] = ()
) -> Corpus:
    """Reads a text-to-text task's data as pairs.

    Args:
        task: one of `TASKS`.
        path, columns: the file, and the names of a table's columns.
        symbols: for `multi_label`, the known labels; a number stands for one of them.

    Example:
        >>> from zoo import data
        >>> corpus = data.read_task("summarisation", "talks.jsonl", columns=["text", "summary"])
        >>> corpus.targets
        ['Ann is late.']
    """
    pairs = list(TASKS[task].format(Path(path).expanduser(), columns))
    if not pairs:
        raise ZooError(f"{path}: holds no examples")
    if task == "multi_label" and symbols:
        names = {symbol: symbol for symbol in symbols}
        if not all(symbol.isdecimal() or symbol == NO_LABEL for symbol in symbols):
            names = {str(i): symbol for i, symbol in enumerate(symbols)} | names
        rows = [[Label(names.get(x, x), pair.line) for x in pair.target.split()] for pair in pairs]
        known = canonical_labels(path, itertools.chain(*rows), [*symbols, NO_LABEL])
        targets = (" ".join(dict.fromkeys(known[label.name] for label in row)) for row in rows)
        pairs = [pair._replace(target=text) for pair, text in zip(pairs, targets, strict=True)]
    return Corpus(str(path), pairs)


def read_label_list(path: str | Path) -> list[str]:
    lines = "\n".join(map(str.strip, read_lines(Path(path).expanduser()))).rstrip().split("\n")
    if len(label_names(path, map(Label, lines, itertools.count(1)))) < len(lines):
        raise ZooError(f"{path}: names a label twice")
    return list(map(_one_word, lines))


def symbols_in(task: str, corpus: Corpus) -> list[str]:
    """Returns the labels in the corpus's targets, for a task that has labels."""
    pattern = {"parsing": r"\((\S+)", "multi_label": r"\S+"}.get(task)
    if pattern is None:
        return []
    return sorted({label for pair in corpus.pairs for label in re.findall(pattern, pair.target)})


def symbol_pieces(task: str | None, symbols: Sequence[str]) -> list[str]:
    """Returns the single token that spells each of the `symbols`."""
    return ["▁(" + x if task == "parsing" else "▁" + x for x in symbols]


def as_source(task: str | None, text: str) -> str:
    """Escapes the brackets in a parser's input, which is copied into a bracketed tree."""
    return text.translate(str.maketrans(ESCAPES)) if task == "parsing" else text


def check_task(task: str | None) -> None:
    if task not in (None, *TASKS):
        raise ZooError(f"a text model's task must be one of {', '.join(TASKS)}, not {task!r}")


def _summaries(path: Path, columns: Columns) -> Iterator[Pair]:
    texts = ("text", "dialogue", "document", "article", "source")
    summaries = ("summary", "summary1", "highlights", "abstract", "target")
    rows = list(_table(path, (texts, summaries), columns))
    more = (optional_column(path, [f"summary{n}"], [texts]) for n in itertools.count(2))
    further = [] if columns else list(itertools.takewhile(bool, more))
    for line, (text, summary) in rows:
        others = (column.get(line, "") for column in further)
        references = [summary, *filter(str.strip, others)]
        yield from (Pair(line, text, reference) for reference in references)


def _answers(path: Path, columns: Columns) -> Iterator[Pair]:
    if path.suffix.lower() == ".json" and not columns:
        questions = read_squad(path)
    else:
        rows = _table(path, (("question",), ("context",), ("answer",)), columns)
        questions = ((line, question, context, [x]) for line, (question, context, x) in rows)
    lacking = []  # Checked here, since the formatted source is never empty.
    for line, question, context, answers in questions:
        if not (question.strip() and context.strip()):
            lacking.append(line)
        yield from (Pair(line, f"question: {question} context: {context}", x) for x in answers)
    if lacking:
        logger.warning(
            f"{path}:{lacking[0]}: the question or its context is empty, in {len(lacking):,} in all"
        )


def _replies(path: Path, columns: Columns) -> Iterator[Pair]:
    """Pairs each later turn, without its speaker's name, with the few turns before it."""
    for line, (dialogue,) in _table(path, (("dialogue", "conversation", "dialog"),), columns):
        turns = [turn.strip() for turn in dialogue.split("\n") if turn.strip()]
        if len(turns) < 2:
            raise ZooError(f"{path}:{line}: a dialogue needs two turns or more, each on a new line")
        for i in range(1, len(turns)):
            before = " ".join(turns[max(i - _TURNS_OF_CONTEXT, 0) : i])
            yield Pair(line, before, re.sub(r"^\S{1,30}:\s+", "", turns[i]))


def _trees(path: Path, columns: Columns) -> Iterator[Pair]:
    if columns:
        raise ZooError("--columns does not apply to trees")
    trees = list(read_trees(read_lines(path), str(path)))
    # Most words of a treebank have a part of speech. Without those, "(VP runs)" is a phrase.
    tagged = sum(len(x.leaves()) for _, x in trees) > 0.9 * sum(len(x.words) for _, x in trees)
    for line, whole in trees:
        if not (tree := whole.simplified(tagged)).words:
            raise ZooError(f"{path}:{line}: this tree has only empty elements")
        yield Pair(line, " ".join(tree.words), str(tree))


def _label_sets(path: Path, columns: Columns) -> Iterator[Pair]:
    rows = [(line, text, _listed(cell)) for line, (text, cell) in read_label_table(path, columns)]
    canonical = spellings(path, (Label(name, line) for line, _, names in rows for name in names))
    for line, text, names in rows:
        # A set has no order, so it is always written in the same one.
        yield Pair(
            line, text, " ".join(sorted({_one_word(canonical[x]) for x in names})) or NO_LABEL
        )


def _listed(cell: str) -> list[str]:
    """Returns the labels in a cell, which may be a Python list, as pandas writes it."""
    names = re.split("[,;|]", cell)
    if re.fullmatch(r"\s*\[.*\]\s*", cell):
        names = ["".join(found) for found in _LIST_ITEM.findall(cell)]
    return [name.strip() for name in names if name.strip()]


def _one_word(label: str) -> str:
    return "_".join(label.split())


def _table(path: Path, wanted: Wanted, columns: Columns) -> Iterator[TableRow]:
    if columns and len(columns) != len(wanted):
        raise ZooError(f"--columns takes {','.join(names[0].upper() for names in wanted)}")
    return read_table(path, [[name] for name in columns] if columns else wanted, True)


TASKS = {
    "summarisation": Task(_summaries, "rouge_l", "summarize:"),
    "question_answering": Task(_answers, "f1"),
    "dialogue": Task(_replies, "perplexity", "reply:"),
    "parsing": Task(_trees, "bracket_f1"),
    "multi_label": Task(_label_sets, "micro_f1"),
}
