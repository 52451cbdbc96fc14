"""Reads and writes the generation settings of transformers, as our decoding options."""

import contextlib
from collections.abc import Sequence
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.decoding.options import DecodingOptions
from zoo.pretrained.folder import Folder

_FILE = "generation_config.json"
_UNSET_LENGTH = 20  # transformers' own default, which it wrote into many configs
# Their settings that mean the same as an option of ours.
_OPTIONS = {
    "num_beams": "beam_size",
    "length_penalty": "length_penalty",
    "early_stopping": "early_stopping",
    "no_repeat_ngram_size": "no_repeat_ngram",
    "renormalize_logits": "renormalise",
}
# Settings that we never apply. The first do nothing at 1, and the others when empty, 0 or false.
_FACTORS = (
    *("repetition_penalty", "encoder_repetition_penalty", "guidance_scale"),
    *("num_beam_groups", "num_return_sequences"),
)
_FEATURES = (
    *("do_sample", "penalty_alpha", "dola_layers", "constraints", "force_words_ids"),
    *("sequence_bias", "encoder_no_repeat_ngram_size", "exponential_decay_length_penalty"),
    *("stop_strings", "max_time", "token_healing", "watermarking_config"),
)


def read_settings(folder: Folder, hf_config: Fields) -> Fields:
    """Returns the generation config. An older checkpoint has its settings in the model's config."""
    return folder.fields(_FILE) if folder.has(_FILE) else hf_config


def ids_of(settings: Fields, name: str = "eos_token_id") -> list[int]:
    """Reads a setting that holds one token id, a list of them, or none."""
    value = settings.values.get(name)
    return [value] if isinstance(value, int) else settings.get(name, [], list[int])


def end_id(hf_config: Fields, default: int) -> int:
    """Returns an encoder-decoder's end token, which also ends its sources."""
    return next(iter(ids_of(hf_config)), default)


def search_options(settings: Fields) -> dict[str, Any]:
    """Returns the options that the `settings` give, other than lengths and tokens. It leaves out a
    value that the option cannot take, such as `early_stopping="never"`."""
    options: dict[str, Any] = {}
    for theirs, ours in _OPTIONS.items():
        with contextlib.suppress(ZooError):
            options |= DecodingOptions().override(**{ours: settings.values.get(theirs)}).changed()
    return options


def text_options(
    folder: Folder, hf_config: Fields, config: dict[str, Any], forced: int = 0
) -> DecodingOptions:
    """Returns a text model's decoding options, given the fields of its `ModelConfig`.

    Their lengths count the `forced` tokens that start each output, and a forced end token.
    """
    settings = read_settings(folder, hf_config)
    shortest = settings.get("min_new_tokens", None, int)
    longest = settings.get("max_new_tokens", None, int)
    if config.get("decoder") != "language_model":  # There these two count the prompt as well.
        if shortest is None:
            shortest = settings.get("min_length", 0) - 1  # without the start token
        if longest is None and settings.get("max_length", _UNSET_LENGTH) != _UNSET_LENGTH:
            longest = settings.need("max_length") - 1
    room = config["max_length"] - 1 - forced
    if longest is not None:
        forces_end = bool(ids_of(settings, "forced_eos_token_id"))
        longest = min(max(longest - forced - forces_end, 1), room)
    ends = {*ids_of(settings), *ids_of(hf_config)} - {config["end_id"]}
    return DecodingOptions(
        min_length=min(max((shortest or 0) - forced, 0), longest or room),
        max_length=longest,
        stop_ids=sorted(x for x in ends if 0 <= x < config["vocabulary_size"]),
        beam_variant="transformers",
        **search_options(settings),
    )


