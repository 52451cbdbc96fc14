"""The special tokens through which Whisper is told what to do."""

from dataclasses import dataclass

from zoo.errors import ZooError

SECONDS_PER_TIMESTAMP = 0.02
DETECT = -1  # in place of a language's id


@dataclass(frozen=True)
class WhisperTokens:
    """Ids from the checkpoint's generation config. An English-only model has no `languages`.

    Attributes:
        suppress, suppress_first: never written; not written as the first token.
        alignment_heads: the (layer, head) pairs whose attention follows the words in time.
        language: what to assume instead of detecting it.
    """

    start: int
    no_timestamps: int
    languages: dict[str, int]
    tasks: dict[str, int]
    suppress: list[int]
    suppress_first: list[int]
    latest_first_timestamp: int
    alignment_heads: list[list[int]]
    language: str | None = None
    writes_timestamps: bool = True

    def __post_init__(self) -> None:
        self.language_id(None)

    @property
    def no_speech(self) -> int:
        return self.no_timestamps - 1

    @property
    def first_timestamp(self) -> int:
        return self.no_timestamps + 1

    def language_id(self, code: str | None) -> int:
        code = (code or self.language or "").lower()
        if not code or (code == "en" and not self.languages):
            return DETECT
        if code not in self.languages:
            known = " ".join(sorted(self.languages)) or "en"
            raise ZooError(f"unknown language code {code!r}; this model knows: {known}")
        return self.languages[code]

    def language_code(self, token: int) -> str:
        return next((code for code, known in self.languages.items() if known == token), "en")

    def prompt(self, language: int, task: str, timestamps: bool) -> list[int]:
        middle = [language, self.tasks[task]] if self.languages else []
        return [self.start, *middle] + ([] if timestamps else [self.no_timestamps])
