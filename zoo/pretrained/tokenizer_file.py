"""A folder's tokenizer, and what its config records so that no other can pass for it."""

import hashlib
import logging
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.data.tokenizers.mapped_pieces import MappedPieces, target_side
from zoo.data.tokenizers.sentence_pieces import Tokenizer
from zoo.data.tokenizers.words import WordFeatures, WordPieces
from zoo.pretrained.folder import Folder

logger = logging.getLogger(__name__)

_KINDS = (Tokenizer, BytePairTokenizer, MappedPieces, WordFeatures, WordPieces)
TOKENIZERS = {x.file_name: x for x in _KINDS}
_STARTS = ("source_start", "source_end", "target_start")


def describe(tokenizer: Any) -> dict[str, Any]:
    starts = {name: list(x) for name in _STARTS if (x := getattr(tokenizer, name))}
    digest = hashlib.sha256(tokenizer.proto).hexdigest()
    return {"file": tokenizer.file_name, "sha256": digest, **starts}


def read(folder: Folder, config: Fields, usual: Any = Tokenizer) -> Any:
    """Format version 1 names no file, since each kind of model then had its `usual` tokenizer."""
    recorded = config.section("tokenizer")
    kind = TOKENIZERS.get(recorded.get("file", ""), usual)
    try:
        tokenizer = kind(folder.read(kind.file_name))
    except RuntimeError:
        raise ZooError(f"{kind.file_name} is not a tokenizer") from None
    vars(tokenizer).update({name: recorded.get(name, [], list[int]) for name in _STARTS})
    return tokenizer


def check(tokenizer: Any, model_config: Any, config: Fields, by_hand: bool = False) -> None:
    """Raises `ZooError` for another model's tokenizer.

    Without a recorded hash we go by its size and end token. A model that was put together
    `by_hand` may depart from those on purpose, so it gets only a warning.
    """
    size, rows = target_side(tokenizer).size, model_config.vocabulary_size
    recorded, trouble = config.section("tokenizer").get("sha256", ""), ""
    if recorded and recorded != describe(tokenizer)["sha256"]:
        raise ZooError(f"{tokenizer.file_name} is not the one that this model was saved with")
    # Tables have spare rows, for special tokens or for a round size, but not so many.
    if size > rows or rows - size > max(rows // 10, 256):
        trouble = f"it has {size:,} tokens for a table of {rows:,}"
    elif tokenizer.end_id not in (-1, getattr(model_config, "end_id", -1)):
        trouble = f"it ends a text with token {tokenizer.end_id}, not {model_config.end_id}"
    if trouble and not recorded:
        if not by_hand:
            raise ZooError(f"its tokenizer is another model's: {trouble}")
        logger.warning(f"{tokenizer.file_name} may be another model's: {trouble}")
