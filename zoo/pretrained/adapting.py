"""Adapts a text model to a task, or a language model to answering a source."""

import dataclasses
from collections.abc import Sequence

from zoo._core.errors import ZooError
from zoo.data import tasks
from zoo.data.processors.chat_template import single_turn
from zoo.data.processors.text import framed
from zoo.pretrained.stored import TextModel

# A task's input cannot be split as a translation's can. Only learned positions set a real limit.
TASK_LENGTH = 2048


def with_source_end(text_model: TextModel) -> TextModel:
    """Makes a language model mark the end of each source, by its chat template or a newline."""
    config, tokenizer = text_model.model.config, text_model.tokenizer
    if not config.is_language_model or tokenizer.source_end:
        return text_model
    frame = [tokenizer.source_start, tokenizer.encode("\n") or [config.end_id]]
    if text_model.chat_template:
        frame = single_turn(text_model.chat_template, tokenizer, config)
    return dataclasses.replace(text_model, tokenizer=framed(tokenizer, *frame))


def with_task(
    text_model: TextModel, task: str, symbols: Sequence[str] = (), max_length: int | None = None
) -> TextModel:
    """Returns the model with the task's prefix, room for long input, and a token per symbol."""
    tasks.check_task(task)
    if task == text_model.task and not symbols:
        return text_model
    model = text_model.model
    tokenizer, decoding = with_source_end(text_model).tokenizer, text_model.decoding
    if "rules" not in model.decoder.takes:
        raise ZooError("the text-to-text tasks need an autoregressive model, such as T5")
    if task in ("parsing", "multi_label") and not symbols:
        raise ZooError(f"this model has no labels for {task}; train one with text_to_text")
    if symbols:
        is_parser = task == "parsing"  # A parser must be able to copy any character.
        pieces = tasks.symbol_pieces(task, symbols) + ([")"] if is_parser else [])
        tokenizer = tokenizer.with_pieces(pieces, byte_fallback=is_parser)
        decoding = decoding.override(min_length=0, no_repeat_ngram=0)  # The grammar decides these.
    changes = {"vocabulary_size": max(tokenizer.size, model.config.vocabulary_size)}
    if model.config.positions != "learned":
        changes["max_length"] = max_length or max(TASK_LENGTH, model.config.max_length)
    return dataclasses.replace(
        text_model,
        model=model.with_config(**changes),
        tokenizer=tokenizer,
        decoding=decoding,
        prefix=tasks.TASKS[task].prefix,
        task=task,
        mode="raw",
        symbols=tuple(symbols),
        language_pairs=(),
        confidence=None,
    )
