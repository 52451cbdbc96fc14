"""`--set FIELD=VALUE`: any field of `ModelConfig`, and the classes of the blocks."""

import ast
import contextlib
import dataclasses
import difflib
import typing
from typing import Any

import keras
from absl import flags

from zoo._core.errors import ZooError
from zoo.config import ModelConfig
from zoo.layers.blocks import Block, DecoderBlock, DecoderOnlyBlock, EncoderBlock
from zoo.training.recipe.flags import FLAGS

flags.disclaim_key_flags()  # so that `--help` lists `--set` as the recipe's own

_FIELDS = {field.name: field for field in dataclasses.fields(ModelConfig)}
_BLOCKS: dict[str, tuple[type[Block], ...]] = {
    "encoder_block": (EncoderBlock,),
    "decoder_block": (DecoderBlock, DecoderOnlyBlock),
}
# The recipe, its data or its vocabulary decides these.
_DECIDED = ("pad_id", "begin_id", "end_id", "source_vocabulary_size")
_DECIDED_BY_KIND = ("source", "num_features", "ctc_head")
_AUDIO_ONLY = (
    *("max_seconds", "num_mels", "audio_norm", "first_stride", "pad_audio", "spec_augment"),
    *("convolutions", "convolution_norm", "convolution_bias", "position_kernel", "position_groups"),
)
_KEEP_WEIGHTS_VALID = ("dropout", "attention_dropout")
_BOOLEANS = {"true": True, "false": False}


def define_set_flag() -> None:
    """Defines `--set`, which `read_set_flag` reads.

    Example:
        See `zoo.training.recipe.read_set_flag`.
    """
    about = "FIELD=VALUE, for a field of ModelConfig, encoder_block or decoder_block"
    flags.DEFINE_multi_string("set", None, about)


def read_set_flag(
    pretrained: bool = False, audio: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the `ModelConfig` fields and the block classes that `--set` gives, each by name.

    A field that has a flag of its own sets that flag instead, so call this before reading flags.
    If a field is set twice, the later value wins: the command line overrides a flagfile.

    Args:
        pretrained: refuse whatever would not suit the weights of a trained model.
        audio: allow the fields of an audio front end.

    Example:
        >>> from zoo import models, training
        >>> from zoo.training import recipe
        >>> recipe.define_training_flags()
        >>> recipe.define_set_flag()
        >>> recipe.define_vocabulary_flags()
        >>> def make_model(corpus):
        ...     fields, blocks = recipe.read_set_flag()  # such as --set hidden_dim=256
        ...     fields = recipe.resumed_config() | recipe.given("dropout") | fields
        ...     config = models.ModelConfig.from_size("tiny", vocabulary_size=8000, **fields)
        ...     vocabulary = recipe.vocabulary()
        ...     return training.new_text_model(corpus, config, vocabulary=vocabulary, **blocks)
    """
    texts = {}
    for item in FLAGS.set or ():
        name, _, text = (part.strip() for part in item.partition("="))
        if not text:
            raise ZooError(f"--set takes FIELD=VALUE, such as hidden_dim=256, not {item!r}")
        texts[name] = text
    fields, blocks = {}, {}
    for name, text in texts.items():
        _check_name(name, audio)
        if name in FLAGS:
            _set_own_flag(name, text)
        elif pretrained and name not in _KEEP_WEIGHTS_VALID:
            raise ZooError(f"--set {name} does not apply to a model that is already trained")
        elif name in _BLOCKS:
            blocks[name] = _block(name, text)
        else:
            fields[name] = _value(name, text)
    return fields, blocks


def _check_name(name: str, audio: bool) -> None:
    if name in (*_DECIDED, *_DECIDED_BY_KIND):
        raise ZooError(f"--set cannot change {name}: the recipe or its vocabulary decides that")
    if name in _AUDIO_ONLY and not audio:
        raise ZooError(f"--set {name} applies only to a model of speech")
    if name not in _FIELDS and name not in _BLOCKS:
        nearest = ", ".join(difflib.get_close_matches(name, [*_FIELDS, *_BLOCKS], cutoff=0))
        advice = f"give --{name}" if name in FLAGS else f"the nearest are {nearest}"
        raise ZooError(f"--set: ModelConfig has no field {name!r}; {advice}")


def _set_own_flag(name: str, text: str) -> None:
    if FLAGS[name].present:
        raise ZooError(f"--{name} and --set {name} are both given; keep one")
    try:
        FLAGS[name].value = FLAGS[name].parser.parse(text)
    except ValueError as error:
        raise ZooError(f"--set {name}={text}: {error}") from None


def _value(name: str, text: str) -> Any:
    """Converts `text` to the field's type. Other text is left for `ModelConfig` to refuse."""
    declared, *optional = typing.get_args(_FIELDS[name].type) or (_FIELDS[name].type,)
    if optional and text.lower() == "none":
        return None
    if declared is bool:
        return _BOOLEANS.get(text.lower(), text)
    if declared is not str:
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            value = ast.literal_eval(text)
            return text if isinstance(value, bool) else value
    return text


def _block(field: str, name: str) -> type:
    """Finds a registered block by its class's name, or by its full name, `package>Class`."""
    known = {
        full_name: block
        for full_name, block in keras.saving.get_custom_objects().items()
        if isinstance(block, type) and issubclass(block, _BLOCKS[field])
    }
    matches = [x for x in known if name in (x, x.rpartition(">")[2])]
    if len(matches) != 1:
        raise ZooError(
            f"--set {field}={name} must name exactly one of {', '.join(known)}; a block of your "
            "own needs @keras.saving.register_keras_serializable() and --import"
        )
    return known[matches[0]]
