"""A loaded text model, to call on strings."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.inference.batching import Job
from zoo.inference.engine import Engine, use_xla
from zoo.inference.generation import Generator
from zoo.inference.settings import TextOptions, override
from zoo.inference.texts import TextTranslator
from zoo.pretrained.stored import TextModel
from zoo.validation import check_text


class Translator(TextTranslator):
    """Turns texts into texts. Options given here are defaults, which each call may change.

    The options are the fields of `TextOptions` and `DecodingOptions`.
    `Generator` describes `draft` and `rerank`, which hold for every call.

    Attributes:
        model: the `keras.Model`.
    """

    def __init__(
        self,
        text_model: TextModel,
        draft: TextModel | None = None,
        rerank: TextModel | None = None,
        **options: Any,
    ) -> None:
        self.model = text_model.model
        config, causal = self.model.config, self.model.decoder.causal
        super().__init__(
            text_model.tokenizer, config.max_length, config.end_id, causal, text_model.task
        )
        self.generator = Generator.of(text_model, draft, rerank)
        self._text_model = text_model
        self._engine = Engine(self.generator)
        self._run, self._decoding = TextOptions(prefix=text_model.prefix), text_model.decoding
        if draft:
            self._decoding = self._decoding.override(beam_size=1, n_best=1)
        self._run, self._decoding = self._options(options)

    def score(self, sources: Iterable[str], targets: Iterable[str], **options: Any) -> list[float]:
        """What a search would score each target. With `length_penalty=0`, its log-probability."""
        run, decoding = self._options(options)
        config, stored = self.model.config, dataclasses.replace(self._text_model, prefix=run.prefix)
        sides = (
            list(map(stored.source_ids, _checked(sources))),
            list(map(stored.target_ids, _checked(targets))),
        )
        if len(sides[0]) != len(sides[1]):
            raise ZooError(f"got {len(sides[0])} sources but {len(sides[1])} targets")
        for number, pair in enumerate(zip(*sides, strict=True), start=1):
            if max(map(len, pair)) > config.max_length:
                raise ZooError(
                    f"pair {number} has more than the model's {config.max_length} tokens"
                )
        xla = use_xla(run.engine, len(sides[0]), run.batch_size)
        return self._engine.score(*sides, decoding, run.batch_size, xla).tolist()

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Writes a model folder, with this translator's prefix and decoding as its defaults."""
        self.text_model.save(folder, overwrite)

    @property
    def text_model(self) -> TextModel:
        """The model with this translator's prefix and decoding."""
        return dataclasses.replace(
            self._text_model, decoding=self._decoding, prefix=self._run.prefix
        )

    def _options(self, changes: dict[str, Any]) -> tuple[TextOptions, DecodingOptions]:
        run, decoding = override(self._run, self._decoding, changes, self.model.decoder.beam_option)
        self.generator.check(decoding)
        self._check_prefix(run.prefix)
        return run, decoding

    def _generate(self, job: Job, run: TextOptions) -> Iterable[tuple[int, Sequence[Any]]]:
        xla = use_xla(run.engine, len(job.sources), run.batch_size)
        return self._engine.generate(job, run.batch_size, xla)


def _checked(texts: Iterable[str]) -> Iterator[str]:
    for number, text in enumerate([texts] if isinstance(texts, str) else texts, start=1):
        check_text(text, f"pair {number}")
        yield text
