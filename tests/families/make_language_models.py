"""Has transformers write a small GPT-2 and a small Llama, and their outputs. Run it by hand."""

import json
from pathlib import Path

import tokenizers
import torch
import transformers
from tokenizers import pre_tokenizers

FOLDER = Path(__file__).parent / "checkpoints"
PROMPTS = [
    "A",
    "The dog ran 12 miles,  and",
    "Café\n\nau lait 3",
    "the cat sat on the mat and the " * 2,
]
CHAT = [
    {"role": "user", "content": "the dog?"},
    {"role": "assistant", "content": "A cat."},
    {"role": "user", "content": "\n12 miles"},
]
TEMPLATE = (
    "{% for m in messages %}{{ bos_token + m.role + '\n' + m.content + eos_token + '\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ bos_token + 'assistant\n' }}{% endif %}"
)


def tokenizer_of(special, parts_digits):
    made = tokenizers.Tokenizer(tokenizers.models.BPE())
    bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False)
    digits = pre_tokenizers.Digits(individual_digits=True)
    made.pre_tokenizer = pre_tokenizers.Sequence([digits, bytes_]) if parts_digits else bytes_
    made.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=300, special_tokens=special, initial_alphabet=bytes_.alphabet()
    )
    made.train_from_iterator([*PROMPTS, "user assistant 12 12  \n\n"], trainer)
    ends = {"bos_token": special[0], "eos_token": special[-1], "pad_token": special[-1]}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made, **ends)


def write(name, tokenizer, kind, **sizes):
    torch.manual_seed(0)
    ends = {f"{x}_token_id": getattr(tokenizer, f"{x}_token_id") for x in ("bos", "eos", "pad")}
    config = kind(vocab_size=len(tokenizer), **ends, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():  # Biases and norms too, so that a dropped one shows.
        parameter.data += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(FOLDER / name)
    tokenizer.save_pretrained(FOLDER / name)
    rows = []
    for prompt in PROMPTS:
        ids = torch.tensor([tokenizer.encode(prompt)])
        row = {"prompt": prompt, "ids": ids[0].tolist(), "loss": None}
        written = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=8)
        row["greedy"] = written[0, ids.shape[1] :].tolist()
        if ids.shape[1] > 1:
            row["loss"] = model(ids, labels=ids).loss.item()
        rows.append(row)
    outputs = {"rows": rows}
    if tokenizer.chat_template:
        chat = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
        outputs |= {"messages": CHAT, "chat": chat}
    (FOLDER / name / "outputs.json").write_text(json.dumps(outputs) + "\n")


if __name__ == "__main__":
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 48}
    write("gpt2", tokenizer_of(["<|endoftext|>"], False), transformers.GPT2Config, **sizes)
    chatting = tokenizer_of(["<|im_start|>", "<|im_end|>"], True)
    chatting.chat_template = TEMPLATE
    sizes = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 6, "num_key_value_heads": 2, "max_position_embeddings": 64}
    write("llama", chatting, transformers.LlamaConfig, rope_theta=500.0, **sizes)
