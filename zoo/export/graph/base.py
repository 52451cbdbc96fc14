"""The statuses and request readers that all graph processors share. A bad row gets a status and
must never raise, because the server merges requests into batches, and would fail them all."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Input, ProgramKey
from zoo.inference.engine import stack

DEFAULT, TOKEN_IDS = "serving_default", "token_ids"
OK, EMPTY = "ok", "empty"
AT_LIMIT = "output stops at the length limit"
UNREAD, UNWRITTEN = "the model cannot read a character", "the model cannot write a character"
REMARKS = (AT_LIMIT, UNREAD, UNWRITTEN)  # A row with a remark still has its text.
# A row with a caveat has its text too, but the `zoo` command's may differ: see `caveats.py`.
MARKUP = "markup is not protected"
SENTENCES = "sentences may be split otherwise than by the command"
CAPITALS = "text in capitals is not translated in sentence case"
QUANTITY = "a number, currency or unit may be lost or changed"
UNFILTERED = "a long pause, faint speech or noise is not filtered"
NOT_RETRIED = "a doubtful text is not decoded again"
SURROUND = "surround sound is mixed as a plain mean"
CAVEATS = (MARKUP, SENTENCES, CAPITALS, QUANTITY, UNFILTERED, NOT_RETRIED, SURROUND)
SPACE = r"[\pZ\s\v\x1c-\x1f\x{85}]+"  # the whitespace of Python's `str.split`

StatusRule = tuple[tf.Tensor, str]  # a condition for each row, and the status where it holds


class Rows(NamedTuple):
    """A request as the model's inputs. Only the rows whose status is `ok` need to be valid."""

    source: tf.Tensor  # [batch, width]: padded token ids, or samples
    lengths: tf.Tensor
    status: tf.Tensor
    prompt: tf.Tensor | tuple = ()  # [batch, n], if each row has its own prompt


class Reader(NamedTuple):
    """A kind of request: its inputs, each with the batch on axis 0, and how to read them.

    `request(items)` builds those inputs from the processor's items, followed by an empty row.
    `split(*inputs)`, if given, splits each row into several: see `graph.sentences.split`.
    `caveats(*inputs)`, if given, returns the status of each row that would otherwise be `ok`.
    `sentence_caveats(source, output)`, if given, does so for each sentence, from its two texts.
    """

    inputs: Sequence[tf.TensorSpec]
    read: Callable[..., Rows]
    request: Callable[[Sequence[Any]], Sequence[np.ndarray]]
    split: Callable[..., Any] | None = None
    caveats: Callable[..., tf.Tensor] | None = None
    sentence_caveats: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None


class GraphProcessor(NamedTuple):
    """A reader for each signature, `decode(ids [batch, (tokens)])`, and their tables.

    `caveats(rows, log_probs)`, if given, returns the status of rows that would otherwise be `ok`.
    `programs(model, searches)`, if given, names the programs that the pipeline runs, for clients
    that load the model by `grpc://`. `searches` has the export's options as "search", then presets.
    """

    readers: dict[str, Reader]
    decode: Callable[[tf.RaggedTensor], tf.Tensor]
    tables: Any
    # The source ids that stand for unreadable characters, and the output's unknown id.
    unknown_ids: tuple[Sequence[int], int] = ((), -1)
    caveats: Callable[[Rows, tf.Tensor], tf.Tensor] | None = None
    programs: Callable[[Any, dict[str, DecodingOptions]], dict[str, ProgramKey]] | None = None


def string_reader(name: str, read: Callable[..., Rows], as_bytes: Callable = str.encode) -> Reader:
    def request(items: Sequence[Any]) -> list[np.ndarray]:
        return [np.array([*map(as_bytes, items), b""], object)]

    return Reader([tf.TensorSpec([None], tf.string, name)], read, request)


def padded_reader(name: str, dtype: str, read: Callable[..., Rows], as_row: Callable) -> Reader:
    """Makes a reader of padded rows. It needs lengths, as the server pads with arbitrary values."""

    def request(items: Sequence[Any]) -> list[np.ndarray]:
        rows: list[Any] = [*map(as_row, items), []]
        return [stack(rows, Input((None,), dtype)), np.array(list(map(len, rows)), "int32")]

    inputs = [tf.TensorSpec([None, None], dtype, name), tf.TensorSpec([None], tf.int32, "length")]
    return Reader(inputs, read, request)


def first_status(*rules: StatusRule) -> tf.Tensor:
    """Returns, for each row, the status of the first rule whose condition holds, or else `ok`."""
    status = tf.constant(OK)
    for holds, message in reversed(rules):
        status = tf.where(holds, message, status)
    return status


def bad_length(values: tf.Tensor, lengths: tf.Tensor) -> StatusRule:
    return (lengths < 0) | (lengths > tf.shape(values)[1]), "length does not fit the row"


def readable(
    text: tf.Tensor, room: int, most_bytes: int = 2**20
) -> tuple[tf.Tensor, list[StatusRule]]:
    """Blanks the rows that are too large or not UTF-8. Returns the text, and rules that say why."""
    is_huge = tf.strings.length(text) > most_bytes
    text = tf.where(is_huge, "", text)
    is_utf8 = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8") == text
    return tf.where(is_utf8, text, ""), [(is_huge, _too_long(room)), (~is_utf8, "not UTF-8")]


def framed(
    ids: tf.RaggedTensor, before: Any, after: Any, room: int, pad_id: int, *rules: StatusRule
) -> Rows:
    """Puts each row's ids between the fixed ids `before` and `after`, pads, and sets the status."""
    lengths, count, inner = ids.row_lengths(), ids.nrows(tf.int32), ids.shape[2:]
    status = first_status(*rules, (lengths == 0, EMPTY), (lengths > room, _too_long(room)))
    before, after = (
        tf.repeat(np.array(x, "int32").reshape(1, -1, *inner), count, 0) for x in (before, after)
    )
    source = tf.concat([before, ids[:, :room], after], axis=1)
    dense = source.to_tensor(pad_id, shape=[None, None, *inner])
    return Rows(dense, tf.cast(source.row_lengths(), tf.int32), status)


def _too_long(room: int) -> str:
    return f"too long: over {room} tokens"
