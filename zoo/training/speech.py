"""Builds speech models for training, and encodes their clips."""

import dataclasses
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo import layers
from zoo._core.errors import ZooError
from zoo.data import Clip, Tokenizer
from zoo.data.audio.read import SAMPLE_RATE
from zoo.data.tokenizers.sentence_pieces import UNITS
from zoo.decoding import ctc
from zoo.models import ModelConfig, Seq2Seq
from zoo.pretrained.keras_model import load_model
from zoo.pretrained.stored import SpeechModel, with_language
from zoo.training.distillation import start_from
from zoo.training.vocabularies import read_vocabulary

logger = logging.getLogger(__name__)

# For a student whose teacher has no decoder, or no vocabulary that it can keep.
_DECODER_LAYERS, _VOCABULARY_SIZE = 2, 1000


def new_speech_model(
    clips: Sequence[Clip],
    config: ModelConfig,
    units: str,
    seed: int = 0,
    *,
    vocabulary: str | Path | None = None,
    **blocks: Any,
) -> SpeechModel:
    """Returns an untrained `SpeechModel`: a speech recogniser with a CTC head.

    Args:
        clips: the training clips, from whose texts it learns a vocabulary.
        config: its architecture.
        units: `"character"`, `"word"` or `"sentencepiece"`.
        seed: seeds the sampling of texts for the vocabulary, if there are many.
        vocabulary: a SentencePiece model's file, to use instead of learning a vocabulary.
        **blocks: `Seq2Seq`'s `encoder_block` and `decoder_block`.

    Example:
        >>> from zoo import data, models, training
        >>> clips = data.read_clips("clips.tsv")
        >>> config = models.ModelConfig.from_size("tiny", vocabulary_size=100)
        >>> recogniser = training.new_speech_model(clips, config, units="character")
        >>> examples = training.encode_clips(recogniser, clips)
        >>> config = recogniser.model.config
        >>> batches = data.AudioBatches(examples, 60, config.max_samples, config.pad_id)
        >>> validate = training.speech_validator(recogniser, data.read_clips("valid-clips.tsv"))
    """
    texts = [clip.text for clip in clips]
    if vocabulary:
        tokenizer, fields = read_vocabulary(vocabulary)
        config = dataclasses.replace(config, **fields)
    else:
        tokenizer = Tokenizer.learn(texts, config.vocabulary_size, seed, UNITS[units])
    # Longer recordings are cut into segments of a length that the model was trained on.
    longest = math.ceil(1.5 * max(clip.seconds for clip in clips))
    max_seconds = min(config.max_seconds, max(longest, 2))
    config = dataclasses.replace(config, source="audio", max_seconds=max_seconds)
    blocks = {"encoder_block": layers.ConvolutionalEncoderBlock} | blocks
    model = Seq2Seq(_for_texts(config, tokenizer, texts), **blocks)
    return SpeechModel(model, tokenizer, model.decoder.default_options())


def speech_student(
    teacher: SpeechModel,
    clips: Sequence[Clip],
    units: str | None = None,
    seed: int = 0,
    **changes: Any,
) -> SpeechModel:
    """Returns a recogniser with the teacher's encoder, and each of its other weights that fits.

    Args:
        teacher: a trained recogniser, from `load_speech_model`.
        clips: the training clips.
        units: learn a vocabulary of these units from the clips. By default the student keeps a
            SentencePiece vocabulary, and replaces any other by characters.
        seed: seeds the sampling of texts for the vocabulary, if there are many.
        **changes: changes to the teacher's config, such as `decoder`.

    Example:
        >>> from zoo import data, training
        >>> teacher = training.load_speech_model("an4")
        >>> clips = data.read_clips("clips.tsv")
        >>> student = training.speech_student(teacher, clips, decoder="parallel")
    """
    config, tokenizer = teacher.model.config, teacher.tokenizer
    texts = [clip.text for clip in clips]
    fields: dict[str, Any] = {
        "decoder": "autoregressive",
        "length_predictor": "counts",
        "num_decoder_layers": config.num_decoder_layers or _DECODER_LAYERS,
    } | _supported(config, changes)
    size = fields.pop("vocabulary_size", None)
    if units or size or not isinstance(tokenizer, Tokenizer):
        kind = UNITS[units or "character"]
        tokenizer = Tokenizer.learn(texts, size or _VOCABULARY_SIZE, seed, kind)
        fields |= {name: getattr(ModelConfig, name) for name in ("pad_id", "begin_id", "end_id")}
    config = _for_texts(dataclasses.replace(config, **fields), tokenizer, texts)
    architecture = teacher.model.architecture() | {"config": dataclasses.asdict(config)}
    model = Seq2Seq.from_config(architecture)
    student = SpeechModel(model, tokenizer, model.decoder.default_options())
    start_from(student, teacher)
    return student


