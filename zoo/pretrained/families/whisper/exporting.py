"""Writes a Whisper model as the files that transformers reads."""

from typing import Any

from zoo.pretrained.families import exported_tokenizers, fairseq, generation
from zoo.pretrained.families.base import Files
from zoo.pretrained.families.whisper.tokens import WhisperTokens
from zoo.pretrained.folder import Arrays

_FRAMES_PER_SECOND = 50


def claims(stored: Any) -> bool:
    return isinstance(stored.prompter, WhisperTokens)


def write(stored: Any, arrays: Arrays) -> Files:
    config, tokens = stored.model.config, stored.prompter
    for name in [name for name in arrays if name.endswith("k_proj.bias")]:
        del arrays[name]  # Whatever it has learnt, it shifts all of a query's scores alike.
    ids = generation.token_ids(config.end_id, config.begin_id, config.end_id)
    ids["bos_token_id"] = config.end_id
    fields = {
        "vocab_size": config.vocabulary_size,
        "max_target_positions": config.max_length,
        "max_source_positions": config.max_seconds * _FRAMES_PER_SECOND,
        "num_mel_bins": config.num_mels,
        "dropout": config.dropout,
        "begin_suppress_tokens": None,  # The generation config has them.
    }
    # Their tokenizer takes the timestamps to start after the last of these.
    control = range(config.end_id + 1, tokens.no_timestamps + 1)
    names = list(map(stored.tokenizer.piece, control))
    return {
        "config.json": fairseq.their_sizes(config) | ids | fields,
        "generation_config.json": ids | _generation(stored, control),
        "tokenizer.json": stored.tokenizer.proto,
        "tokenizer_config.json": exported_tokenizers.settings(
            "WhisperTokenizer",
            config.max_length,
            pad_token=stored.tokenizer.piece(config.end_id),
            additional_special_tokens=names,
        ),
        "preprocessor_config.json": {
            "feature_extractor_type": "WhisperFeatureExtractor",
            "processor_class": "WhisperProcessor",
            "feature_size": config.num_mels,
            "chunk_length": config.max_seconds,
        },
    }


def _generation(stored: Any, control: range) -> dict[str, Any]:
    config, tokens = stored.model.config, stored.prompter
    settings = generation.search_settings(stored.decoding) | {
        # For Whisper, their length does not count the prompt.
        "max_length": min(stored.decoding.max_length or config.max_length, config.max_length),
        "is_multilingual": bool(tokens.languages),
        "no_timestamps_token_id": tokens.no_timestamps,
        "prev_sot_token_id": tokens.previous_text,
        "max_initial_timestamp_index": _FRAMES_PER_SECOND,
        "suppress_tokens": sorted({*tokens.suppress, *control}),
        "begin_suppress_tokens": tokens.suppress_first,
        "alignment_heads": tokens.heads(config),
    }
    settings |= generation.end_settings(config.end_id, stored.decoding.stop_ids)
    if tokens.languages:
        settings["lang_to_id"] = {f"<|{code}|>": x for code, x in tokens.languages.items()}
        settings["task_to_id"] = tokens.tasks
        settings["task"] = "transcribe"
        settings["language"] = tokens.language and f"<|{tokens.language.lower()}|>"
    return settings
