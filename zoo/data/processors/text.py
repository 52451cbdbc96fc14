"""Prepares text for a `Seq2Seq`: start tokens, a prefix, the text's tokens, and the end token."""

import copy
from collections.abc import Sequence
from typing import Any

from zoo.config import ModelConfig
from zoo.data.language_codes import Pair, base_code, pair_in_prefix
from zoo.data.processors.base import Processor
from zoo.data.tasks import as_source
from zoo.data.tokenizers.base import TextTokenizer
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.data.tokenizers.languages import SIDES, chosen, starts
from zoo.decoding.program import Row

# The pipeline and an export split sentences alike by the next three patterns, so these keep to the
# syntax that `regex` and RE2 share. A full stop after one of the abbreviations ends no sentence.
ABBREVIATIONS = (
    r"(?:Mr|Mrs|Ms|Dr|Prof)\. \p{Lu}|"  # a title and an initial
    "Mr|Mrs|Ms|Dr|Prof|St|Mt|Gen|Sen|Rep|Gov|Lt|Col|Sgt|Capt|Rev|[Ff]igs?|Eq|[Vv]ol|[Aa]pprox|[Ii]ncl|"
    "[Ee]xcl|vs|cf|ca|pp|e\\.g|i\\.e|Nr|Hr|Fr|Abb|bzw|ggf|evtl|inkl|vgl|sog|Mme|Mlle|Sra"
)
# A full stop after one of these short forms may or may not end a sentence.
SHORT_FORMS = (
    "(?i:abbrev|al|ave|calif|co|comdr|corp|dept|dr|esp|etc|ext|inc|jr|ltd|max|messrs|min|mr|mrs|ms|"
    "nos?|op|prof|ref|sec|sr|st|ver|viz)"
)
# In English, a full stop after any other word of this form ends a sentence if a capital follows.
LAST_WORD = r"(?:\p{Ll}{2,}|\pL{5,}|[0-9]{3,})"
# How a line may start: with T5's task, or with Opus-MT's target language.
TASK_PREFIX = r"(?i:\s*(translate (?:from )?\w+ (?:in)?to \w+|summari[sz]e):)"
TARGET_TAG = r"\s*>>[\w-]+<<"
UNKNOWN = "\u2047"  # shows where a model wrote its unknown token, as in SentencePiece


class TextProcessor(Processor):
    """Encodes sources and decodes outputs for a text model.

    Attributes:
        lead, tail, room: the tokens before and after each text, and the most tokens between them.
        is_prose: whether the pipeline protects markup from the model.
        splits: whether the pipeline splits the input into sentences, and decodes each separately.
        instruction: the pattern of a task prefix or language tag that may start a line, if any.
        language_pairs: all the pairs that the model translates, if it declares them.
    """

    def __init__(
        self,
        tokenizer: TextTokenizer,
        config: ModelConfig,
        prefix: str,
        task: str | None,
        *,
        is_prose: bool = False,
        splits: bool = False,
        reads_prefix: bool = False,
        language_pairs: Sequence[Pair] = (),
    ) -> None:
        super().__init__(tokenizer, config)
        self.prefix, self.task = prefix.rstrip(), task
        self.is_prose, self.splits = is_prose, splits
        self.language_pairs = language_pairs
        self.instruction = TASK_PREFIX if reads_prefix else None
        if "target" in starts(tokenizer) and not reads_prefix:
            self.instruction = TARGET_TAG
        self.lead = [*tokenizer.source_start, *tokenizer.encode(self.prefix)]
        self.joint = tokenizer.space if self.prefix else ""
        self.tail = [config.end_id]
        self.strips = True
        self.room = config.max_length - len(self.lead) - 1
        if config.is_language_model:
            self.tail = list(tokenizer.source_end)
            # A plain continuation keeps its leading space, which separates it from the source.
            self.strips = bool(self.tail) or not isinstance(tokenizer, BytePairTokenizer)
            self.room -= len(self.tail) + (config.max_length // 4 if task else 0)
        # Bytes stand for a character that the model has never seen. A parser only copies them.
        self.unread_ids = {tokenizer.unknown_id} if task == "parsing" else tokenizer.unseen_ids

    def ids(self, text: str) -> list[int]:
        """Returns the tokens of `text` alone, without `lead` and `tail`."""
        source = self.joint + as_source(self.task, text)
        return self.tokenizer.encode(source) if text.strip() else []

    def can_encode(self, text: str) -> bool:
        return self.unread_ids.isdisjoint(self.tokenizer.encode(text))

    def pieces(self, source: Sequence[int], output: Sequence[int]) -> list[list[str]]:
        sides = ((self.tokenizer, source), (self.target_tokenizer, output))
        return [[side.piece(x) if x < side.size else "" for x in ids] for side, ids in sides]

    @property
    def language(self) -> str:
        """The source language's ISO 639-1 code. English is assumed if the model does not say."""
        return self._language_of("source") or "en"

    @property
    def target_language(self) -> str | None:
        """The target language's ISO 639-1 code, or None if the model does not say."""
        return self._language_of("target")

    def _language_of(self, side: str) -> str | None:
        """A language that has no ISO 639-1 code keeps its three-letter code."""
        if code := chosen(self.tokenizer, side):
            return base_code(code)
        is_fixed = len(self.language_pairs) == 1
        pair = self.language_pairs[0] if is_fixed else pair_in_prefix(self.prefix)
        return pair[SIDES.index(side)] if pair else None

    def decode(self, ids: Sequence[int]) -> str:
        if self.strips:
            return self.target_tokenizer.decode(ids, UNKNOWN)
        return self.target_tokenizer.decode(ids, strip=False)

    def prompt(self, **settings: Any) -> list[int]:
        start = self.tokenizer.target_start
        return [self.config.begin_id, *start] if start else []

    def row(self, ids: Sequence[int]) -> Row:
        source = [*self.lead, *ids, *self.tail]
        return {"source": source, "prompt": self.prompt(), "prefix": [], "banned": []}

    def encode(self, item: str) -> Row:
        return self.row(self.ids(item))


def framed(tokenizer: TextTokenizer, start: Sequence[int], end: Sequence[int]) -> TextTokenizer:
    """Returns a copy of a language model's tokenizer that puts these tokens around each source."""
    changed = copy.copy(tokenizer)
    changed.source_start, changed.source_end = start, end
    return changed