def _for_texts(config: ModelConfig, tokenizer: Tokenizer, texts: Sequence[str]) -> ModelConfig:
    """Returns `config` with a CTC head, the tokenizer's size, and room for the longest text."""
    longest = min(max(len(tokenizer.encode(text)) for text in texts), config.max_length)
    if config.counts_tokens:
        longest = longest * 3 // 2  # A window may be this much longer than any training clip.
    length_range = max(config.length_range, longest // 2 + 1)
    return dataclasses.replace(
        config, ctc_head=True, vocabulary_size=tokenizer.size, length_range=length_range
    )


def load_speech_model(name: str) -> SpeechModel:
    """Loads the recogniser `name`: a bundled name, a folder or a Hugging Face id.

    Example:
        See `zoo.training.speech_student`.
    """
    loaded = load_model(name)
    if not isinstance(loaded, SpeechModel):
        raise ZooError(f"{name} is not a speech model")
    return loaded


def pretrained_speech_model(name: str, language: str | None, **changes: Any) -> SpeechModel:
    """Loads the model `name` to fine-tune on speech in `language`, with `changes` to its config.

    Example:
        >>> from zoo import training
        >>> recogniser = training.pretrained_speech_model("openai/whisper-tiny", "en", dropout=0.1)
    """
    loaded = load_speech_model(name)
    model = loaded.model.with_config(**_supported(loaded.model.config, changes))
    return with_language(dataclasses.replace(loaded, model=model), language, fine_tuning=True)


def _supported(config: ModelConfig, changes: dict[str, Any]) -> dict[str, Any]:
    """Returns the `changes` without SpecAugment, if the model has no spectrogram."""
    if config.convolutions and changes.get("spec_augment"):
        logger.info("This model has no spectrogram, so SpecAugment is left out")
        return changes | {"spec_augment": False}
    return changes


def encode_clips(
    speech_model: SpeechModel, clips: Sequence[Clip], fastest: float = 1.0
) -> list[tuple[Clip, list[int]]]:
    """Pairs each of the `clips` with its target ids for `speech_model`. Warns of skipped clips.

    `fastest` is the highest speed that speed perturbation will play a clip at.

    Example:
        See `zoo.training.new_speech_model`.
    """
    config, tokenizer = speech_model.model.config, speech_model.tokenizer
    examples, skipped = [], defaultdict(list)
    for clip in clips:
        text_ids = tokenizer.encode(clip.text)
        target = speech_model.processor.target(clip.text)
        frames = config.frames(int(clip.seconds * SAMPLE_RATE / fastest))
        if not text_ids or not clip.seconds:
            skipped["having no text or no audio"].append(clip.place)
        elif clip.seconds > config.max_seconds:
            skipped[f"lasting over {config.max_seconds} s"].append(clip.place)
        elif len(target) > config.max_length:
            skipped[f"having over {config.max_length} tokens"].append(clip.place)
        elif tokenizer.unknown_id in text_ids:
            skipped["text outside the vocabulary (see --units)"].append(clip.place)
        elif (config.ctc_head or config.is_encoder_only) and ctc.min_ctc_length(text_ids) > frames:
            skipped["more tokens than CTC has frames (see --units)"].append(clip.place)
        else:
            examples.append((clip, target))
    for reason, places in skipped.items():
        logger.warning(f"{places[0]}: skipped this clip for {reason}; {len(places)} like it in all")
    if not examples:
        raise ZooError(f"{clips[0].place}: no clip is left that the model can take")
    return examples
