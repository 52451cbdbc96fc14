"""Reads a KerasHub preset: a BERT-style encoder, and its WordPiece tokenizer."""

import json
from typing import Any

import keras

from zoo.data.words import Piece, WordTokenizer
from zoo.errors import ZooError, first_line
from zoo.internals import preset_class_name
from zoo.models.hub_encoder import check_backbone


class WordPieces(WordTokenizer):
    """KerasHub's tokenizer, given as its vocabulary and settings in JSON. It is `layer`."""

    file_name = "wordpieces.json"

    def __init__(self, proto: bytes) -> None:
        import keras_hub  # slow to import

        super().__init__()
        description = json.loads(proto)
        self._vocabulary = list(description["vocabulary"])
        if self._vocabulary[0] != "[PAD]":
            raise ZooError("the vocabulary must start with [PAD]")
        # Uncased models learnt from text without accents, which KerasHub would leave in.
        uncased = bool(description["lowercase"])
        self.layer = keras_hub.tokenizers.WordPieceTokenizer(
            self._vocabulary, lowercase=uncased, strip_accents=uncased
        )
        self.proto, self.size = proto, len(self._vocabulary)
        start, end, self.unknown = (
            Piece(name, (self._vocabulary.index(name),)) for name in ("[CLS]", "[SEP]", "[UNK]")
        )
        self.before, self.after = (start,), (end,)

    def split(self, word: str) -> list[Piece]:
        return [Piece(self._vocabulary[i], (i,)) for i in map(int, self.layer.tokenize(word))]


def load_backbone(preset: str, **changes: Any) -> tuple[keras.Model, WordPieces]:
    """`preset` is KerasHub's: `hf://OWNER/NAME`, a built-in name, or a folder."""
    import keras_hub

    from zoo.pretrained.hub import quieten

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
