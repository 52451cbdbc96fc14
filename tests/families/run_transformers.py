"""Runs exported folders in transformers and CTranslate2, in a process that has no code of ours.

python tests/families/run_transformers.py JOBS.json RESULTS.json
"""

import json
import sys
from pathlib import Path

import ctranslate2
import numpy as np
import torch
import transformers
from PIL import Image


def load(kind, folder):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), (folder, report)
    assert model.config.architectures == [type(model).__name__]
    return model.eval()


def text(folder, lines, sources, target):
    is_causal = not transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForSeq2SeqLM
    model, tokenizer = load(kind, folder), transformers.AutoTokenizer.from_pretrained(folder)
    before, after = model.config.prefix, model.config.suffix
    found = {"ids": tokenizer([before + x + after for x in lines]).input_ids}
    found |= {"texts": [], "scores": []}
    for source in sources:
        inputs = tokenizer(before + source + after, return_tensors="pt")
        ids = inputs.input_ids
        written = model.generate(**inputs)[0, ids.shape[1] if is_causal else 0 :]
        found["texts"].append(tokenizer.decode(written, skip_special_tokens=True))
        labels = tokenizer(text_target=target, add_special_tokens=False).input_ids
        labels = [*labels, model.config.eos_token_id]
        if is_causal:
            logits = model(torch.cat([ids, torch.tensor([labels[:-1]])], 1)).logits
        else:
            settings = model.generation_config
            start = [settings.decoder_start_token_id, settings.forced_bos_token_id]
            read = [x for x in start if x is not None] + labels[:-1]
            logits = model(ids, decoder_input_ids=torch.tensor([read])).logits
        log_probs = logits[0, -len(labels) :].log_softmax(-1)
        found["scores"].append(log_probs[range(len(labels)), labels].sum().item())
    return found


def speech(folder, sounds, prompt):
    is_ctc = not transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForCTC if is_ctc else transformers.AutoModelForSpeechSeq2Seq
    model, processor = load(kind, folder), transformers.AutoProcessor.from_pretrained(folder)
    texts = []
    for sound in sounds:
        inputs = processor(audio=np.load(sound), sampling_rate=16_000, return_tensors="pt")
        if is_ctc:
            texts.append(processor.tokenizer.decode(model(**inputs).logits[0].argmax(-1)))
        else:
            written = model.generate(**inputs)[0]
            texts.append(processor.tokenizer.decode(written, skip_special_tokens=True))
    read = {} if is_ctc else {"decoder_input_ids": torch.tensor([prompt])}
    return {"texts": texts, "scores": model(**inputs, **read).logits[0, 3].tolist()}


def detection(folder, picture):
    model = load(transformers.AutoModelForObjectDetection, folder)
    processor = transformers.DetrImageProcessorPil.from_pretrained(folder)
    image = Image.open(picture)
    outputs = model(**processor(image, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, 0, [image.size[::-1]])
    labels = [model.config.id2label[x] for x in found["labels"].tolist()]
    return {"labels": labels, "scores": found["scores"].tolist()}


def convert(folder, sources=()):
    """Converts the folder, and returns CTranslate2's greedy output for each of the `sources`."""
    output = ctranslate2.converters.TransformersConverter(folder).convert(f"{folder}-ctranslate2")
    if not sources:
        return {"texts": []}
    config, settings = (
        x.from_pretrained(folder) for x in (transformers.AutoConfig, transformers.GenerationConfig)
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = tokenizer([config.prefix + x for x in sources]).input_ids
    forced = [x for x in [settings.forced_bos_token_id] if x is not None]
    # CTranslate2 drops Marian's padding, which is all that a Marian model suppresses.
    suppressed = [] if config.model_type == "marian" else settings.suppress_tokens
    results = ctranslate2.Translator(output).translate_batch(
        [tokenizer.convert_ids_to_tokens(row) for row in rows],
        [tokenizer.convert_ids_to_tokens(forced)] * len(rows),
        beam_size=1,
        min_decoding_length=0,
        max_decoding_length=settings.max_length - 2,
        no_repeat_ngram_size=settings.no_repeat_ngram_size or 0,
        suppress_sequences=[[x] for x in tokenizer.convert_ids_to_tokens(suppressed)],
    )
    ids = [tokenizer.convert_tokens_to_ids(x.hypotheses[0]) for x in results]
    return {"texts": tokenizer.batch_decode(ids, skip_special_tokens=True)}


def manual(folder, example):
    """Runs the manual's example on another folder."""
    names = {}
    exec(example.replace("exports/t5", folder), names)
    return {"texts": [names["output"]]}


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    jobs = json.loads(Path(sys.argv[1]).read_text())
    results = [globals()[job.pop("run")](**job) for job in jobs]
    Path(sys.argv[2]).write_text(json.dumps(results))
