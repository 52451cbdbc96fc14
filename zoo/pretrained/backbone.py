"""Reads a KerasHub preset: a BERT-style encoder, and its WordPiece tokenizer."""

import json
from typing import Any

import keras

from zoo._core.errors import ZooError, first_line
from zoo._core.private_apis import preset_class_name
from zoo.data.tokenizers.words import WordPieces
from zoo.models.labeller_encoders import check_backbone


def load_backbone(preset: str, **changes: Any) -> tuple[keras.Model, WordPieces]:
    """`preset` is KerasHub's: `hf://OWNER/NAME`, a built-in name, or a folder."""
    import keras_hub

    from zoo.store.hub import quieten

    quieten()
    try:
        # The class comes first, so that a model that does not fit costs no large download.
        check_backbone(preset_class_name(preset))
        tokenizer = keras_hub.tokenizers.Tokenizer.from_preset(preset)
        if not isinstance(tokenizer, keras_hub.tokenizers.WordPieceTokenizer):
            raise ZooError("its tokenizer is not WordPiece")
        backbone = keras_hub.models.Backbone.from_preset(preset, **changes)
    except Exception as error:  # KerasHub lets through the errors of every hub's client.
        hint = (
            "" if isinstance(error, ZooError) else "; try hf://distilbert/distilbert-base-uncased"
        )
        raise ZooError(
            f"cannot use the backbone {preset}: {first_line(error):.200}{hint}"
        ) from None
    description = {"lowercase": tokenizer.lowercase, "vocabulary": tokenizer.get_vocabulary()}
    return backbone, WordPieces(json.dumps(description, ensure_ascii=False).encode())