def unapplied(settings: Fields, stored: Any) -> list[str]:
    """Returns the `settings` that change the output in transformers, but not the stored model's."""
    config, values = stored.model.config, settings.values
    names = [name for name in _FACTORS if values.get(name) not in (None, 1)]
    names += [name for name in _FEATURES if values.get(name)]
    applied = DecodingOptions(**search_options(settings))
    names += [x for x, ours in _OPTIONS.items() if values.get(x) not in (None, vars(applied)[ours])]
    never_written = [] if config.is_language_model else [config.pad_id, config.begin_id]
    # transformers never takes the end token for a bad word.
    harmless = [[token] for token in (*never_written, config.end_id)]
    if any(word not in harmless for word in settings.get("bad_words_ids", [])):
        names.append("bad_words_ids")
    if config.source == "audio":  # Whisper's prompter applies the settings that name tokens.
        names += [x for x in ("min_length", "min_new_tokens", "max_new_tokens") if values.get(x)]
        if set(ids_of(settings)) - {config.end_id}:
            names.append("eos_token_id")
        return names

    followed = {
        "suppress_tokens": never_written,
        "begin_suppress_tokens": never_written,
        "forced_bos_token_id": [
            *stored.tokenizer.target_start,
            *stored.tokenizer.languages.values(),
        ],
        "forced_eos_token_id": [config.end_id, *ids_of(settings)],
    }
    if config.is_language_model:  # These would apply to the prompt too.
        names += [x for x in ("min_length", "no_repeat_ngram_size") if values.get(x)]
        longest = settings.get("max_length", _UNSET_LENGTH)
        is_limit = longest != _UNSET_LENGTH and longest < config.max_length
        if is_limit and not values.get("max_new_tokens"):
            names.append("max_length")
    else:
        followed["decoder_start_token_id"] = [config.begin_id]
    return names + [x for x, ids in followed.items() if not set(ids_of(settings, x)) <= set(ids)]


def search_settings(options: DecodingOptions, forced: int = 0) -> dict[str, Any]:
    """Returns all but the longest length. Theirs count the `forced` tokens that start an output."""
    settings: dict[str, Any] = {"num_beams": options.beam_size, "do_sample": options.samples}
    if options.samples:
        settings["temperature"] = float(options.temperature or 1)
        settings["top_k"] = options.top_k or 0  # Their default is 50.
        settings["top_p"] = float(options.top_p or 1)
    if options.beam_size > 1:
        settings["length_penalty"] = float(options.length_penalty)
        settings["early_stopping"] = options.early_stopping
    if options.n_best > 1:
        settings["num_return_sequences"] = options.n_best
    if options.min_length:
        settings["min_new_tokens"] = options.min_length + forced
    if options.no_repeat_ngram:
        settings["no_repeat_ngram_size"] = options.no_repeat_ngram
    if options.renormalise:
        settings["renormalize_logits"] = True
    return settings


def token_ids(pad_id: int, begin_id: int, end_id: int) -> dict[str, int]:
    return {"pad_token_id": pad_id, "decoder_start_token_id": begin_id, "eos_token_id": end_id}


def end_settings(end_id: int, stop_ids: Sequence[int]) -> dict[str, Any]:
    return {"eos_token_id": [end_id, *stop_ids] if stop_ids else end_id}


def encoder_decoder(
    stored: Any, ids: dict[str, int], forced_id: int | None, stop_ids: Sequence[int]
) -> dict[str, Any]:
    """Returns a text model's settings, given the ids that its tokens have there: its `token_ids`,
    any token that starts a target, and any more that end one."""
    forced = len(stored.tokenizer.target_start)
    room = stored.model.config.max_length - 1 - forced
    longest = min(stored.decoding.max_length or room, room)
    settings = ids | search_settings(stored.decoding, forced)
    settings |= end_settings(ids["eos_token_id"], stop_ids)
    settings["max_length"] = 1 + forced + longest + 1  # with the start token and the end token
    settings["forced_eos_token_id"] = ids["eos_token_id"]
    if never_written := sorted(set(ids.values()) - {ids["eos_token_id"], *stop_ids}):
        settings["suppress_tokens"] = never_written
    if forced_id is not None:
        settings["forced_bos_token_id"] = forced_id
    return settings
