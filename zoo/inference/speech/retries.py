"""Decodes windows, checks each text against the detected speech, and retries what went wrong."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo.data.processors.prompter import Output
from zoo.decoding.program import Row, Search
from zoo.inference.drafts import continuing, drafted
from zoo.inference.pipeline import Pipeline
from zoo.inference.search import best_outputs, with_fallback
from zoo.inference.speech.languages import SURE, Languages
from zoo.inference.speech.vad import FRAME, frames_in
from zoo.inference.speech.windows import Window
from zoo.inference.speech.word_times import counted_starts, even_starts, token_starts
from zoo.pretrained.stored import SpeechModel

if TYPE_CHECKING:
    from zoo.inference.speech.transcriber import SpeechOptions
_WORDLESS = frames_in(1.5)  # No token takes this much speech to say.
_SHORTEST_HALVED = frames_in(6)
_MOST_SPLITS = 3


class Attempt(NamedTuple):
    """The result of decoding one window.

    Attributes:
        starts: the frame at which each token starts, followed by the frame at which the last ends.
        gaps: the stretches of speech, in frames, that got no words.
        languages: the probability of each language, if the language was detected.
    """

    window: Window
    output: Output
    starts: np.ndarray
    gaps: list[tuple[int, int]]
    language: str | None
    languages: dict[str, float]


class WindowDecoder:
    """Decodes windows. Where a model skips speech, loops, or misses a change of language, the
    window is cut at pauses and decoded again in pieces that do not overlap, so no word repeats."""

    def __init__(
        self,
        pipeline: Pipeline,
        stored: SpeechModel,
        run: "SpeechOptions",
        helper: Pipeline | None = None,
    ) -> None:
        self._helper = helper
        self.kept: list[Attempt] | None = None  # if set, collects what `repaired` yields
        self._pipeline, self._processor, self._run = pipeline, stored.processor, run
        self._prompter, self._config = self._processor.prompter, self._processor.config
        prompt = self._prompt(None)
        detecting = bool(self._prompter.codes) and self._prompter.language_in(prompt) is None
        search = Search(stored.decoding, detailed=True, prompt_length=len(prompt))
        self._search = dataclasses.replace(search, detecting=detecting, drafted=bool(helper))

    def decode(self, windows: Sequence[Window], language: str | None = None) -> list[Attempt]:
        rows = [self._row(window, language) for window in windows]
        if self._helper:
            draft_rows = [self._draft_row(self._helper, row) for row in rows]
            drafts = drafted(self._helper, draft_rows, self._run, self._processor)
            for row, draft in zip(rows, drafts, strict=True):
                row["draft"] = draft
        outputs = best_outputs(self._pipeline, self._search, rows, self._run, retry=False)
        return list(map(self._attempt, windows, outputs))

    def continued(
        self,
        window: Window,
        language: str | None,
        prefix: list[int],
        draft: list[int],
        most_tokens: int | None,
    ) -> Attempt:
        """Decodes a window whose text must start with `prefix`, and probably starts as `draft`."""
        search, inputs = continuing(self._search, self._config, prefix, draft, most_tokens)
        row = self._row(window, language) | inputs
        (output,) = best_outputs(self._pipeline, search, [row], self._run, retry=False)
        return self._attempt(window, output)

    def latest_language(self, attempt: Attempt) -> str | None:
        """Returns the language of the last stretch in which that is certain."""
        stretches = self._confident_stretches(attempt)
        return stretches[-1][0] if stretches else None

    def repaired(self, attempt: Attempt, known: Languages, splits: int = 0) -> Iterator[Attempt]:
        """Yields `attempt` or its replacements, and updates its channel's `known` languages."""
        window, may_split = attempt.window, splits < _MOST_SPLITS
        stretches = self._confident_stretches(attempt)
        known.familiar.update(language for language, _ in stretches)
        cuts = self._language_cuts(window, stretches) if may_split else []
        if cuts and len(pieces := window.split(cuts)) > 1:
            for piece in self.decode(pieces):
                yield from self.repaired(piece, known, splits + 1)
            return
        if (language := known.choose(attempt)) != attempt.language:
            (attempt,) = self.decode([window], language)
        cuts = self._cuts(attempt) if may_split else []
        if cuts and len(pieces := window.split(cuts)) > 1:
            for piece in self.decode(pieces, language):
                yield from self.repaired(piece, known, splits + 1)
            return
        row = self._row(attempt.window, language)
        (output,) = with_fallback(self._pipeline, self._search, [row], self._run, [attempt.output])
        if output is not attempt.output:
            attempt = self._attempt(attempt.window, output)
        if self.kept is not None:
            self.kept.append(attempt)
        yield attempt

    def _prompt(self, language: str | None) -> list[int]:
        return self._processor.prompt(language=language, task=self._run.task, text=self._run.prompt)

    def _row(self, window: Window, language: str | None) -> Row:
        return self._processor.encode(window.samples) | {"prompt": self._prompt(language)}

    def _draft_row(self, helper: Pipeline, row: Row) -> Row:
        """Returns the draft model's input, with the same prompt if that model accepts it."""
        processor, run = helper.stored.processor, self._run
        language = self._prompter.language_in(row["prompt"])
        # Truncating audio that is too long for the draft model costs only speed.
        inputs = processor.encode(row["source"][: processor.config.max_samples])
        with contextlib.suppress(ZooError):
            inputs["prompt"] = processor.prompt(language=language, task=run.task, text=run.prompt)
        return inputs

    def _attempt(self, window: Window, output: Output) -> Attempt:
        details, gaps = output.details, []
        if not window.runs or (details.get("no_speech", False) and not window.surely_speech):
            output = output._replace(tokens=[], text="", at_limit=False)
        starts = even_starts(len(output.tokens), window)
        if not output.text and window.surely_speech:
            gaps = [(window.runs[0][0], window.runs[-1][1])]
        elif output.text and details.keys() & {"match", "frames", "counts"}:
            starts = self._frames(details, len(output.tokens), window)
            starts = np.round(starts * self._processor.frame_samples / FRAME).astype(int)
            starts = np.minimum(starts, len(window))
            # A translation follows the speech less closely.
            longest = 2 * _WORDLESS if self._run.task == "translate" else _WORDLESS
            gaps = _gaps(window, starts, longest)
        languages = {}
        if "stretch_languages" in details:
            languages = dict(zip(self._prompter.codes, details["languages"].tolist(), strict=True))
        language = self._prompter.language_in(output.prompt)
        return Attempt(window, output, starts, gaps, language, languages)

    def _frames(self, details: Row, count: int, window: Window) -> np.ndarray:
        """Returns the encoder frame at which each token starts, and at which the last one ends."""
        if "counts" in details:
            return counted_starts(details["counts"], count)
        if "frames" in details:
            return np.append(details["frames"][:count], details["frames"][count - 1] + 3)
        columns = self._config.frames(min(len(window) * FRAME, self._config.max_samples))
        return token_starts(details["match"][: count + 1, :columns])

    def _confident_stretches(self, attempt: Attempt) -> list[tuple[str, int]]:
        """Returns the language and middle frame of each stretch whose language is certain."""
        confident = []
        if attempt.languages:
            stretches = attempt.output.details["stretch_languages"]
            size = self._config.max_samples // FRAME // len(stretches)
            for number, probabilities in enumerate(stretches):
                spoken = np.flatnonzero(attempt.window.speech[number * size :][:size])
                if probabilities.max() >= SURE and len(spoken) >= _WORDLESS:
                    middle = number * size + int(np.median(spoken))
                    confident.append((self._prompter.codes[probabilities.argmax()], middle))
        return confident

    def _language_cuts(self, window: Window, stretches: list[tuple[str, int]]) -> list[int]:
        cuts = []
        for (one, start), (other, end) in itertools.pairwise(stretches):
            if one == other:
                continue
            pauses = ((a, b) for (_, a), (b, _) in itertools.pairwise(window.runs))
            choices = [window.pause_in(a, b) for a, b in pauses if start < b and a < end]
            # Cut at the pause that best separates the phrases of the two languages.
            phrases = [window.part(*ends) for ends in itertools.pairwise(choices)]
            leads = [
                (phrase.languages[one] - phrase.languages[other]) * phrase.window.speech.sum()
                for phrase in self.decode(phrases)
            ]
            best = np.cumsum([0, *leads]).argmax()
            cuts.append(choices[best] if choices else window.pause_in(start, end))
        return cuts

    def _cuts(self, attempt: Attempt) -> list[int]:
        window, output, cuts = attempt.window, attempt.output, []
        if output.at_limit and len(output.tokens) < self._config.max_length // 3:
            return []  # The user set a low max_length, so this is no failure.
        if not (output.at_limit or output.looping):
            near = frames_in(0.5)  # Times are rough, and a gap includes the word next to it.
            for start, end in attempt.gaps:
                middle = (start + end) // 2
                cuts.append(window.pause_in(start - near, min(start + 2 * near, middle)))
                cuts.append(window.pause_in(max(end - 2 * near, middle), end + near))
            cuts = [x for x in cuts if min(window.speech[:x].sum(), window.speech[x:].sum()) > near]
        troubled = output.at_limit or output.looping or attempt.gaps
        if troubled and not cuts and len(window) >= _SHORTEST_HALVED:
            return [window.pause_in(len(window) // 3, len(window) * 2 // 3)]
        return cuts


def _gaps(window: Window, starts: np.ndarray, longest: int) -> list[tuple[int, int]]:
    if not window.surely_speech:
        return []
    gaps = []
    for start, end in itertools.pairwise([0, *starts.tolist(), len(window)]):
        if len(spoken := start + np.flatnonzero(window.speech[start:end])) > longest:
            gaps.append((int(spoken[0]), int(spoken[-1]) + 1))
    return gaps
