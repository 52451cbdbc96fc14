"""Translates prose a sentence at a time, and keeps its markup and spacing.

A `Document` splits its lines unless `--split none` is given. With `--raw`, no line comes here.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zoo._core.words import CJK, space_between
from zoo.data.processors.prompter import Output
from zoo.data.processors.text import TextProcessor
from zoo.inference.drafts import part_of
from zoo.inference.text import quantities
from zoo.inference.text.capitals import Capitals, is_in_capitals
from zoo.inference.text.glossary import Glossary
from zoo.inference.text.markup import HIDDEN, Marks, ParsedText
from zoo.inference.text.placeholders import QUANTITY_FORMS, Sentence
from zoo.inference.text.search import Searcher, TextRequest, Translation, joined_translation
from zoo.inference.text.sentences import fitting, sentence_spans
from zoo.inference.text.tag_placement import align
from zoo.inference.text.wrapping import joined, wrapped_like

_MOST_ROUNDS = 8  # of translating a sentence again with other placeholders
_MOST_MARKS = 120  # in a sentence; more could overflow the stack, since placing them recurses
_LINE_BREAK = re.compile(r"\r?\n")


class Line(NamedTuple):
    """One input, with the token ids of its target prefix (`forced`) and of its draft."""

    number: int
    text: str
    processor: TextProcessor
    forced: list[int]
    draft: list[int] | None = None


class Answer(NamedTuple):
    outputs: list[Translation]  # best first
    warnings: list[str]


class Document:
    """A line as its `sentences`, and the `gaps` before, between and after them."""

    def __init__(self, line: Line, glossary: Glossary | None) -> None:
        self.line = line
        self.gaps: list[str] = []
        self.warnings: list[str] = []
        processor, text = line.processor, line.text.rstrip()
        self.languages = quantities.Languages(processor.language, processor.target_language)
        self.sentences: list[Sentence] = []
        self._wrapped: list[str] = []  # each sentence as it stood, with any line breaks
        self._marks = marks = Marks(processor.can_encode)
        # A `ParsedText` comes stripped, and `rstrip` would make a plain string of it.
        hidden = marks.hide(line.text if isinstance(line.text, ParsedText) else text)
        hidden = glossary.hide(hidden, marks) if glossary else hidden
        letters = sum(map(str.isalpha, hidden))
        self._is_in_capitals = is_in_capitals(_with_terms(hidden, marks))
        hidden = marks.hide_unspellable(hidden, self._is_in_capitals)
        if marks.has_malformed_icu:
            self.warnings.append("its ICU message is malformed, so the rest was left as it was")
        if sum(map(str.isalpha, hidden)) < letters / 2:
            self.warnings.append("the model cannot read most of it, and left that as it was")
        done = 0
        for start, end, sentence in self._sentences(hidden):
            if sentence.has_prose:
                self.sentences.append(sentence)
                self._wrapped.append(hidden[start:end])
                self.gaps.append(marks.show(hidden[done:start]))
                done = end
        self.gaps.append(marks.show(hidden[done:]))
        if not (marks or processor.ids(self.gaps[0]) or self.gaps[0].startswith(("  ", "\t"))):
            self.gaps[0] = ""
        if text and line.text.endswith("  "):  # Markdown's line break
            self.gaps[-1] += "  "

    def request(self, part: int, sentence: Sentence) -> TextRequest:
        """Returns the request for `sentence`, which is the document's `part` or a variant of it."""
        number, _, processor, forced, draft = self.line
        ids = processor.ids(sentence.source.strip())
        draft = draft and part_of(draft, part, len(self.sentences))
        return TextRequest(processor, ids, [] if part else forced, (number, part), draft)

    def losses(self, sentence: Sentence, written: Output) -> list[quantities.Loss]:
        """Returns the lost quantities. An unfinished output has a warning of its own."""
        if not written.complete:
            return []
        return quantities.losses(*sentence.prose_pair(written.text), self.languages)

    def check(self, part: int, written: Output) -> None:
        """Warns if the output seems to have lost text. `written` must still have its placeholders,
        as its source does, since restored markup would add to its length and its digits."""
        sentence = self.sentences[part]
        if written.complete and _is_cut(sentence.source, written):
            self.warnings.append(f"the model seems to have left out much of sentence {part + 1}")
        for loss in self.losses(sentence, written):
            self.warnings.append(f"the model seems to have lost or changed {loss.text!r}")

    def joined(self, translations: list[list[Output]]) -> Answer:
        """Joins the sentences' n-th best outputs into the n-th best, with their mean score."""
        outputs = []
        for parts in zip(*translations, strict=False) if translations else [()]:
            texts = [self.gaps[0]]
            for i, part in enumerate(parts):
                # Chinese has no space between sentences, but its translation may need one.
                may_need_space = i and not (
                    texts[-1] or space_between(self.sentences[i - 1].source, "a")
                )
                space = space_between(parts[i - 1].text, part.text) if may_need_space else ""
                text = part.text if i else self._with_target_prefix(part.text)
                texts += [space, _rewrapped(text, self._wrapped[i]), self.gaps[i + 1]]
            outputs.append(joined_translation("".join(texts), parts))
        for sentence, (best, *_) in zip(self.sentences, translations, strict=True):
            if sentence.reorders(best.text):
                self.warnings.append("placeholders that have no numbers are in another order")
        return Answer(outputs, self.warnings)

    def _with_target_prefix(self, text: str) -> str:
        """Undoes the capitals on the target prefix, which an output must start with as given."""
        prefix = self.line.processor.decode(self.line.forced) if self.line.forced else ""
        capitals = prefix.upper()
        return prefix + text.removeprefix(capitals) if text.startswith(capitals) else text

    def _sentences(self, hidden: str) -> Iterator[tuple[int, int, Sentence]]:
        processor = self.line.processor

        @functools.cache
        def sentence(text: str) -> Sentence:
            text = joined(_LINE_BREAK.split(text))
            prose = _with_terms(text, self._marks)
            in_capitals = self._is_in_capitals or is_in_capitals(prose)
            capitals = Capitals(prose, processor) if in_capitals else None
            return Sentence(text, self._marks, processor.can_encode, capitals)

        def fits(text: str) -> bool:
            if len(text) > 100 * processor.room or len(re.findall(HIDDEN, text)) > _MOST_MARKS:
                return False
            return _fits(sentence(text), processor)

        spans = [(len(hidden) - len(hidden.lstrip()), len(hidden))]
        if processor.splits or not fits(hidden):
            spans = sentence_spans(hidden, self._marks, processor.language)
            if not processor.splits:
                self.warnings.append("it is too long for the model, so it was split after all")
        for span in spans:
            for start, end in fitting(hidden, span, fits):
                # Bypass the cache: retries change a `Sentence`, so equal texts must not share one.
                yield start, end, sentence.__wrapped__(hidden[start:end])


