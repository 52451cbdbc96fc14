"""Has transformers run the checkpoints of `variants.py`, and records its outputs in `recorded/`.

python -m tests.families.make_variants
"""

import collections
import json
import tempfile
from pathlib import Path

import torch
import transformers
from transformers.models.whisper import tokenization_whisper

from tests.families import variants
from tests.families.inputs import TEXTS
from tests.families.make_language_models import CHAT

SCRATCH = Path(tempfile.mkdtemp())


def load(folder):
    is_causal = not transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForSeq2SeqLM
    return kind.from_pretrained(folder)


def generate(model, source):
    """Returns the tokens that the model chose, without the end token, and a beam's score."""
    ids, settings = torch.tensor([source]), model.generation_config
    how = {"return_dict_in_generate": True, "output_scores": True}
    found = model.generate(ids, attention_mask=torch.ones_like(ids), **how)
    is_forced = settings.forced_bos_token_id is not None
    start = 1 + is_forced if model.config.is_encoder_decoder else len(source)
    tokens = found.sequences[0, start:].tolist()
    if torch.isin(torch.tensor(tokens[-1]), torch.tensor(settings.eos_token_id)):
        tokens.pop()
    scores = getattr(found, "sequences_scores", None)
    return {"tokens": tokens, "score": None if scores is None else round(scores.item(), 5)}


def sources(name):
    if name == "bart":
        lines = (variants.HERE / "bart/outputs.jsonl").read_text().splitlines()
        return [json.loads(line)["ids"] for line in lines]
    outputs = variants.read(variants.HERE / "checkpoints" / name, "outputs.json")
    return [row["ids"] for row in outputs.get("texts") or outputs["rows"]]


def searches(name):
    rows = sources(name)
    model = load(variants.for_search(name, "beam", 5, SCRATCH / name))
    written = collections.Counter(x for row in rows for x in set(generate(model, row)["tokens"]))
    ((like_end, _),) = written.most_common(1)
    recorded = {"like_end": like_end, "sources": rows}
    for search in variants.SEARCHES:
        model = load(variants.for_search(name, search, like_end, SCRATCH / f"{name}-{search}"))
        recorded[search] = [generate(model, row) for row in rows]
    return recorded


def several_ends():
    folder = variants.copy_of("llama", SCRATCH / "ends")
    rows = variants.read(folder, "outputs.json")["rows"]
    ends = [rows[0]["greedy"][3], variants.read(folder)["eos_token_id"], rows[1]["greedy"][5]]
    model = load(
        variants.change(folder, "generation_config.json", eos_token_id=ends, max_new_tokens=8)
    )
    return {"ids": ends, "tokens": [generate(model, row["ids"])["tokens"] for row in rows]}


def added_tokens(name):
    folder = variants.copy_of(name, SCRATCH / f"{name}-added")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(variants.ADDED[:1], special_tokens=True)
    tokenizer.add_tokens(variants.ADDED[1:])
    ids = dict(zip(variants.ADDED, tokenizer.convert_tokens_to_ids(variants.ADDED), strict=True))
    rows = tokenizer([*variants.WITH_ADDED, *TEXTS], add_special_tokens=False).input_ids
    return {"ids": ids, "rows": rows}


def chat():
    folder = variants.with_named_templates(SCRATCH / "chat")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)


def save_gpt2_with_masks():
    """Before its version 4.30 or so, transformers saved the causal mask, in either of two types."""
    weights = load(variants.HERE / "checkpoints/gpt2").state_dict()
    for layer, dtype in enumerate((torch.uint8, torch.bool)):
        weights[f"transformer.h.{layer}.attn.bias"] = torch.ones(1, 1, 48, 48).tril().to(dtype)
        weights[f"transformer.h.{layer}.attn.masked_bias"] = torch.tensor(-1e4)
    torch.save(weights, variants.RECORDED / "gpt2_with_masks.bin")


variants.RECORDED.mkdir(exist_ok=True)
save_gpt2_with_masks()
outputs = {
    "searches": {name: searches(name) for name in variants.SEARCHED},
    "ends": several_ends(),
    "added": {name: added_tokens(name) for name in ("t5", "marian", "m2m100", "gpt2")},
    "chat": chat(),
    "whisper_codes": list(tokenization_whisper.LANGUAGES),
    "whisper_names": tokenization_whisper.TO_LANGUAGE_CODE,
    "settings": sorted(transformers.GenerationConfig().to_dict()),
}
(variants.RECORDED / "outputs.json").write_text(json.dumps(outputs) + "\n")
