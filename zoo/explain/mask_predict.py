"""Replays the passes of mask-predict that gave a non-autoregressive model's output."""

from typing import Any, NamedTuple

from keras import ops

from zoo.data.tokenizers.base import TextTokenizer
from zoo.decoding.options import DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.explain.inputs import from_ids
from zoo.models import Seq2Seq


class MaskPredict(NamedTuple):
    """The canvas after each pass. The last one, without its `merged` slots, is the output."""

    pieces: list[list[str]]  # [passes, slots]
    kept: list[list[bool]]  # [passes, slots]: whether the next pass keeps the token
    merged: list[int]  # the slots that were dropped as repeats
    last: list[int]  # the ids of the last pass


def replay(
    model: Seq2Seq,
    tokenizer: TextTokenizer,
    source: Any,
    options: DecodingOptions,
    output: list[int],
) -> MaskPredict | None:
    """Returns the passes that turn `source`, a batch of one, into the tokens of `output`. Returns
    None if no candidate gives `output`, as when a banned word has changed it."""
    memory = model.encoder(source)
    if options.length_beam > 1:
        # A reranker may have chosen any of the candidates, so the output must say which it was.
        every = options.override(n_best=options.length_beam)
        is_text = model.config.source == "text"
        request = DecodeRequest(source=ops.convert_to_tensor(source) if is_text else None)
        candidates = _outputs(model.decoder.generate(memory, every, request))
        if output not in candidates:
            return None
        # With no repeat merged, the candidates keep their order and have their canvases' lengths.
        unmerged = every.override(repeatable=list(range(model.config.vocabulary_size)))
        canvas = _outputs(model.decoder.generate(memory, unmerged))[candidates.index(output)]
        options = options.override(length=len(canvas), n_best=1)
    canvases = model.decoder.passes(memory, options)
    ids = [ops.convert_to_numpy(canvas.tokens[0]).tolist() for canvas in canvases]
    merged = _merged_slots(ids[-1], output)
    if merged is None:
        return None
    return MaskPredict(
        pieces=[from_ids(tokens, tokenizer).tokens for tokens in ids],
        kept=[ops.convert_to_numpy(canvas.revealed[0]).tolist() for canvas in canvases],
        merged=merged,
        last=ids[-1],
    )


def _outputs(hypotheses: Any) -> list[list[int]]:
    tokens, lengths = (ops.convert_to_numpy(x[0]) for x in (hypotheses.tokens, hypotheses.lengths))
    return [row[:length].tolist() for row, length in zip(tokens, lengths, strict=True)]


def _merged_slots(canvas: list[int], output: list[int]) -> list[int] | None:
    """Returns the slots that `output` lacks, or None if merging repeats cannot give `output`."""
    remaining, merged = output[::-1], []
    for slot, token in enumerate(canvas):
        if remaining and remaining[-1] == token:
            remaining.pop()
        elif slot and token == canvas[slot - 1]:
            merged.append(slot)
        else:
            return None
    return None if remaining else merged
