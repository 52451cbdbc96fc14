"""Has transformers write `checkpoints/`: small models with random weights, and their outputs.

python -m tests.families.make_checkpoints
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers

from tests.families.inputs import TARGET, TEXTS, digest, mixed_lines, sounds

ROOT, SCRATCH = Path(__file__).parent / "checkpoints", Path(tempfile.mkdtemp())
SIZES = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "init_std": 0.4} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"attention_heads": 2, "ffn_dim": 24}.items()
}
LOGITS = np.s_[0, :, ::7]  # Enough of them to show any fault.


def learn(name, texts, kind="unigram", **ids):
    """A SentencePiece model. NFKC's table would outweigh the whole checkpoint."""
    (rules := SCRATCH / "rules.tsv").write_text("9\t20\nA0\t20\nFB01\t66 69\nFF21\t41\n")
    (path := SCRATCH / name).parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([x for x in texts if not set(x) & set("👍한")]),
            model_writer=file,
            model_type=kind,
            vocab_size=150,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_tsv=str(rules),
            minloglevel=2,
            **ids,
        )
    pieces = sentencepiece.SentencePieceProcessor(str(path))
    return path, [pieces.id_to_piece(i) for i in range(3, pieces.get_piece_size())]


def numbered(name, pieces):
    (SCRATCH / name).write_text(json.dumps({x: i for i, x in enumerate(dict.fromkeys(pieces))}))
    return str(SCRATCH / name)


def randomised(kind, config):
    torch.manual_seed(0)
    model = kind(config).eval()
    with torch.no_grad():
        # A bias or a norm that an importer drops would go unseen at its starting value.
        for name, weight in model.state_dict().items():
            if weight.ndim == 1 or name == "final_logits_bias":
                weight += 0.2 * torch.randn_like(weight)
    return model


def write(name, outputs):
    (ROOT / name / "outputs.json").write_text(json.dumps(outputs) + "\n")


def rounded(logits):
    return logits.detach().numpy().astype("float64")[LOGITS].round(6).tolist()


def text_model(name, model, tokenizer, options=None, forced=None, lead="", **saving):
    model.generation_config.update(max_length=14, num_beams=1, no_repeat_ngram_size=2)
    model.generation_config.suppress_tokens = None
    model.save_pretrained(ROOT / name, **saving)
    tokenizer.save_pretrained(ROOT / name)
    # As a user gets them.
    model = type(model).from_pretrained(ROOT / name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ROOT / name)
    if forced:
        tokenizer.src_lang, tokenizer.tgt_lang = options.values()
    target = torch.tensor([tokenizer(text_target=TARGET).input_ids])
    start = torch.tensor([[model.config.decoder_start_token_id]])
    never = {model.config.pad_token_id, start.item()} - {model.config.eos_token_id}
    outputs = {"options": options or {}, "target": target[0].tolist(), "texts": []}
    outputs["lines"] = digest(tokenizer([lead + x for x in mixed_lines()]).input_ids)
    languages = getattr(tokenizer, "id_to_lang_token", {})
    for text in TEXTS:
        ids = tokenizer(lead + text, return_tensors="pt").input_ids
        logits = model(ids, decoder_input_ids=torch.cat([start, target[:, :-1]], 1)).logits
        how = {"forced_bos_token_id": forced, "forced_eos_token_id": model.config.eos_token_id}
        found = model.generate(ids, suppress_tokens=list(never), **how)[0]
        words = [x for x in found.tolist() if x not in languages]  # M2M100 would spell them.
        greedy = tokenizer.decode(words, skip_special_tokens=True)
        outputs["texts"].append(
            {
                "ids": ids[0].tolist(),
                "logits": rounded(logits[:, -3:]),
                "greedy": greedy,
                "written": found.tolist(),
            }
        )
    write(name, outputs)


