"""Settles the spoken language over a recording, from what a model detects in each window."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from zoo.inference.speech.vad import FRAME_SECONDS

if TYPE_CHECKING:
    from zoo.inference.speech.retries import Attempt

SURE = 0.85  # the probability at which a language counts as certain
_SURE_OF_A_WORD = 0.95  # the same, for less speech than a phrase
_PHRASE, _SENTENCE = 1.5, 3.0  # seconds of speech
_ODDS = 10  # Strong evidence makes one language this many times as likely as another.
_HALF_LIFE = 30  # seconds of speech, after which a window's evidence counts half
_MOST_HELD_SECONDS, _MOST_HELD_WINDOWS = 30, 8


class Languages:
    """Chooses the language of each window of one channel.

    A few words, an accent or a noise can sound like any language. So a window gets the language
    that best explains the recent speech, unless it has strong evidence of another. The first
    windows have no speech before them, so doubtful ones wait for the speech after them.

    Attributes:
        held: the first attempts, while they wait.
    """

    def __init__(self) -> None:
        self.held: list[Attempt] = []
        self._scores: dict[str, float] = {}  # sums of log-probabilities, weighted by seconds
        self._chosen: dict[str, float] = {}  # the highest probability of each chosen language
        self._certain: set[str] = set()

    def admit(self, attempt: "Attempt") -> list["Attempt"]:
        """Takes the next window's attempt, and returns those that are ready for `choose`."""
        if self._scores or not attempt.languages:
            return [attempt]
        self.held.append(attempt)
        runner_up = sorted(attempt.languages.values())[-2:][0]
        is_full = len(self.held) >= _MOST_HELD_WINDOWS
        is_full |= sum(map(_seconds, self.held)) >= _MOST_HELD_SECONDS
        return self.release() if is_full or _is_strong(attempt, runner_up) else []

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
        scores, likeliest = self._scores, _best(attempt.languages)
        if scores and self._is_change(attempt):
            # The new language takes over the old one's lead, so it is as hard to displace.
            current = _best(scores)
            scores[likeliest], scores[current] = scores[current], scores[likeliest]
        self._count(attempt)
        language = _best(scores)
        self._chosen[language] = max(self._chosen.get(language, 0), attempt.languages[language])
        if language == likeliest and _is_sure(attempt):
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

    def _is_change(self, attempt: "Attempt") -> bool:
        probabilities, likeliest = attempt.languages, _best(attempt.languages)
        # Speakers who have changed language once are likely to change back.
        is_return = likeliest in self._chosen and probabilities[likeliest] > 0.5
        return is_return or _is_strong(attempt, probabilities[_best(self._scores)])

    def _count(self, attempt: "Attempt") -> None:
        seconds = _seconds(attempt)
        decay = 0.5 ** (seconds / _HALF_LIFE)
        for language, probability in attempt.languages.items():
            evidence = seconds * math.log(max(probability, 1e-4))
            self._scores[language] = decay * self._scores.get(language, 0) + evidence


def _is_strong(attempt: "Attempt", rival: float) -> bool:
    """Whether the attempt's likeliest language rules out one whose probability is `rival`."""
    probability = max(attempt.languages.values())
    # Close relatives, such as Hindi and Urdu, share their probability, so neither is ever sure.
    is_likely = probability > 0.4 and _seconds(attempt) >= _SENTENCE
    has_words = bool(attempt.output.text)
    return has_words and probability > _ODDS * rival and (is_likely or _is_sure(attempt))


def _is_sure(attempt: "Attempt") -> bool:
    needed = SURE if _seconds(attempt) >= _PHRASE else _SURE_OF_A_WORD
    return max(attempt.languages.values()) >= needed


def _seconds(attempt: "Attempt") -> float:
    return int(attempt.window.speech.sum()) * FRAME_SECONDS


def _best(scores: dict[str, float]) -> str:
    return max(scores, key=scores.__getitem__)
