"""Questions and answers in SQuAD's JSON (Rajpurkar et al. 2016)."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.validation import check_text

MAX_BYTES = 1_000_000_000
NO_ANSWER = "unanswerable"


def read_squad(path: Path) -> Iterator[tuple[int, str, str, list[str]]]:
    """Each question's line, its text, its paragraph, and its different answers."""
    if path.stat().st_size > MAX_BYTES:
        raise ZooError(f"{path}: larger than {MAX_BYTES:,} bytes; split it")
    content = path.read_bytes()
    lines, line = _question_lines(content), 1
    try:
        for paragraph in (
            x for article in json.loads(content)["data"] for x in article["paragraphs"]
        ):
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
