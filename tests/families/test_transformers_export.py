"""Exports to transformers, checked against transformers and CTranslate2 themselves."""

import dataclasses
import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tokenizers

import zoo
from tests.families.inputs import TEXTS, mixed_lines, sounds
from tests.families.test_translators import FOLDER, theirs
from tests.support import ROOT, missing
from tests.test_docs import blocks
from zoo.data.processors.text import UNKNOWN
from zoo.data.tokenizers.sentence_pieces import Tokenizer, parsed
from zoo.decoding.program import Search
from zoo.export import export_transformers
from zoo.inference import Translator
from zoo.inference.engine import RunOptions
from zoo.inference.search import best_outputs
from zoo.models.weights import adapters, plain_weights
from zoo.pretrained import families
from zoo.pretrained.adapting import with_source_end
from zoo.pretrained.families import exported_tokenizers
from zoo.pretrained.keras_model import load_model
from zoo.pretrained.new_tokens import with_tokens

# Normalisation would change the last, and one is the start of another.
TOKENS = ["<e1>", "Zugspitze", "Zugspitzen", "\uff21"]
LINES = [*mixed_lines(200), "<e1>", "a<e1>b <e1> Zugspitzen, Zugspitze."]
SOURCES = [TEXTS[0], "Two <e1> men\uff21"]
TARGET = "Ein <e1> Hund"
TEXT_MODELS = {  # The tokens to add, and the options to export with.
    "t5": (TOKENS, {"prefix": "cooking:"}),
    "mt5": ([], {"min_length": 10, "beam_size": 3}),
    "bart": (
        TOKENS,
        {"max_length": 27, "length_penalty": 2},
    ),  # Its checkpoint asks for a beam search.
    "marian": (TOKENS, {}),
    "marian_separate": (TOKENS, {"beam_size": 4, "renormalise": True}),
    "m2m100": (TOKENS, {}),
    "nllb": (TOKENS, {}),
    "mbart50": (TOKENS[:3], {}),
    "gpt2": (TOKENS, {"no_repeat_ngram": 0}),
    "llama": (TOKENS, {"no_repeat_ngram": 0, "beam_size": 3}),
}
TRANSLATES_IN_CTRANSLATE2 = ["t5", "marian", "m2m100", "nllb", "mbart50"]


def path_of(name):
    return FOLDER.parent / name if name == "bart" else FOLDER / name


def fine_tuned(name, tokens, folder, **options):
    """Changes every weight, adds LoRA, saves the model as our folder, and loads that."""
    stored = load_model(path_of(name))
    stored = with_tokens(stored, tokens) if tokens else stored
    if name in ("t5", "llama"):
        stored.model.enable_lora(2)
        assert adapters(stored.model)
    random = np.random.default_rng(0)
    for weight in stored.model.weights:
        weight.assign(weight.numpy() + random.normal(0, 0.03, weight.shape).astype("float32"))
    if name == "marian":  # CTranslate2 takes the start token's embedding to be zero.
        table = stored.model.embedding.table
        is_start = np.arange(table.shape[0])[:, None] == stored.model.config.begin_id
        table.assign(np.where(is_start, 0, table.numpy()))
    (with_source_end(stored) if name == "llama" else stored).save(folder / name)
    return zoo.load(folder / name, **options)


def words(texts):
    return [text.replace(UNKNOWN, "").replace(" ", "") for text in texts]


def text_case(name, folder):
    tokens, options = TEXT_MODELS[name]
    if name not in ("bart", "gpt2", "llama"):
        options = theirs(name)["options"] | options
    options = {"max_length": 12, "no_repeat_ngram": 2, "raw": True} | options
    translator = fine_tuned(name, tokens, folder, **options)
    expected = {
        "ids": list(map(translator.stored.source_ids, LINES)),
        "texts": translator(SOURCES),
        "scores": translator.score(SOURCES, [TARGET] * 2, length_penalty=0),
    }
    job = {"run": "text", "lines": LINES, "sources": SOURCES, "target": TARGET}
    return translator, job, expected


def speech_case(name, folder):
    transcriber = fine_tuned(name, [] if name == "whisper" else ["Ä"], folder)
    rows = list(map(transcriber.stored.processor.encode, sounds()))
    search = Search(transcriber.stored.decoding)
    outputs = best_outputs(transcriber, search, rows, RunOptions(), retry=False)
    paths = [str(folder / f"{number}.npy") for number in range(len(rows))]
    for path, sound in zip(paths, sounds(), strict=True):
        np.save(path, sound)
    source = sounds()[-1][None], np.array([len(sounds()[-1])], "int32")
    target = np.array([transcriber.stored.processor.framed([])])
    logits = np.asarray(transcriber.model({"source": source, "target": target}))
    job = {"run": "speech", "sounds": paths, "prompt": transcriber.prompt}
    return transcriber, job, {"texts": [x.text for x in outputs], "scores": logits[0, 3]}


def detection_case(name, folder):
    detector, picture = fine_tuned(name, [], folder), str(FOLDER / "detr/picture.png")
    objects = detector(picture, threshold=0)
    expected = {"labels": [x.label for x in objects], "scores": [x.score for x in objects]}
    return detector, {"run": "detection", "picture": picture}, expected


