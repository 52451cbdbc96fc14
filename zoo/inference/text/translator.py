"""The pipeline from text to text.

`_plan` sends each line one of two ways, by `TextModel.mode`. Prose is split into sentences and has
its markup protected (documents.py); raw text reaches the model whole (summaries.py). To turn
sentence splitting off, give `--split none`, or `--raw` to turn off markup protection too. In Python
these are `split="none"` and `raw=True`; `_with_mode` reads them.
"""

import dataclasses
import functools
import itertools
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, overload

from zoo._core.errors import ZooError
from zoo._core.files import check_outputs
from zoo._core.validation import check_text, one_of
from zoo.data.processors.prompter import Output
from zoo.data.processors.text import UNKNOWN
from zoo.data.tokenizers.languages import check_chosen, with_languages
from zoo.decoding.program import Score
from zoo.inference import formats
from zoo.inference.drafts import as_draft, greedy, read_drafts
from zoo.inference.engine import RunOptions
from zoo.inference.formats import translating
from zoo.inference.formats.base import Context
from zoo.inference.formats.translating import TranslatedFile
from zoo.inference.pipeline import Pipeline
from zoo.inference.subtitles import Layout
from zoo.inference.text import documents, summaries
from zoo.inference.text.documents import Answer, Document, Line
from zoo.inference.text.glossary import Glossary
from zoo.inference.text.language_options import (
    check_chosen_pair,
    check_prefix,
    with_languages_resolved,
)
from zoo.inference.text.program import TextPrograms, check_ensemble, shares_vocabulary
from zoo.inference.text.search import Searcher, TextRequest, Translation, banning
from zoo.pretrained.stored import MODES, Confidence, TextModel

logger = logging.getLogger(__name__)

# Lines are sorted into batches this many at a time, which bounds memory on a long file.
CHUNK_LINES = 4096


@dataclasses.dataclass(frozen=True)
class TextOptions(RunOptions):
    """The run options of a `Translator`.

    Attributes:
        prefix: goes before each source, such as T5's `"summarize: "`.
        mode: `"raw"` turns off sentence splitting and markup protection, and `"prose"` turns them
            on; see `TextModel`. The keywords `raw=True` and `prose=True` set it.
        split: `"none"` turns off sentence splitting only. `"sentences"` is the same as
            `prose=True`.
        glossary: a table's path, or a dict, of source terms and the target terms to force.
        ban: words or phrases that no output may contain.
        source_language, target_language: ISO 639-1 codes, English names, or a multilingual
            model's own codes. For T5 they set the prefix. A pair that the model lacks is refused.
    """

    prefix: str = ""
    mode: str = one_of(*MODES)
    split: str = one_of("auto", "sentences", "none")
    glossary: Any = None
    ban: Any = ()
    source_language: str | None = None
    target_language: str | None = None


