"""Reads an existing vocabulary, and finds the characters that it lacks."""

import dataclasses
import logging
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from zoo._core.errors import ZooError
from zoo.data.tokenizers.base import TextTokenizer
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.data.tokenizers.sentence_pieces import Tokenizer
from zoo.pretrained.stored import StoredModel, TextModel

logger = logging.getLogger(__name__)

Stored = TypeVar("Stored", bound=StoredModel)

_MOST_SHOWN = 60


def read_vocabulary(path: str | Path) -> tuple[Tokenizer, dict[str, Any]]:
    """Returns a user's SentencePiece tokenizer, and the `ModelConfig` fields that it implies."""
    file = Path(path).expanduser()
    try:
        loaded = Tokenizer.load(file / Tokenizer.file_name if file.is_dir() else file)
    except ZooError as error:
        raise ZooError(f"{error}; give the .model file that spm_train wrote") from None
    tokenizer, ids = loaded.with_special_tokens()
    return tokenizer, ids | {"vocabulary_size": tokenizer.size}


def check_characters(stored: Stored, targets: Iterable[str], add: bool = False) -> Stored:
    """Warns of the characters that a model cannot write or would change, or else adds them.

    Args:
        stored: a text or a speech model.
        targets: the texts that it is to learn.
        add: return a copy of `stored` with a new token for each such character.

    Example:
        >>> from zoo import data, training
        >>> text_model = training.load_text_model("multi30k-en-de")
        >>> targets = data.read_pairs("pairs.tsv").targets
        >>> text_model = training.check_characters(text_model, targets, add=True)
    """
    writer = target_side(stored.tokenizer)
    seen = set[str]()
    for text in targets:
        seen.update(unicodedata.normalize("NFC", text))
    # A recogniser may drop case and punctuation on purpose.
    exactly = isinstance(stored, TextModel)
    lacking = [x for x in sorted(seen) if not x.isspace() and not _writes(writer, x, exactly)]
    if not lacking or writer.has_whole_words:
        return stored
    shown = " ".join(x if x.isprintable() else f"U+{ord(x):04X}" for x in lacking[:_MOST_SHOWN])
    if len(lacking) > _MOST_SHOWN:
        shown += f" and {len(lacking) - _MOST_SHOWN:,} more"
    if not add:
        logger.warning(f"the model cannot write {shown}; --add_characters adds them")
        return stored
    logger.info(f"Adding the characters {shown}")
    tokenizer = stored.tokenizer.with_characters(lacking)
    size = max(target_side(tokenizer).size, stored.model.config.vocabulary_size)
    model = stored.model.with_config(vocabulary_size=size)
    return dataclasses.replace(stored, model=model, tokenizer=tokenizer)


def _writes(writer: TextTokenizer, character: str, exactly: bool) -> bool:
    ids = writer.encode(character)
    return writer.unknown_id not in ids and (not exactly or character in writer.decode(ids))
