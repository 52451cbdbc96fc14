"""The steps of training that are particular to speech."""

import dataclasses
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from zoo import layers
from zoo.data import Clip, Tokenizer
from zoo.data.audio import SAMPLE_RATE
from zoo.decoding.options import DecodingOptions
from zoo.errors import ZooError
from zoo.models import ModelConfig, Seq2Seq, ctc
from zoo.pretrained.adapting import reconfigured
from zoo.pretrained.loading import load_model
from zoo.pretrained.stored import SpeechModel

logger = logging.getLogger(__name__)

_UNITS = {"character": "char", "word": "word", "sentencepiece": "bpe"}


def new_speech_model(
    clips: Sequence[Clip], config: ModelConfig, units: str, seed: int = 0, **blocks: Any
) -> SpeechModel:
    """An untrained recogniser with a CTC head, and a vocabulary of the clips' `units`."""
    texts = [clip.text for clip in clips]
    tokenizer = Tokenizer.learn(texts, config.vocabulary_size, seed, _UNITS[units])
    lengths = [len(tokenizer.encode(text)) for text in texts]
    # Longer recordings are cut into pieces of a length that the model has met.
    longest = math.ceil(1.5 * max(clip.seconds for clip in clips))
    config = dataclasses.replace(
        config,
        source="audio",
        ctc_head=True,
        vocabulary_size=tokenizer.size,
        max_seconds=min(config.max_seconds, max(longest, 2)),
        length_range=max(config.length_range, min(max(lengths), config.max_length) // 2 + 1),
    )
    if config.decoder == "autoregressive":
        decoding = DecodingOptions(
            beam_size=4, ctc_weight=0.6, length_penalty=0.0, max_length_ratio=1.0
        )
    else:
        decoding = DecodingOptions(keep_repeats=True, iterations=4)  # People do say "two two".
    blocks = {"encoder_block": layers.ConvolutionalEncoderBlock} | blocks
    return SpeechModel(Seq2Seq(config, **blocks), tokenizer, decoding)


def pretrained_speech_model(name: str, language: str | None, **changes: Any) -> SpeechModel:
    """Loads a model to fine-tune on speech in `language`, with `changes` to its config."""
    loaded = load_model(name)
    if not isinstance(loaded, SpeechModel):
        raise ZooError(f"{name} is not a speech model")
    loaded = dataclasses.replace(loaded, model=reconfigured(loaded.model, changes))
    if loaded.whisper is None:
        return loaded
    language = language or loaded.whisper.language
    if loaded.whisper.languages and not language:
        raise ZooError(f"say which language the clips are in for {name}, such as --language en")
    # Transcripts have no timestamps, so the model forgets how to write them.
    whisper = dataclasses.replace(loaded.whisper, language=language, writes_timestamps=False)
    return dataclasses.replace(loaded, whisper=whisper)


def encode_clips(
    speech_model: SpeechModel, clips: Sequence[Clip], fastest: float = 1.0
) -> list[tuple[Clip, list[int]]]:
    """Each clip with its target. Reports those that it must skip."""
    config, tokenizer = speech_model.model.config, speech_model.tokenizer
    prompt = target_prompt(speech_model)
    examples, skipped = [], defaultdict(list)
    for clip in clips:
        text = tokenizer.encode(clip.text)
        frames = config.frames(int(clip.seconds * SAMPLE_RATE / fastest))
        if not text or not clip.seconds:
            skipped["having no text or no audio"].append(clip.place)
        elif clip.seconds > config.max_seconds:
            skipped[f"lasting over {config.max_seconds} s"].append(clip.place)
        elif len(prompt) + len(text) >= config.max_length:
            skipped[f"having over {config.max_length} tokens"].append(clip.place)
        elif tokenizer.unknown_id in text:
            skipped["text outside the vocabulary (see --units)"].append(clip.place)
        elif config.ctc_head and ctc.slots_needed(text) > frames:
            skipped["more tokens than CTC has frames (see --units)"].append(clip.place)
        else:
            examples.append((clip, [*prompt, *text, config.end_id]))
    for reason, places in skipped.items():
        logger.warning(f"{places[0]}: skipped this clip for {reason}; {len(places)} like it in all")
    if not examples:
        raise ZooError(f"{clips[0].place}: no clip is left that the model can take")
    return examples


def target_prompt(speech_model: SpeechModel) -> list[int]:
    """What a target starts with, after the begin token."""
    whisper = speech_model.whisper
    if whisper is None:
        return []
    return whisper.prompt(whisper.language_id(None), "transcribe", timestamps=False)[1:]
