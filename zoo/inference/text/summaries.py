"""Answers texts that are not translated: whole, or for a summariser in parts if need be."""

import itertools
from collections.abc import Iterator, Sequence

from zoo.data.processors.text import TextProcessor
from zoo.inference.drafts import part_of
from zoo.inference.text.documents import Answer, Line
from zoo.inference.text.search import Searcher, TextRequest, joined_translation
from zoo.inference.text.sentences import fitting, sentence_spans


def answer(lines: Sequence[Line], search: Searcher) -> list[Answer]:
    """A text that does not fit is replaced by the summaries of its parts, until it does."""
    texts, warnings = [line.text for line in lines], [list(_unreadable(line)) for line in lines]
    while parts := [
        (i, part, TextRequest(line.processor, line.processor.ids(chunk), [], (line.number, part)))
        for i, line in enumerate(lines)
        if len(line.processor.ids(texts[i])) > line.processor.room
        for part, chunk in enumerate(_chunks(texts[i], line.processor), start=1)
    ]:
        summaries = zip(parts, search([request for *_, request in parts]), strict=True)
        for i, own in itertools.groupby(summaries, lambda x: x[0][0]):
            # At most a quarter of the room each, so that the text shrinks whatever the model does.
            processor = lines[i].processor
            kept = [processor.decode(x[0].tokens[: processor.room // 4]) for _, x in own]
            if texts[i] is lines[i].text:
                warnings[i].append(
                    f"it is too long for the model, so its {len(kept)} parts were summarised, "
                    "and then their summaries"
                )
            texts[i] = " ".join(kept)
    requests = [
        TextRequest(
            line.processor,
            line.processor.ids(text),
            line.forced,
            (line.number, 0),
            line.draft and part_of(line.draft, 0, 1),
        )
        for line, text in zip(lines, texts, strict=True)
    ]
    found = iter(search([request for request in requests if request.ids]))
    answers = []
    for request, own_warnings in zip(requests, warnings, strict=True):
        outputs = [joined_translation("", [])]
        if request.ids:
            outputs = [joined_translation(output.text, [output]) for output in next(found)]
        answers.append(Answer(outputs, own_warnings))
    return answers


def _unreadable(line: Line) -> Iterator[str]:
    spells = line.processor.spells
    if not spells(line.text) and (words := [x for x in line.text.split() if not spells(x)]):
        words = list(dict.fromkeys(words))
        yield f"the model cannot read all of {' '.join(words)!r:.80}"


def _chunks(text: str, processor: TextProcessor) -> Iterator[str]:
    """Whole sentences, in parts of like size."""

    def fits(piece: str) -> bool:
        return len(processor.ids(piece)) <= processor.room

    spans = [x for span in sentence_spans(text) for x in fitting(text, span, fits)]
    total = len(processor.ids(text))
    share, first = total / -(-total // max(processor.room * 9 // 10, 1)), 0
    for last, (_, end) in enumerate(spans):
        chunk = text[spans[first][0] : end]
        is_full = last + 1 == len(spans) or len(processor.ids(chunk)) >= share
        if is_full or not fits(text[spans[first][0] : spans[last + 1][1]]):
            yield chunk
            first = last + 1