def differences(found, expected):
    if "labels" in expected:  # Ours are sorted by score.
        best_first = np.argsort(found["scores"])[::-1]
        found = {key: [values[i] for i in best_first] for key, values in found.items()}
        if found["labels"] != expected["labels"]:
            yield found["labels"], expected["labels"]
    if "texts" in expected and words(found["texts"]) != words(expected["texts"]):
        yield found["texts"], expected["texts"]
    if not np.allclose(found.get("scores", 0), expected.get("scores", 0), rtol=1e-4, atol=1e-4):
        yield found["scores"], expected["scores"]
    renumbered = {}  # A family may number its tokens differently, but always in the same way.
    rows = zip(LINES, found.get("ids", []), expected.get("ids", []), strict=False)
    for line, their_ids, our_ids in rows:
        if their_ids != [
            renumbered.setdefault(*pair) for pair in zip(our_ids, [*their_ids, -1], strict=False)
        ]:
            yield line, their_ids, our_ids
            return


@pytest.mark.slow
def test_transformers_writes_what_we_do_and_ctranslate2_converts_each_family(tmp_path):
    """This is one test, so that PyTorch is imported once."""
    interpreter = os.environ.get("ZOO_TRANSFORMERS_PYTHON")
    if not interpreter and not all(map(importlib.util.find_spec, ("transformers", "ctranslate2"))):
        missing("$ZOO_TRANSFORMERS_PYTHON")
    cases = dict.fromkeys(TEXT_MODELS, text_case) | {"detr": detection_case}
    cases |= dict.fromkeys(("whisper", "wav2vec2", "wav2vec2_layer"), speech_case)
    jobs, expected, exported = [], [], set()
    for name, case in cases.items():
        loaded, job, outputs = case(name, tmp_path)
        folder = export_transformers(loaded, tmp_path / f"{name}-exported")
        exported.add(json.loads((folder / "config.json").read_text())["model_type"])
        jobs.append(job | {"folder": str(folder)})
        expected.append(outputs)
        assert all(words(outputs.get("texts", ["no text"]))), name
        # CTranslate2 has no DETR, no wav2vec2 with a group norm, and one vocabulary for Marian.
        if name not in ("detr", "wav2vec2", "marian_separate"):
            translates = name in TRANSLATES_IN_CTRANSLATE2
            sources = SOURCES if translates else []
            jobs.append({"run": "convert", "folder": str(folder), "sources": sources})
            expected.append({"texts": outputs["texts"] if translates else []})
    assert exported == set(families.NAMES) - {"mt5"}
    (example,) = blocks(ROOT / "docs/models.md", "py")
    jobs.append({"run": "manual", "folder": "t5-exported", "example": example})
    expected.append({"texts": expected[0]["texts"][:1]})

    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    script = ROOT / "tests/families/run_transformers.py"
    command = [interpreter or sys.executable, "-I", script, "jobs.json", "found.json"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr[-3000:]
    results = json.loads((tmp_path / "found.json").read_text())
    faults = [
        f"{job['run']} {job['folder']}: {fault}"
        for job, found, outputs in zip(jobs, results, expected, strict=True)
        for fault in differences(found, outputs)
    ]
    assert not faults, "\n".join(faults)


def test_the_command_writes_a_folder_that_loads_back_the_same(command, tmp_path):
    flags = ["--model", path_of("bart"), "--format=transformers", "--output", tmp_path / "a"]
    assert command("export", *flags, "--min_length=7").strip() == str(tmp_path / "a")
    before, after = load_model(path_of("bart")), load_model(tmp_path / "a")
    assert after.decoding == dataclasses.replace(before.decoding, min_length=7)
    assert after.source_ids(TEXTS[1]) == before.source_ids(TEXTS[1])
    np.testing.assert_equal(*(dict(plain_weights(x.model)) for x in (before, after)))


def test_what_transformers_would_run_differently_is_refused(tmp_path):
    stored = load_model(FOLDER / "t5")
    changed = Translator(
        dataclasses.replace(stored, model=stored.model.with_config(score="scaled_dot"))
    )
    (tmp_path / "used").mkdir()
    (tmp_path / "used/notes.txt").touch()
    for loaded, name, message in (
        (zoo.load("multi30k-en-de"), "a", "is of none of the published families"),
        (changed, "a", "it has score='scaled_dot', where t5 has 'dot'"),
        (Translator(stored, ban=["dog"]), "a", "cannot hold the option ban"),
        (Translator(stored), "used", "is in use"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            export_transformers(loaded, tmp_path / name)
    assert [path.name for path in tmp_path.rglob("*")] == ["used", "notes.txt"]


def test_a_converted_tokenizer_splits_and_joins_as_sentencepiece_does():
    """This one is BPE with byte fallback. The small checkpoints have the other kinds."""
    ours = Tokenizer.learn(TEXTS, 400).with_tokens(TOKENS)
    pieces = ["\0" * (x.type == x.CONTROL) + x.piece for x in parsed(ours.proto).pieces]
    made = exported_tokenizers.from_sentence_pieces(ours.proto, pieces, ours.size, [], [])
    made = tokenizers.Tokenizer.from_str(made.to_str())
    rows = ours.encode_all(LINES)
    assert [x.ids for x in made.encode_batch(LINES)] == rows
    assert made.decode_batch(rows) == list(map(ours.decode, rows))