def _fits(sentence: Sentence, processor: TextProcessor) -> bool:
    longest = f"{sentence.source} {sentence.reserve}".strip()
    return len(processor.ids(longest)) <= processor.room


def _with_terms(hidden: str, marks: Marks) -> str:
    """Shows each glossary term as the source has it, since its letter case is the sentence's."""
    return re.sub(HIDDEN, lambda x: marks[x[0]].name if marks[x[0]].kind == "term" else " ", hidden)


def _rewrapped(translation: str, source: str) -> str:
    if line_break := _LINE_BREAK.search(source):
        return line_break[0].join(wrapped_like(translation, _LINE_BREAK.split(source)))
    return translation


def _is_cut(source: str, output: Output) -> bool:
    """Whether the output looks truncated. A CJK character counts as three letters."""
    wanted, written = (len(x) + 2 * len(CJK.findall(x)) for x in (source, output.text))
    is_wordless = any(map(str.isalpha, source)) and not any(map(str.isalnum, output.text))
    return not output.tokens or is_wordless or (wanted > 60 and written < wanted / 2)


_Part = tuple[Document, int]  # a document, and the index of one of its sentences
_Results = dict[int, tuple[TextRequest, list[Output]]]  # by the index of the `_Part`


def _search_keeping_marks(
    parts: Sequence[_Part], sentences: dict[int, Sentence], search: Searcher
) -> _Results:
    """Translates the `sentences`, and retries with other placeholders those that lost one."""
    results: _Results = {}
    waiting = list(sentences)
    rounds = 0
    while waiting:
        rounds += 1
        requests = [parts[i][0].request(parts[i][1], sentences[i]) for i in waiting]
        for i, request, outputs in zip(waiting, requests, search(requests), strict=True):
            results[i] = request, outputs
        can_retry = rounds < _MOST_ROUNDS
        waiting = [i for i in waiting if can_retry and sentences[i].retry(results[i][1][0].text)]
    return results


