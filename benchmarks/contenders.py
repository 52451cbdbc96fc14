"""Each library that `peers.py` times, as a function from a list of inputs to their texts.

Libraries are imported late, so that a process holds only the one that it measures.
"""

import functools
import json
import os
from pathlib import Path

T5 = "google-t5/t5-small"
PREFIX = "translate English to German: "
MOST_TOKENS = 200
OPUS_TOKENS = 28  # Random weights would never stop, so each output has a usual length.
CONVERTED = Path.home() / ".cache/seq2seq-zoo/benchmarks"
THREADS = len(os.sched_getaffinity(0))


def zoo_t5(beams, size, options):
    import zoo

    translator = zoo.load(T5, prefix=PREFIX, beam_size=beams, **options)
    return lambda texts: translator(texts, batch_size=size)


def zoo_opus(beams, size, options):
    import zoo

    lengths = {"min_length": OPUS_TOKENS, "max_length": OPUS_TOKENS}
    translator = zoo.load(opus_sized(), beam_size=beams, split="none", **lengths, **options)
    return lambda texts: [None for _ in translator.search(texts, batch_size=size)]


def ctranslate2_search(model, beams, size, precision):
    """With its best threading: a batch on each core for a file, and all cores for one sentence."""
    import ctranslate2

    workers, threads = (1, THREADS) if size == 1 else (THREADS, 1)
    translator = ctranslate2.Translator(
        converted(model), compute_type=precision, inter_threads=workers, intra_threads=threads
    )
    return functools.partial(translator.translate_batch, beam_size=beams, max_batch_size=size)


def batch_by_batch(translate, size):
    return lambda texts: [
        text for start in range(0, len(texts), size) for text in translate(texts[start:][:size])
    ]


def ctranslate2_opus(beams, size, precision):
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(str(opus_sized() / "source.spm"))
    search = ctranslate2_search(str(opus_sized()), beams, size, precision)
    lengths = {"min_decoding_length": OPUS_TOKENS, "max_decoding_length": OPUS_TOKENS + 1}

    def translate(texts):
        sources = [[*pieces.encode(text, out_type=str), "</s>"] for text in texts]
        return [None for _ in search(sources, **lengths)]

    return translate


def ctranslate2_t5(beams, size, precision):
    import sentencepiece
    from huggingface_hub import hf_hub_download

    pieces = sentencepiece.SentencePieceProcessor(hf_hub_download(T5, "spiece.model"))
    search = ctranslate2_search(T5, beams, size, precision)

    def translate(texts):
        sources = [[*pieces.encode(PREFIX + text, out_type=str), "</s>"] for text in texts]
        found = search(sources, max_decoding_length=MOST_TOKENS)
        return [pieces.decode([x for x in row.hypotheses[0] if x != "<unk>"]) for row in found]

    return translate


def transformers_t5(beams, size, precision):
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    torch.set_num_threads(THREADS)
    tokenizer = AutoTokenizer.from_pretrained(T5)
    model = AutoModelForSeq2SeqLM.from_pretrained(T5, dtype=precision)

    def translate(texts):
        inputs = tokenizer([PREFIX + text for text in texts], padding=True, return_tensors="pt")
        ids = model.generate(**inputs, num_beams=beams, max_new_tokens=MOST_TOKENS)
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    return batch_by_batch(translate, size)


def keras_hub_bart(beams, size, engine):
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

    return batch_by_batch(generate, size)


def opus_sized():
    """A folder with random weights in the shape of opus-mt-en-de, and T5's pieces."""
    if not (folder := CONVERTED / "opus-sized").exists():
        import sentencepiece
        import transformers
        from huggingface_hub import hf_hub_download

        pieces = sentencepiece.SentencePieceProcessor(path := hf_hub_download(T5, "spiece.model"))
        own = [pieces.id_to_piece(i) for i in range(3, pieces.get_piece_size())]
        tokens = ["</s>", "<unk>", *own, *(f"x{i}_" for i in range(58_098 - len(own))), "<pad>"]
        sizes = {"layers": 6, "ffn_dim": 2048, "attention_heads": 8}
        config = {
            f"{x}_{name}": size for x in ("encoder", "decoder") for name, size in sizes.items()
        }
        config |= {"d_model": 512, "max_position_embeddings": 512, "activation_function": "swish"}
        transformers.MarianMTModel(transformers.MarianConfig(**config)).save_pretrained(folder)
        (folder / "vocab.json").write_text(json.dumps({x: i for i, x in enumerate(tokens)}))
        transformers.MarianTokenizer(path, path, str(folder / "vocab.json")).save_pretrained(folder)
    return folder


def converted(model):
    """For CTranslate2."""
    folder = CONVERTED / "ctranslate2" / Path(model).name
    if not folder.exists():
        from ctranslate2.converters import TransformersConverter

        files = ["tokenizer.json", "preprocessor_config.json"] if "whisper" in model else []
        TransformersConverter(model, copy_files=files).convert(str(folder))
    return str(folder)


COMPILING = ("zoo xla", "zoo graph", "keras_hub")  # These must see each shape before it is timed.
CONTENDERS = {
    "t5": {
        "zoo auto": (zoo_t5, {}),
        "zoo int8": (zoo_t5, {"precision": "int8"}),
        "zoo xla": (zoo_t5, {"engine": "xla"}),
        "zoo graph": (zoo_t5, {"engine": "graph"}),
        "ctranslate2 float32": (ctranslate2_t5, "float32"),
        "ctranslate2 int8": (ctranslate2_t5, "int8"),
        "transformers": (transformers_t5, "float32"),
        "keras_hub": (keras_hub_bart, "xla"),
    },
    "opus": {
        "zoo int8": (zoo_opus, {"precision": "int8"}),
        "ctranslate2 int8": (ctranslate2_opus, "int8"),
    },
}