def marian(name, separate):
    source, ours = learn("a/source.spm", mixed_lines(300))
    target, theirs = learn("a/target.spm", [TARGET, *mixed_lines(40)])
    codes = [] if separate else [">>deu<<", ">>fra<<"]
    sides = [ours, theirs] if separate else [sorted(ours + theirs)] * 2
    size = max(len(set(side)) for side in sides)
    sides = [[*side, *(f"x{i}" for i in range(size - len(set(side))))] for side in sides]
    files = [
        numbered(f"{i}.json", ["</s>", "<unk>", *codes, *x, "<pad>"]) for i, x in enumerate(sides)
    ]
    tokenizer = transformers.MarianTokenizer(
        str(source), str(target), *files[: 1 + separate], separate_vocabs=separate, source_lang="en"
    )
    pad = size + 2 + len(codes)
    config = transformers.MarianConfig(
        vocab_size=pad + 1,
        pad_token_id=pad,
        decoder_start_token_id=pad,
        share_encoder_decoder_embeddings=not separate,
        max_position_embeddings=128,
        scale_embedding=True,
        activation_function="swish",
        **SIZES,
    )
    model = randomised(transformers.MarianMTModel, config)
    if separate:
        text_model(name, model, tokenizer)
        return
    text_model(name, model, tokenizer, {"target_language": "fra"}, lead=">>fra<< ")
    # Most of Opus-MT is in the format of PyTorch before 1.6.
    (ROOT / name / "model.safetensors").unlink()
    path = ROOT / name / "pytorch_model.bin"
    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=False)


def multilingual(name, tokenizer, kind, config_kind, codes, piece="{}", **saving):
    size = max(len(tokenizer), tokenizer.convert_tokens_to_ids(piece.format("zu")) + 9)
    fields = {"scale_embedding": True, "max_position_embeddings": 128, "decoder_start_token_id": 2}
    model = randomised(kind, config_kind(vocab_size=size, **fields, **SIZES))
    options = dict(zip(("source_language", "target_language"), codes, strict=True))
    forced = tokenizer.convert_tokens_to_ids(piece.format(codes[1]))
    text_model(name, model, tokenizer, options, forced, **saving)


def from_sentencepiece(kind, path, **settings):
    (path.parent / "tokenizer_config.json").write_text(json.dumps(settings))
    return kind.from_pretrained(path.parent)


def t5(name, kind, config_kind, **fields):
    path, _ = learn(
        f"{name}/spiece.model", mixed_lines(300), pad_id=0, eos_id=1, unk_id=2, bos_id=-1
    )
    tokenizer = from_sentencepiece(transformers.T5Tokenizer, path, extra_ids=4)
    sizes = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2, "num_decoder_layers": 1}
    config = config_kind(vocab_size=160, num_heads=2, decoder_start_token_id=0, **sizes, **fields)
    model = randomised(kind, config)
    if fields:
        model.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(model.lm_head.weight))
    text_model(name, model, tokenizer)


def wav2vec2(name, **fields):
    letters = numbered("letters.json", ["<pad>", "<s>", "</s>", "<unk>", "|", *"ETAONIHSRDLUM'"])
    tokenizer = transformers.Wav2Vec2CTCTokenizer(letters)
    processor = transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)
    config = transformers.Wav2Vec2Config(
        vocab_size=len(tokenizer),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=24,
        conv_dim=[8, 8, 12],
        conv_kernel=[20, 10, 4],
        conv_stride=[10, 8, 4],
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        initializer_range=0.3,
        **fields,
    )
    model = randomised(transformers.Wav2Vec2ForCTC, config)
    model.lm_head.bias.data[1:4] -= 9  # A trained one writes no special token.
    model.save_pretrained(ROOT / name)
    processor.save_pretrained(ROOT / name)
    outputs = []
    for sound in sounds():
        logits = model(**processor(audio=sound, sampling_rate=16_000, return_tensors="pt")).logits
        outputs.append(
            {"logits": rounded(logits), "greedy": tokenizer.decode(logits[0].argmax(-1))}
        )
    write(name, {"target": tokenizer("IT'S DONE").input_ids, "sounds": outputs})


