"""Settles the spoken language over a recording, from what a model detects in each window."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from zoo.inference.speech.vad import FRAME_SECONDS

if TYPE_CHECKING:
    from zoo.inference.speech.retries import Attempt

SURE = 0.85  # the probability at which a language counts as certain
# For this many seconds of speech, the least probability that is evidence. A sentence needs little,
# since close relatives such as Hindi and Urdu share theirs.
_NEEDED = ((3.0, 0.4), (1.5, SURE), (0.0, 0.95))
_ODDS = 10  # Strong evidence makes one language this many times as likely as another.
_ODDS_OF_A_GUESS = 4  # A language with less of a lead over the runner-up is warned of.
_HALF_LIFE = 30  # seconds of speech, after which a window's evidence counts half
_MOST_HELD_SECONDS, _MOST_HELD_WINDOWS = 30, 8


class Languages:
    """Chooses the language of each window of one channel.

    A few words, an accent or a noise can sound like any language. So a window gets the language
    that best explains the recent speech, unless it has strong evidence of another. The first
    windows have no speech before them, so doubtful ones wait for the speech after them.

    Attributes:
        held: the first attempts, while they wait.
        familiar: the languages that were chosen, or certain for a few seconds within a window.
    """

    def __init__(self) -> None:
        self.held: list[Attempt] = []
        self.familiar: set[str] = set()
        self._scores: dict[str, float] = {}  # sums of log-probabilities, weighted by seconds
        self._chosen: dict[str, float] = {}  # the highest probability of each chosen language
        self._certain: set[str] = set()

    def admit(self, attempt: "Attempt") -> list["Attempt"]:
        """Takes the next window's attempt, and returns those that are ready for `choose`."""
        if self._scores or not attempt.languages:
            return [attempt]
        self.held.append(attempt)
        is_full = len(self.held) >= _MOST_HELD_WINDOWS
        is_full |= sum(map(_seconds, self.held)) >= _MOST_HELD_SECONDS
        return self.release() if is_full or _is_strong(attempt, _runner_up(attempt)) else []

    def release(self) -> list["Attempt"]:
        """Settles the first language on the held attempts together, and returns them."""
        held, self.held = self.held, []
        for attempt in held:
            self._count(attempt)
        return held

    def choose(self, attempt: "Attempt") -> str | None:
        """Returns the language in which to decode this attempt's window."""
        if not attempt.languages:
            return attempt.language
        scores = self._scores
        if scores and (new := self._change(attempt)):
            # The new language takes over the old one's lead, so it is as hard to displace.
            old = _best(scores)
            scores[new], scores[old] = scores[old], scores[new]
        self._count(attempt)
        language = _best(scores)
        self._chosen[language] = max(self._chosen.get(language, 0), attempt.languages[language])
        self.familiar.add(language)
        is_clear = _leads(attempt, _runner_up(attempt), _ODDS_OF_A_GUESS)
        if is_clear and language == _best(attempt.languages):
            self._certain.add(language)
        return language

    def warnings(self) -> Iterator[str]:
        """Yields a warning for each language that was chosen, but was never certain."""
        for language, probability in self._chosen.items():
            if language not in self._certain:
                yield (
                    f"the language is a guess: {language}, with a probability of "
                    f"{probability:.2f}; if that is wrong, use --language"
                )

    def _change(self, attempt: "Attempt") -> str | None:
        """Returns the language that this attempt is evidence enough for, whatever came before."""
        probabilities, familiar = attempt.languages, self.familiar
        # Speakers are more likely to change back to a language than to a new one.
        new = _best({x: p * (_ODDS if x in familiar else 1) for x, p in probabilities.items()})
        is_return = new in familiar and probabilities[new] > 0.5
        return new if is_return or _is_strong(attempt, probabilities[_best(self._scores)]) else None

    def _count(self, attempt: "Attempt") -> None:
        seconds = _seconds(attempt)
        decay = 0.5 ** (seconds / _HALF_LIFE)
        for language, probability in attempt.languages.items():
            evidence = seconds * math.log(max(probability, 1e-4))
            self._scores[language] = decay * self._scores.get(language, 0) + evidence


def _is_strong(attempt: "Attempt", rival: float) -> bool:
    """Whether the attempt rules out a language whose probability is `rival`. Noise never does."""
    return bool(attempt.output.text) and _leads(attempt, rival, _ODDS)


def _leads(attempt: "Attempt", rival: float, odds: float) -> bool:
    """Whether the attempt's likeliest language has `odds` times the probability `rival`, and is
    likely enough for so much speech."""
    probability, seconds = max(attempt.languages.values()), _seconds(attempt)
    needed = next(least for shortest, least in _NEEDED if seconds >= shortest)
    return probability >= max(needed, odds * rival)


def _runner_up(attempt: "Attempt") -> float:
    return sorted([0, *attempt.languages.values()])[-2]


def _seconds(attempt: "Attempt") -> float:
    return int(attempt.window.speech.sum()) * FRAME_SECONDS


def _best(scores: dict[str, float]) -> str:
    return max(scores, key=scores.__getitem__)
