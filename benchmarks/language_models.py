"""A language model beside transformers: equal greedy outputs in batches, and speed at batch 1.

python benchmarks/language_models.py sentences.txt MODEL
"""

import argparse
import time
from pathlib import Path

import torch
import transformers

import zoo
from zoo import training
from zoo.inference import Translator

PROMPTS, NEW_TOKENS, TIMED_PROMPTS, TIMED_TOKENS = 50, 24, 4, 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("model")
    arguments = parser.parse_args()
    words = arguments.sentences.read_text("utf-8").split()
    prompts = [" ".join(words[100 * i :][: 1 + 7 * i % 60]) for i in range(PROMPTS)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)

    def theirs(texts: list[str], **lengths: int) -> list[str]:
        inputs = tokenizer(texts, return_tensors="pt", padding=True)
        ids = model.generate(**inputs, **lengths, pad_token_id=tokenizer.eos_token_id)
        return tokenizer.batch_decode(ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)

    def ours(loaded: Translator, texts: list[str], **lengths: int) -> list[str]:
        return [best.text for best, *_ in loaded.search(texts, **lengths)]

    exact, rounded = (zoo.load(arguments.model, precision=x) for x in (None, "int8"))
    expected = theirs(prompts, max_new_tokens=NEW_TOKENS)
    found = ours(exact, prompts, max_length=NEW_TOKENS)
    print(f"{sum(map(str.__eq__, found, expected))} of {PROMPTS} outputs equal transformers'")

    size = {"min_length": TIMED_TOKENS, "max_length": TIMED_TOKENS}
    contenders = {
        "transformers": lambda x: theirs(
            x, min_new_tokens=TIMED_TOKENS, max_new_tokens=TIMED_TOKENS
        ),
        "float32": lambda x: ours(exact, x, **size),
        "int8": lambda x: ours(rounded, x, **size),
    }
    seconds = dict.fromkeys(contenders, 0.0)
    for number, prompt in enumerate(prompts[1 : TIMED_PROMPTS + 2]):
        for name, write in contenders.items():
            started = time.perf_counter()
            write([prompt])
            seconds[name] += (time.perf_counter() - started) * bool(number)  # The first warms up.
    for name, total in seconds.items():
        rate, ratio = TIMED_PROMPTS * TIMED_TOKENS / total, seconds["transformers"] / total
        print(f"{name:13} {rate:5.1f} tokens a second, {ratio:.2f} times transformers'")
    for name, loaded in (("float32", exact), ("int8", rounded)):
        score = training.evaluate_perplexity(loaded, prompts)["perplexity"]
        print(f"{name:13} perplexity {score:.2f} on the prompts")


if __name__ == "__main__":
    main()