def whisper(name):
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(mixed_lines(100), 300, 2, False)
    described = json.loads(pieces.to_str())["model"]
    vocabulary = described["vocab"] | {"<|endoftext|>": (end := len(described["vocab"]))}
    names = "startoftranscript en zh de translate transcribe startoflm startofprev nospeech"
    names += " notimestamps"
    special = [f"<|{x}|>" for x in names.split()]
    tokenizer = transformers.WhisperTokenizer(
        vocab=vocabulary, merges=list(map(tuple, described["merges"]))
    )
    tokenizer.add_special_tokens({"additional_special_tokens": special})
    ids = dict(zip(special, tokenizer.convert_tokens_to_ids(special), strict=True))
    ends = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), end)
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer),
        max_source_positions=100,
        max_target_positions=24,
        decoder_start_token_id=end + 1,
        begin_suppress_tokens=[end],
        **ends,
        **SIZES,
    )
    model = randomised(transformers.WhisperForConditionalGeneration, config)
    model.generation_config.update(
        lang_to_id={x: ids[x] for x in special[1:4]},
        task_to_id={x[2:-2]: ids[x] for x in special[4:6]},
        no_timestamps_token_id=ids["<|notimestamps|>"],
        suppress_tokens=list(ids.values()),
        is_multilingual=True,
        language="german",
        alignment_heads=[[7, 0]],  # as a distilled model has its teacher's
        allow_custom_entries=True,
        _from_model_config=False,
    )
    model.save_pretrained(ROOT / name)
    tokenizer.save_pretrained(ROOT / name)
    extractor, outputs = transformers.WhisperFeatureExtractor(chunk_length=2), []
    read = torch.tensor([[ids[special[i]] for i in (0, 3, 5, 9)]])
    for sound in sounds():
        features = extractor(sound, sampling_rate=16_000, return_tensors="pt").input_features
        greedy = tokenizer.decode(
            model.generate(features, max_new_tokens=12)[0], skip_special_tokens=True
        )
        outputs.append(
            {"logits": rounded(model(features, decoder_input_ids=read).logits), "greedy": greedy}
        )
    write(
        name,
        {"target": tokenizer.encode(" " + TARGET, add_special_tokens=False), "sounds": outputs},
    )


shutil.rmtree(ROOT, ignore_errors=True)
marian("marian", separate=False)
marian("marian_separate", separate=True)

M2M100 = transformers.M2M100ForConditionalGeneration, transformers.M2M100Config
path, pieces = learn("b/sentencepiece.bpe.model", mixed_lines(300), "bpe")
vocabulary = numbered("m2m.json", ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces)[1:]])
tokenizer = transformers.M2M100Tokenizer(vocabulary, str(path))
multilingual("m2m100", tokenizer, *M2M100, ("ru", "de"), "__{}__", max_shard_size="20KB")
tokenizer = from_sentencepiece(
    transformers.NllbTokenizer,
    path,
    extra_special_tokens=["deu_Latn", "eng_Latn", "fra_Latn", "rus_Cyrl"],
)
multilingual("nllb", tokenizer, *M2M100, ("rus_Cyrl", "deu_Latn"))
path, _ = learn("c/sentencepiece.bpe.model", mixed_lines(300))
tokenizer = from_sentencepiece(transformers.MBart50Tokenizer, path)
MBART = transformers.MBartForConditionalGeneration, transformers.MBartConfig
multilingual("mbart50", tokenizer, *MBART, ("ru_RU", "de_DE"))
shutil.copy(path, ROOT / "mbart50")  # The published folder has this in place of tokenizer.json.

T5 = transformers.T5ForConditionalGeneration, transformers.T5Config
LATER = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
t5("t5", *T5)
t5("t5_v1_1", *T5, **LATER)
t5("mt5", transformers.MT5ForConditionalGeneration, transformers.MT5Config, **LATER)

wav2vec2("wav2vec2")
wav2vec2("wav2vec2_layer", feat_extract_norm="layer", do_stable_layer_norm=True, conv_bias=True)
weights = transformers.Wav2Vec2ForCTC.from_pretrained(ROOT / "wav2vec2_layer").state_dict()
(ROOT / "wav2vec2_layer/model.safetensors").unlink()
torch.save(weights, ROOT / "wav2vec2_layer/pytorch_model.bin")
whisper("whisper")