class Translator(Pipeline[TextModel, TextOptions]):
    """Turns texts into texts. `zoo.load` returns one for any text model.

    Call it on a text, or a list of texts. `search` also gives scores and alternatives, `stream`
    takes input of any size, and `translate_file` takes a document.

    Give options to `zoo.load`, as defaults, or to one call. The usual ones are `beam_size`,
    `source_language`, `target_language`, `glossary`, `prefix` and `batch_size`. For all of them,
    see `help(zoo.inference.text.translator.TextOptions)` and `help(zoo.decoding.DecodingOptions)`.

    Args:
        draft: for speculative decoding, a cheaper model that proposes tokens, or `"source"`.
        rerank: an autoregressive model that picks among a non-autoregressive model's candidates.
        ensemble: further models with the same vocabulary. The search averages their probabilities
            with those of `text_model`, whose settings apply to all.
        text_model: the model, its tokenizer and its defaults.

    Example:
        >>> import zoo
        >>> translator = zoo.load("multi30k-en-de")
        >>> translator("A dog runs.")
        'Ein Hund rennt.'
        >>> translator(["A dog runs."], glossary={"dog": "Pudel"})
        ['Ein Pudel rennt.']
    """

    verb = "translate"
    programs_class = TextPrograms
    _stored_options = ("prefix", "mode", "split", "source_language", "target_language")

    def __init__(
        self,
        text_model: TextModel,
        draft: TextModel | str | None = None,
        rerank: TextModel | None = None,
        ensemble: Sequence[TextModel] | None = None,
        **options: Any,
    ) -> None:
        if ensemble:
            check_ensemble(text_model, ensemble)
            # Every member's terms apply. A recorded confidence holds only for one model alone.
            cards = dict.fromkeys(member.card for member in (text_model, *ensemble) if member.card)
            text_model = dataclasses.replace(text_model, card="\n".join(cards), confidence=None)
        if rerank:  # The scores are then the reranker's, which the record says nothing of.
            text_model = dataclasses.replace(text_model, confidence=None)
        self.is_ensemble = bool(ensemble)
        options = with_languages_resolved(text_model, options)
        self.task = text_model.task
        self._keeps_repeats_as_prose = text_model.decoding.keep_repeats
        self.helper: Translator | None = None  # a draft model with another vocabulary
        self._is_beam_asked = (options.get("beam_size") or 1) > 1
        if draft:
            text_model = greedy(text_model)
        if isinstance(draft, TextModel) and not shares_vocabulary(text_model, draft):
            # A draft model with no task of its own, such as T5, gets the main model's prefix.
            prefix = None if draft.role else options.get("prefix") or text_model.prefix
            # A draft in the wrong language costs only speed, so none is refused.
            draft = dataclasses.replace(draft, language_pairs=())
            self.helper = Translator(greedy(draft), prefix=prefix)
            draft = None
            check_chosen(self.helper.tokenizer)
        run = TextOptions(prefix=text_model.prefix, mode=text_model.mode, split=text_model.split)
        drafter = greedy(draft) if isinstance(draft, TextModel) else draft
        helpers = {"drafter": drafter, "reranker": rerank, "ensemble": ensemble or ()}
        super().__init__(text_model, run, options, **helpers)
        self.unexportable_options = [
            name for name in ("glossary", "ban") if getattr(self._run, name)
        ]
        if self.helper:
            self.engine.programs.check_drafting(self.stored.decoding)
            self.unexportable_options.append("draft by a model with another vocabulary")

    @overload
    def __call__(self, texts: str, **options: Any) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str], **options: Any) -> list[str]: ...
    def __call__(self, texts: str | Iterable[str], **options: Any) -> str | list[str]:
        """Returns the best output for each of the `texts`. `options` are as for `search`."""
        if (options.get("n_best") or 1) != 1:
            raise ZooError("a call returns one output for each text; use .search() for n_best")
        outputs = []
        for number, (best, *_) in enumerate(self.search(texts, **options), start=1):
            outputs.append(best.text)
            for warning in best.warnings:
                logger.warning(f"line {number}: {warning}")
        return outputs[0] if isinstance(texts, str) else outputs

    def search(
        self,
        texts: str | Iterable[str],
        target_prefix: str | Sequence[str] | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """Returns the `n_best` outputs for each of the `texts`, best first.

        Each output starts with `target_prefix`: one string for all texts, or one for each.
        `options` apply to this call only.
        """
        return list(self.stream(texts, target_prefix, **options))

    def stream(
        self,
        texts: str | Iterable[str],
        target_prefix: str | Sequence[str] | None = None,
        chunk_size: int | None = None,
        *,
        first_line: int = 1,
        keep_going: bool = False,
        draft_file: Any = None,
        **options: Any,
    ) -> Iterator[Any]:
        """Yields what `search` returns, holding only `chunk_size` of the `texts` at a time.

        Args:
            first_line: the first text's number, which appears in errors and seeds its samples.
            keep_going: yield a `ZooError` for a text that the model cannot take, and do not raise.
            draft_file: a draft for each text, or a file with one a line. The search is greedy.
            target_prefix, **options: as for `search`.
        """
        if draft_file is not None and self.helper:
            raise ZooError("give either a draft or a draft_file, not both")
        if draft_file is not None and not self._is_beam_asked:
            options = {"beam_size": 1} | options
        stored, run = self._resolve_options(options)
        texts = [texts] if isinstance(texts, str) else texts
        if target_prefix is None or isinstance(target_prefix, str):
            prefixes: Iterable[str] = itertools.repeat(target_prefix or "")
        else:
            texts, prefixes = list(texts), target_prefix
            if len(texts) != len(target_prefix):
                raise ZooError(f"got {len(texts)} texts but {len(target_prefix)} target prefixes")
        drafts: Iterable[str | None] = itertools.repeat(None)
        if draft_file is not None:
            texts = list(texts)
            drafts = read_drafts(draft_file, len(texts))
        lines = zip(itertools.count(first_line), texts, prefixes, drafts)
        search = Searcher(self.engine, stored.decoding, run, banning(run.ban), self.helper)
        while chunk := list(itertools.islice(lines, chunk_size or CHUNK_LINES)):
            yield from _answers(chunk, stored, search, keep_going)

    def translate_file(
        self,
        file: str | Path | bytes,
        output: str | Path | None = None,
        *,
        format: str | None = None,
        max_line_width: int | None = None,
        max_lines: int | None = None,
        **options: Any,
    ) -> TranslatedFile:
        """Translates the prose of a document, and keeps all else. Logs each of its warnings.

        Args:
            file: its path, or its bytes.
            output: a path to write the translation to, atomically.
            format: such as `"markdown"`. By default the file's name says; bytes need it.
            max_line_width, max_lines: the limits of a subtitle cue.
            **options: as for `search`.
        """
        if isinstance(file, bytes) and format is None:
            raise ZooError(f"say which format the bytes are in: {', '.join(formats.FORMATS)}")
        name = "the document" if isinstance(file, bytes) else str(file)
        name = "standard input" if name == "-" else name
        chosen = formats.format_of(name, format)
        limits = {"max_line_width": max_line_width, "max_lines": max_lines}
        limits = {key: value for key, value in limits.items() if value is not None}
        if limits and chosen not in formats.SUBTITLES:
            raise ZooError(f"{min(limits)} applies only to subtitles")
        processor = self._resolve_options(options)[0].processor
        if chosen != "lines" and not processor.is_prose:
            raise ZooError(
                f"{name} is {chosen}, which needs a translator of prose; give --prose or --to, "
                "or --format lines to give the model each line as it stands"
            )
        if output is not None:
            check_outputs({f"the output {output}": output}, [(name, file)])
        content = file if isinstance(file, bytes) else translating.read_file(file)
        if format is None and chosen == "lines" and processor.is_prose:
            first_lines = content[:2000].decode("utf-8-sig", "replace").split("\n")
            formats.check_not_structured(first_lines, name)
        languages = (processor.language, processor.target_language)
        context = Context(name, chosen, *languages, Layout(**limits))  # type: ignore[arg-type]
        result = translating.translate_file(
            content, context, lambda texts: self.stream(texts, keep_going=True, **options)
        )
        for message in [*result.warnings, *result.untranslated]:
            logger.warning(message)
        if output is not None:
            translating.write_file(output, result.content)
        return result

    def score(self, sources: Iterable[str], targets: Iterable[str], **options: Any) -> list[float]:
        """Returns the score that a search with these `options` would give each of the `targets`,
        paired with `sources`. With `length_penalty=0`, that is the target's log-probability."""
        stored, run = self._resolve_options(options)
        check_chosen(stored.tokenizer)
        sources, targets = list(_checked(sources, "pair")), list(_checked(targets, "pair"))
        if len(sources) != len(targets):
            raise ZooError(f"got {len(sources)} sources but {len(targets)} targets")
        model, max_length = stored.model, stored.model.config.max_length
        rows = []
        for number, (source, target) in enumerate(zip(sources, targets, strict=True), start=1):
            row = {"source": stored.source_ids(source), "target": stored.target_ids(target)}
            if not row["source"]:
                raise ZooError(f"pair {number} has no source for the model to continue")
            overflows = model.config.is_language_model and not model.decoder.fits(**row)
            if overflows or max(map(len, row.values())) > max_length:
                raise ZooError(f"pair {number} has more than the model's {max_length} tokens")
            rows.append(row)
        results = self.engine.run(Score(stored.decoding.length_penalty), rows, run)
        return [float(row["scores"]) for row in results]

    def _resolve_options(self, changes: dict[str, Any]) -> tuple[TextModel, TextOptions]:
        changes = with_languages_resolved(self.stored, changes)
        stored, run = super()._resolve_options(_with_mode(changes, self.task))
        check_prefix(stored, run.prefix)
        if run.prefix.strip() != stored.prefix.strip():  # It was measured on another task.
            stored = dataclasses.replace(stored, confidence=None)
        if run.mode == "raw" and stored.model.config.merges_repeats:
            if changes.get("keep_repeats") is False:
                raise ZooError("a raw model's output is never changed; only --prose merges repeats")
            decoding = stored.decoding.override(keep_repeats=True)
            stored = dataclasses.replace(stored, decoding=decoding)
        elif self._run.mode == "raw" and changes.get("keep_repeats") is None:
            decoding = stored.decoding.override(keep_repeats=self._keeps_repeats_as_prose)
            stored = dataclasses.replace(stored, decoding=decoding)
        tokenizer = with_languages(stored.tokenizer, run.source_language, run.target_language)
        stored = dataclasses.replace(
            stored, tokenizer=tokenizer, prefix=run.prefix, mode=run.mode, split=run.split
        )
        check_chosen_pair(stored)
        if not isinstance(run.glossary, Glossary | None):
            run = dataclasses.replace(run, glossary=Glossary(run.glossary))
        run = dataclasses.replace(run, ban=list(_checked(run.ban, "banned word")))
        if not all(map(str.strip, run.ban)):
            raise ZooError("a banned word is empty")
        if run.prefix and self.task == "parsing":
            raise ZooError("a parser takes no prefix: its whole input goes into the tree")
        if stored.processor.room < 1:
            max_length = stored.model.config.max_length
            raise ZooError(f"the prefix fills all of the model's {max_length} tokens; shorten it")
        return stored, run


def _with_mode(options: dict[str, Any], task: str | None) -> dict[str, Any]:
    """Turns the keywords `raw`, `prose` and `split` into the fields `mode` and `split`."""
    options = dict(options)
    raw, split = options.pop("raw", None), options.get("split")
    prose = options.pop("prose", None) or split == "sentences"
    if raw and prose:
        raise ZooError("give either --raw, or --prose or --split sentences")
    if raw:  # A summariser would otherwise take a long input in parts.
        return options | {"mode": "raw", "split": "none" if task == "summarisation" else split}
    if prose:
        split = "auto" if split in (None, "sentences") else split
        return options | {"mode": "prose", "split": split}
    return options


def _answers(
    lines: list[tuple[int, str, str, str | None]],
    stored: TextModel,
    search: Searcher,
    keep_going: bool,
) -> Iterator[list[Translation] | ZooError]:
    """Yields the outputs for each of the `lines`: (number, text, target prefix, draft)."""

    @functools.cache
    def instructed(instruction: str) -> TextModel:
        """Applies a line's leading T5 task or `>>language<<` tag to all of its sentences."""
        model = dataclasses.replace(stored, prefix=instruction) if instruction else stored
        if instruction.endswith("<<"):
            tokenizer = with_languages(stored.tokenizer, target=instruction)
            model = dataclasses.replace(stored, tokenizer=tokenizer)
        check_chosen(model.tokenizer)
        check_chosen_pair(model)
        return model

    pattern = stored.processor.instruction
    plans: list[Document | Line | ZooError] = []
    for number, text, target_prefix, draft in lines:
        forced = _forced_ids(stored, target_prefix)
        match = re.match(pattern, str(text)) if pattern else None
        line_model = instructed(match[0].strip() if match else "") if str(text).strip() else stored
        try:
            check_text(text, "it")
            check_prefix(stored, match[0] if match else "", "it")
            text = text[match.end() :].lstrip() if match else text
            ids = None if draft is None else as_draft(line_model.processor, draft)
            line = Line(number, text, line_model.processor, forced, ids)
            plans.append(_plan(line, line_model, search.run.glossary))
        except ZooError as error:
            failure = ZooError(f"line {number} {str(error).removeprefix('it ')}")
            plans.append(failure)
            if not keep_going:
                raise failure from None
    translated = iter(documents.translate([x for x in plans if isinstance(x, Document)], search))
    answered = iter(summaries.answer([x for x in plans if isinstance(x, Line)], search))
    for plan, (_, text, target_prefix, _) in zip(plans, lines, strict=True):
        if isinstance(plan, ZooError):
            yield plan
        else:
            answer = next(translated if isinstance(plan, Document) else answered)
            # Tokens that are sampled or forced are unlikely ones, however sure the model is.
            is_own_choice = not (target_prefix or stored.decoding.samples)
            confidence = stored.confidence if is_own_choice else None
            yield list(_translations(answer, text, search, confidence))


def _plan(line: Line, stored: TextModel, glossary: Glossary | None) -> Document | Line:
    """Returns a `Document` for prose, or the `Line` itself if the model is to read it whole."""
    if stored.role == "translator":
        return Document(line, glossary)
    if glossary and line.text.strip():
        raise ZooError("goes to a raw model, which takes no glossary; see --prose")
    size, room = len(line.processor.ids(line.text)), line.processor.room
    if size > room and not (stored.role == "summariser" and stored.split == "auto"):
        # Pieces of a question, an instruction or a tree would make no sense.
        raise ZooError(f"has {size} tokens, over the model's {room}; shorten it")
    return line


def _translations(
    answer: Answer, source: str, search: Searcher, confidence: Confidence | None
) -> Iterator[Translation]:
    for translation in answer.outputs:
        text, _, complete = translation
        warnings = [*dict.fromkeys(answer.warnings), *search.faults(text, complete)]
        if text.count(UNKNOWN) > source.count(UNKNOWN):
            warnings.append(f"the model cannot write a character that it needs; {UNKNOWN} marks it")
        if confidence and translation.confidence < confidence.low:
            warnings.append(
                f"the model is far less sure than usual ({math.exp(translation.confidence):.0%} "
                f"a token, against {math.exp(confidence.usual):.0%}), so this may well be wrong"
            )
        translation.warnings = tuple(warnings)
        yield translation


def _checked(texts: str | Iterable[str], unit: str) -> Iterator[str]:
    """Yields the texts after checking each. A single string counts as one text."""
    for number, text in enumerate([texts] if isinstance(texts, str) else texts, start=1):
        check_text(text, f"{unit} {number}")
        yield text


def _forced_ids(stored: TextModel, target_prefix: str) -> list[int]:
    check_text(target_prefix, "target_prefix")
    ids = stored.processor.target_tokenizer.encode(target_prefix)
    if ids and stored.task == "parsing":
        raise ZooError("target_prefix does not apply to a parser")
    if len(ids) > (stored.decoding.max_length or stored.model.config.max_length - 1):
        raise ZooError(f"the target prefix is longer than an output may be: {target_prefix!r:.40}")
    if stored.processor.target_tokenizer.unknown_id in ids:
        raise ZooError(f"the model cannot write a character in {target_prefix!r:.40}")
    return ids


def traced(
    translator: Translator, text: str
) -> tuple[Translation, list[tuple[TextRequest, Output]]]:
    """Returns the best output for `text`, and what the model read and wrote for each sentence."""
    kept: list[tuple[TextRequest, Output]] = []
    search = dataclasses.replace(searcher(translator, None), kept=kept)
    (outputs,) = _answers([(1, text, "", None)], translator.stored, search, keep_going=False)
    assert not isinstance(outputs, ZooError)
    return outputs[0], kept


def searcher(translator: Translator, watcher: Callable[[list[int]], None] | None) -> Searcher:
    """Returns a `Searcher` with the translator's options, which streams one request's tokens."""
    run, decoding = translator.run_options, translator.stored.decoding
    return Searcher(translator.engine, decoding, run, banning(run.ban), translator.helper, watcher)
