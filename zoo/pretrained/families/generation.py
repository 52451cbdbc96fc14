"""Writes our decoding options as the `generation_config.json` of transformers."""

from typing import Any

from zoo.decoding.options import DecodingOptions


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
    return settings


def token_ids(pad_id: int, begin_id: int, end_id: int) -> dict[str, int]:
    return {"pad_token_id": pad_id, "decoder_start_token_id": begin_id, "eos_token_id": end_id}


def encoder_decoder(stored: Any, ids: dict[str, int], forced_id: int | None) -> dict[str, Any]:
    """Returns a text model's settings, given its `token_ids` and any token that starts a target."""
    forced = len(stored.tokenizer.target_start)
    room = stored.model.config.max_length - 1 - forced
    longest = min(stored.decoding.max_length or room, room)
    settings = ids | search_settings(stored.decoding, forced)
    settings["max_length"] = 1 + forced + longest + 1  # with the start token and the end token
    settings["forced_eos_token_id"] = ids["eos_token_id"]
    if never_written := sorted(set(ids.values()) - {ids["eos_token_id"]}):
        settings["suppress_tokens"] = never_written
    if forced_id is not None:
        settings["forced_bos_token_id"] = forced_id
    return settings
