"""Has transformers write `bart/`: a small BART with random weights, and its outputs."""

import json
from pathlib import Path

import tokenizers
import torch
import transformers

FOLDER = Path(__file__).parent / "bart"
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
TEXTS = [
    "A dog runs over the hill.",
    "The café's  two doors\n\nare open; it's 9:30!",
    "Nobody <mask> the answer 👍",
    " leading and trailing spaces ",
    "the the the aaaa aaaaa",
    "Where are the other dogs?",
]

pieces = tokenizers.ByteLevelBPETokenizer()
pieces.train_from_iterator([x.replace("<mask>", "") for x in TEXTS] * 2, 320, 2, False, SPECIAL)
described = json.loads(pieces.to_str())["model"]
vocabulary = described["vocab"] | {"<mask>": len(described["vocab"])}
mask = tokenizers.AddedToken("<mask>", lstrip=True, special=True)
merges = list(map(tuple, described["merges"]))
tokenizer = transformers.BartTokenizer(vocab=vocabulary, merges=merges, mask_token=mask)

torch.manual_seed(0)
sizes = {"attention_heads": 2, "ffn_dim": 24}
config = transformers.BartConfig(
    vocab_size=len(tokenizer),
    d_model=16,
    encoder_layers=2,
    decoder_layers=1,
    max_position_embeddings=64,
    init_std=0.4,
    **{f"{stack}_{name}": x for stack in ("encoder", "decoder") for name, x in sizes.items()},
)
model = transformers.BartForConditionalGeneration(config).eval()
with torch.no_grad():
    # A bias or a norm that an importer drops would go unseen at its starting value.
    for weight in [*(x for x in model.parameters() if x.ndim == 1), model.final_logits_bias]:
        weight += 0.2 * torch.randn_like(weight)
    model.final_logits_bias[0, [0, 1, 2]] = torch.tensor([3.0, -20.0, 3.0])
settings = {"min_length": 6, "max_length": 30, "no_repeat_ngram_size": 2, "forced_bos_token_id": 0}
model.generation_config.update(num_beams=3, early_stopping=True, length_penalty=0.0, **settings)
model.save_pretrained(FOLDER)
tokenizer.backend_tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)

outputs = []
for text in TEXTS:
    source, target = (tokenizer(x, return_tensors="pt").input_ids for x in (text, TEXTS[0]))
    with torch.no_grad():
        log_probs = model(source, labels=target).logits[0].log_softmax(-1)
    found = {"text": text, "ids": source[0].tolist()}
    found["log_prob"] = log_probs[range(target.shape[1]), target[0]][1:].sum().item()
    for name, beams in (("greedy", 1), ("beam", 3)):
        ids = model.generate(source, num_beams=beams)[0]
        found[name] = tokenizer.decode(ids, skip_special_tokens=True).strip(" \n")
        found[f"{name}_ids"] = ids.tolist()
    outputs.append(json.dumps(found))
(FOLDER / "outputs.jsonl").write_text("\n".join(outputs) + "\n")
