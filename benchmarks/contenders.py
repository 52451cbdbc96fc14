"""Each library that `peers.py` times, as a function from a batch of inputs to their texts.

Libraries are imported late, so that a process holds only the one that it measures.
"""

import os
from pathlib import Path

T5, WHISPER = "google-t5/t5-small", "openai/whisper-tiny"
PREFIX = "translate English to German: "
MOST_TOKENS = 200
CONVERTED = Path.home() / ".cache/seq2seq-zoo/benchmarks"
THREADS = len(os.sched_getaffinity(0))


def zoo_t5(beams, engine):
    import zoo

    translator = zoo.load(T5, prefix=PREFIX, beam_size=beams, engine=engine)
    return lambda texts: translator(texts, batch_size=len(texts))


def zoo_whisper(beams, engine):
    import zoo

    transcriber = zoo.load(WHISPER, language="en", beam_size=beams, engine=engine)
    return lambda paths: transcriber(paths, batch_size=len(paths))


def ctranslate2_t5(beams, precision):
    import ctranslate2
    import sentencepiece
    from huggingface_hub import hf_hub_download

    pieces = sentencepiece.SentencePieceProcessor(hf_hub_download(T5, "spiece.model"))
    model = ctranslate2.Translator(_converted(T5), compute_type=precision, intra_threads=THREADS)

    def translate(texts):
        sources = [[*pieces.encode(PREFIX + text, out_type=str), "</s>"] for text in texts]
        found = model.translate_batch(sources, beam_size=beams, max_decoding_length=MOST_TOKENS)
        return [pieces.decode([x for x in row.hypotheses[0] if x != "<unk>"]) for row in found]

    return translate


def faster_whisper_tiny(beams, precision):
    from faster_whisper import WhisperModel

    model = WhisperModel(_converted(WHISPER), "cpu", compute_type=precision, cpu_threads=THREADS)
    options = {"language": "en", "beam_size": beams, "without_timestamps": True}
    return lambda paths: [
        "".join(segment.text for segment in model.transcribe(str(path), **options)[0])
        for path in paths
    ]


def transformers_t5(beams, precision):
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    torch.set_num_threads(THREADS)
    tokenizer = AutoTokenizer.from_pretrained(T5)
    model = AutoModelForSeq2SeqLM.from_pretrained(T5, dtype=precision)

    def translate(texts):
        inputs = tokenizer([PREFIX + text for text in texts], padding=True, return_tensors="pt")
        ids = model.generate(**inputs, num_beams=beams, max_new_tokens=MOST_TOKENS)
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    return translate


def keras_hub_bart(beams, engine):
    """KerasHub cannot generate with T5, so this is BART in T5-small's shape, with random weights.

    It writes as many tokens as the batch's longest source has, in multiples of 16 as we pad them:
    about what T5 needs. Its text means nothing.
    """
    import keras_hub
    import numpy as np
    import sentencepiece
    from huggingface_hub import hf_hub_download

    pieces = sentencepiece.SentencePieceProcessor(hf_hub_download(T5, "spiece.model"))
    backbone = keras_hub.models.BartBackbone(32128, 6, 8, 512, 2048, max_sequence_length=512)
    model = keras_hub.models.BartSeq2SeqLM(backbone, preprocessor=None)
    model.compile(sampler="greedy", jit_compile=engine == "xla")

    def generate(texts):
        lengths = np.array([len(pieces.encode(PREFIX + text)) + 1 for text in texts])
        width = -(-lengths.max() // 16) * 16
        ids, places = np.ones((len(texts), width), "int32"), np.arange(width)
        inputs = {
            "encoder_token_ids": ids,
            "encoder_padding_mask": places < lengths[:, None],
            "decoder_token_ids": ids,
            # It starts after the given tokens, and stops only at the width.
            "decoder_padding_mask": np.tile(places < max(width - lengths.max(), 1), (len(ids), 1)),
        }
        model.generate(inputs, stop_token_ids=None)
        return [None] * len(texts)

    return generate


def _converted(model):
    folder = CONVERTED / model
    if not folder.exists():
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(model, copy_files=["tokenizer.json"]).convert(str(folder))
    return str(folder)


CONTENDERS = {
    "t5": {
        "zoo xla": (zoo_t5, "xla"),
        "zoo graph": (zoo_t5, "graph"),
        "zoo litert": (zoo_t5, "litert"),
        "ctranslate2 float32": (ctranslate2_t5, "float32"),
        "ctranslate2 int8": (ctranslate2_t5, "int8"),
        "transformers": (transformers_t5, "float32"),
        "keras_hub": (keras_hub_bart, "xla"),
    },
    "whisper": {
        "zoo xla": (zoo_whisper, "xla"),
        "zoo graph": (zoo_whisper, "graph"),
        "faster-whisper float32": (faster_whisper_tiny, "float32"),
    },
}
