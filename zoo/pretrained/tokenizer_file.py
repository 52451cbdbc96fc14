"""Reads a folder's tokenizer, and checks that it is the one that the model was saved with."""

import hashlib
import logging
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.config import ModelConfig
from zoo.data.tokenizers.base import RECORDED_IDS, BaseTokenizer
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.data.tokenizers.mapped_pieces import MappedPieces, target_side
from zoo.data.tokenizers.sentence_pieces import Tokenizer
from zoo.data.tokenizers.words import WordFeatures, WordPieces
from zoo.pretrained.folder import Folder

logger = logging.getLogger(__name__)

_CLASSES = (Tokenizer, BytePairTokenizer, MappedPieces, WordFeatures, WordPieces)
TOKENIZERS = {cls.file_name: cls for cls in _CLASSES}


def describe(tokenizer: BaseTokenizer) -> dict[str, Any]:
    recorded = {name: list(ids) for name in RECORDED_IDS if (ids := getattr(tokenizer, name))}
    digest = hashlib.sha256(tokenizer.proto).hexdigest()
    return {"file": tokenizer.file_name, "sha256": digest, **recorded}


def read(folder: Folder, config: Fields, default: type = Tokenizer) -> Any:
    """Reads the tokenizer. Format version 1 names no file, and implies the `default` class."""
    recorded = config.section("tokenizer")
    kind: Any = TOKENIZERS.get(recorded.get("file", ""), default)
    try:
        tokenizer = kind(folder.read(kind.file_name))
    except RuntimeError:
        raise ZooError(f"{kind.file_name} is not a tokenizer") from None
    vars(tokenizer).update({name: recorded.get(name, [], list[int]) for name in RECORDED_IDS})
    return tokenizer


def check(
    tokenizer: BaseTokenizer, model_config: Any, config: Fields, by_hand: bool = False
) -> None:
    """Raises `ZooError` for another model's tokenizer.

    Without a recorded hash, the tokenizer's size and end token decide. A model that was put
    together `by_hand` may differ in those on purpose, so it gets only a warning.
    """
    size, rows = target_side(tokenizer).size, model_config.vocabulary_size
    recorded = config.section("tokenizer").get("sha256", "")
    mismatch = ""
    if recorded and recorded != describe(tokenizer)["sha256"]:
        raise ZooError(f"{tokenizer.file_name} is not the one that this model was saved with")
    # An embedding table may have a few spare rows, for special tokens or for a round size.
    if size > rows or rows - size > max(rows // 10, 256):
        mismatch = f"it has {size:,} tokens for a table of {rows:,}"
    elif tokenizer.end_id not in (-1, _expected_end(model_config, tokenizer)):
        mismatch = f"it ends a text with token {tokenizer.end_id}, not {model_config.end_id}"
    if mismatch and not recorded:
        if not by_hand:
            raise ZooError(f"its tokenizer is another model's: {mismatch}")
        logger.warning(f"{tokenizer.file_name} may be another model's: {mismatch}")


def _expected_end(model_config: Any, tokenizer: BaseTokenizer) -> int:
    """Returns the end token that the tokenizer should have. A chat model's own may be another."""
    if isinstance(model_config, ModelConfig) and model_config.is_language_model:
        return tokenizer.end_id
    return getattr(model_config, "end_id", -1)  # A labeller's config has none.
