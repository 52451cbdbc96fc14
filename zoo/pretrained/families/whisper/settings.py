"""Reads Whisper's special tokens and its tokenizer, from whichever files a checkpoint has."""

import re

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.lazy import lazy_import
from zoo._core.validation import Fields
from zoo.pretrained.families.vocabularies import ids_in, token_of
from zoo.pretrained.families.whisper.tokens import WhisperTokens
from zoo.pretrained.folder import Folder

tokenizers = lazy_import("tokenizers")

_ENGLISH_ONLY_SIZE = 51_864
# The languages' names, in the order of their ids. A fine-tune may give a name or a code.
_NAMES = """
english chinese german spanish russian korean french japanese portuguese turkish polish catalan
dutch arabic swedish italian indonesian hindi finnish vietnamese hebrew ukrainian greek malay czech
romanian danish hungarian tamil norwegian thai urdu croatian bulgarian lithuanian latin maori
malayalam welsh slovak telugu persian latvian bengali serbian azerbaijani slovenian kannada estonian
macedonian breton basque icelandic armenian nepali mongolian bosnian kazakh albanian swahili
galician marathi punjabi sinhala khmer shona yoruba somali afrikaans occitan georgian belarusian
tajik sindhi gujarati amharic yiddish lao uzbek faroese haitian pashto turkmen nynorsk maltese
sanskrit luxembourgish myanmar tibetan tagalog malagasy assamese tatar hawaiian lingala hausa
bashkir javanese sundanese cantonese
"""
_OTHER_NAMES = {
    "burmese": "my",
    "castilian": "es",
    "flemish": "nl",
    "letzeburgesch": "lb",
    "mandarin": "zh",
    "moldavian": "ro",
    "moldovan": "ro",
    "panjabi": "pa",
    "pushto": "ps",
    "sinhalese": "si",
    "valencian": "ca",
}


def tokenizer_json(folder: Folder) -> bytes:
    """Reads `tokenizer.json`, or builds it from the older files, which most fine-tunes have."""
    older = ("vocab.json", "merges.txt", "added_tokens.json")
    if folder.has("tokenizer.json"):
        return folder.read("tokenizer.json")
    if not all(map(folder.has, older)):
        raise UnsupportedError(
            "it has no tokenizer; copy tokenizer.json from the model it came from"
        )
    try:
        made = tokenizers.ByteLevelBPETokenizer(*(str(folder.path / name) for name in older[:2]))
    except Exception:  # The library raises nothing narrower.
        raise ZooError("vocab.json and merges.txt do not make a tokenizer") from None
    added = folder.fields(older[2]).values
    made.add_special_tokens(["<|endoftext|>", *sorted(added, key=added.__getitem__)])
    return made.to_str().encode()


def special_tokens(folder: Folder, hf_config: Fields) -> WhisperTokens:
    """Reads the generation config, and fills its gaps from the tokenizer and the model's config."""
    generation = folder.fields("generation_config.json", optional=True)
    known = {x: hf_config.values.get(x) for x in ("suppress_tokens", "begin_suppress_tokens")}
    if "no_timestamps_token_id" not in generation.values:
        ids, _ = ids_in(Fields.parse(tokenizer_json(folder), "tokenizer.json"))
        known["no_timestamps_token_id"] = token_of("<|notimestamps|>", ids)
        if generation.get("is_multilingual", hf_config.need("vocab_size") != _ENGLISH_ONLY_SIZE):
            known["lang_to_id"] = {x: ids[x] for x in ids if re.fullmatch(r"<\|[a-z]{2,3}\|>", x)}
            known["task_to_id"] = {
                x: token_of(f"<|{x}|>", ids) for x in ("transcribe", "translate")
            }
    known["decoder_start_token_id"] = hf_config.values.get("decoder_start_token_id")
    settings = Fields(known | generation.values, generation.file)
    language_ids = settings.get("lang_to_id", {}, dict[str, int])
    languages = {piece.strip("<|>"): token for piece, token in language_ids.items()}
    shape = [hf_config.need(x) for x in ("encoder_layers", "decoder_layers", "num_mel_bins")]
    return WhisperTokens(
        start=settings.need("decoder_start_token_id"),
        no_timestamps=settings.need("no_timestamps_token_id"),
        languages=languages,
        tasks=settings.get("task_to_id", {}, dict[str, int]),
        suppress=settings.get("suppress_tokens", [], list[int]),
        suppress_first=settings.get("begin_suppress_tokens", [], list[int]),
        alignment_heads=settings.get("alignment_heads", [], list[list[int]]),
        # config.json is ignored here, since it forces English in some original checkpoints.
        language=_language(generation, languages) if languages else None,
        translates=shape != [32, 4, 128],  # large-v3-turbo
    )


def _language(generation: Fields, languages: dict[str, int]) -> str | None:
    if named := generation.get("language", "").strip("<|>").lower():
        codes = sorted(languages, key=languages.__getitem__)
        by_name = dict(zip(_NAMES.split(), codes, strict=False)) | _OTHER_NAMES
        return named if named in languages else by_name.get(named.split()[0], named)
    forced = [pair[-1:] for pair in generation.get("forced_decoder_ids", [], list[list])]
    return next((code for code, token in languages.items() if [token] in forced), None)