def _recover_quantities(parts: Sequence[_Part], results: _Results, search: Searcher) -> None:
    """Searches again for each sentence that lost a quantity, with a placeholder in its place. A
    better translation replaces the first in `results`, and its `Sentence` the document's.

    A wider beam might find the quantity too. But CTC models, drafts and baked searches have none,
    and each must give the answer that the model gives without them.
    """

    def losses(i: int) -> list[quantities.Loss]:
        document, part = parts[i]
        return document.losses(document.sentences[part], results[i][1][0])

    lost = {i: losses(i) for i in results}
    for form in QUANTITY_FORMS:
        lost = {i: each for i, each in lost.items() if each}
        variants = {}
        for i, each in lost.items():
            document, part = parts[i]
            variant = document.sentences[part].protecting(each, form)
            if variant and _fits(variant, document.line.processor):
                variants[i] = variant
        for i, (request, outputs) in _search_keeping_marks(parts, variants, search).items():
            document, part = parts[i]
            first = document.sentences[part], results[i][1][0]
            if _is_better((variants[i], outputs[0]), first, document):
                document.sentences[part], results[i] = variants[i], (request, outputs)
                lost[i] = losses(i)


def _is_better(
    second: tuple[Sentence, Output], first: tuple[Sentence, Output], document: Document
) -> bool:
    """Whether the second translation loses fewer quantities, and has no new fault."""

    def faults(sentence: Sentence, output: Output) -> tuple[int, ...]:
        is_cut = _is_cut(sentence.source, output)
        return not output.complete, is_cut, sentence.lost_marks(output.text)

    if any(new > old for new, old in zip(faults(*second), faults(*first), strict=True)):
        return False
    # A model that reads "it is 13 away" may supply a unit of its own.
    if quantities.added_units(second[0].source, second[1].text, document.languages):
        return False
    return len(document.losses(*second)) < len(document.losses(*first))


def translate(documents: Sequence[Document], search: Searcher) -> list[Answer]:
    """Translates all sentences, retries those that lost a placeholder or a quantity, and restores
    their markup."""
    parts = [(x, part) for x in documents for part in range(len(x.sentences))]
    first = {i: document.sentences[part] for i, (document, part) in enumerate(parts)}
    results = _search_keeping_marks(parts, first, search)
    _recover_quantities(parts, results, search)
    sentences = [document.sentences[part] for document, part in parts]
    for i, (document, part) in enumerate(parts):
        document.check(part, results[i][1][0])
        search.keep(results[i][0], results[i][1][0])
    unplaced = {
        (i, rank): (request, output)
        for i, (request, outputs) in results.items()
        for rank, output in enumerate(outputs)
        if output.tokens and sentences[i].needs_alignment(output.text)
    }
    attention = dict(zip(unplaced, search.attention(list(unplaced.values())), strict=True))

    def restored(i: int) -> Iterator[Output]:
        request, outputs = results[i]
        for rank, output in enumerate(outputs):
            aligner = functools.partial(align, attention=attention.get((i, rank)))
            if (i, rank) in attention:
                pieces = request.processor.pieces(request.ids, output.tokens)
                aligner = functools.partial(aligner, pieces=pieces)
            yield output._replace(text=sentences[i].restored(output.text, aligner))

    finished = (list(restored(i)) for i in range(len(parts)))
    return [x.joined([next(finished) for _ in x.sentences]) for x in documents]
