"""Runs raw lines, which are not split into sentences. Long texts are summarised in parts."""

import itertools
import math
from collections.abc import Iterator, Sequence

from zoo.data.processors.text import TextProcessor
from zoo.inference.drafts import part_of
from zoo.inference.text.documents import Answer, Line
from zoo.inference.text.search import Searcher, TextRequest, joined_translation
from zoo.inference.text.sentences import fitting, sentence_spans


def answer(lines: Sequence[Line], search: Searcher) -> list[Answer]:
    """Returns each line's outputs. Summaries of its parts replace a long text until it fits."""
    texts = [line.text for line in lines]
    warnings = [_unreadable(line) for line in lines]
    while parts := [
        (i, part, TextRequest(line.processor, line.processor.ids(chunk), [], (line.number, part)))
        for i, line in enumerate(lines)
        if len(line.processor.ids(texts[i])) > line.processor.room
        for part, chunk in enumerate(_chunks(texts[i], line.processor), start=1)
    ]:
        summaries = zip(parts, search([request for *_, request in parts]), strict=True)
        for i, group in itertools.groupby(summaries, lambda x: x[0][0]):
            # Each summary is cut to a quarter of the input limit, so that the text always shrinks.
            processor = lines[i].processor
            kept = [processor.decode(x[0].tokens[: processor.room // 4]) for _, x in group]
            if texts[i] is lines[i].text:
                warnings[i].append(
                    f"it is too long for the model, so its {len(kept)} parts were summarised, "
                    "and then their summaries"
                )
            texts[i] = " ".join(kept)
    requests = []
    for (number, _, processor, forced, draft), text in zip(lines, texts, strict=True):
        draft = draft and part_of(draft, 0, 1)
        requests.append(TextRequest(processor, processor.ids(text), forced, (number, 0), draft))
    results = iter(search([request for request in requests if request.ids]))
    answers = []
    for request, line_warnings in zip(requests, warnings, strict=True):
        outputs = [joined_translation("", [])]
        if request.ids:
            found = next(results)
            search.keep(request, found[0])
            outputs = [joined_translation(output.text, [output]) for output in found]
        answers.append(Answer(outputs, line_warnings))
    return answers


def _unreadable(line: Line) -> list[str]:
    """Returns a warning if the line has words that the tokenizer cannot encode."""
    can_encode = line.processor.can_encode
    words = [] if can_encode(line.text) else [x for x in line.text.split() if not can_encode(x)]
    listed = " ".join(dict.fromkeys(words))
    return [f"the model cannot read all of {listed!r:.80}"] if words else []


def _chunks(text: str, processor: TextProcessor) -> Iterator[str]:
    """Yields `text` in parts of similar size that fit the model, cut between sentences."""

    def fits(piece: str) -> bool:
        return len(processor.ids(piece)) <= processor.room

    spans = [x for span in sentence_spans(text) for x in fitting(text, span, fits)]
    total = len(processor.ids(text))
    share = total / math.ceil(total / max(processor.room * 9 // 10, 1))  # tokens in each part
    first = 0
    for last, (_, end) in enumerate(spans):
        chunk = text[spans[first][0] : end]
        is_full = last + 1 == len(spans) or len(processor.ids(chunk)) >= share
        if is_full or not fits(text[spans[first][0] : spans[last + 1][1]]):
            yield chunk
            first = last + 1
