import itertools
import re

import pytest

import zoo
from tests.support import FAMILIES, python, recipe, toy_model
from zoo.data import Tokenizer
from zoo.inference import TextModel

COLOURS = {"red": "roter", "blue": "blauer", "small": "kleiner", "old": "alter"}
ANIMALS = {"dog": "Hund", "bird": "Vogel", "bear": "Bär"}
PAIRS = [
    (f"A {colour} {animal} runs .", f"Ein {COLOURS[colour]} {ANIMALS[animal]} rennt .")
    for colour, animal in itertools.product(COLOURS, ANIMALS)
]
WITHOUT_TENSORFLOW = (
    "import sys; sys.modules['tensorflow'] = None; from zoo.config import SIZES; "
    "SIZES['tiny'] |= {'num_encoder_layers': 1, 'num_decoder_layers': 1}; "
    "import zoo.cli; zoo.cli.main()"
)


@pytest.fixture
def flags(tmp_path):
    table = tmp_path / "pairs.tsv"
    table.write_text("".join(f"{source}\t{target}\n" for source, target in PAIRS), "utf-8")
    return ["--train", table, "--valid", table, "--output_dir", tmp_path / "model"]


def test_trains_on_jax_without_tensorflow_and_loads_on_tensorflow(flags, tmp_path):
    options = ["--steps=150", "--learning_rate=0.002", "--dropout=0.05", "--checkpoint_every=80"]
    command = ["-c", WITHOUT_TENSORFLOW, "train", "translation", *flags, *options]
    result = python(*command, KERAS_BACKEND="jax")
    assert result.returncode == 0, result.stderr
    assert re.findall(r"step (\d+)/150", result.stderr) == ["80", "150"]
    assert "validation BLEU, greedy: 100.00" in result.stdout
    assert "Read 12 pairs for training" in result.stderr
    assert "'A red dog runs .' -> 'Ein roter Hund rennt .'" in result.stderr
    assert 1 < float(re.findall(r"perplexity (\S+)", result.stderr)[-1]) < 1.5
    assert (tmp_path / "model" / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    assert "--steps=150" in (tmp_path / "model" / "README.md").read_text()
    assert zoo.load(tmp_path / "model")([x for x, _ in PAIRS]) == [x for _, x in PAIRS]


@pytest.mark.slow
def test_fine_tunes_a_t5_shaped_model_in_mixed_precision(flags, tmp_path):
    tokenizer = Tokenizer.learn([*itertools.chain(*PAIRS), "say:"], 100)
    model = toy_model(**FAMILIES["flan_t5"], vocabulary_size=100, num_decoder_layers=1)
    TextModel(model, tokenizer, card="Terms of the parent").save(tmp_path / "parent")
    options = ["--init_from", tmp_path / "parent", "--prefix", "say:", "--dropout", 0.01]
    training = ["--steps", 300, "--learning_rate", 0.02, "--precision", "mixed_bfloat16"]
    result = python("recipes/translation.py", *flags, *options, *training, "--r_drop", 0.1)
    assert result.returncode == 0, result.stderr
    tuned = zoo.load(tmp_path / "model")
    assert tuned(PAIRS[5][0]) == PAIRS[5][1]
    assert tuned.stored.prefix == "say:"
    assert "> Terms of the parent" in tuned.stored.card


def test_never_overwrites_a_model_unasked(flags, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").write_text("precious")
    result = python("recipes/translation.py", *flags)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "--overwrite" in line) == (1, True)
    assert (tmp_path / "model" / "config.json").read_text() == "precious"


@pytest.mark.parametrize("decoder", ["parallel", "ctc"])
@pytest.mark.slow
def test_the_parallel_recipe_learns(flags, tmp_path, decoder):
    with flags[1].open("a") as table:
        table.write("A\tHund Hund Hund\n" if decoder == "ctc" else "")  # 5 slots, but only 4 exist
    teacher = ["--teacher", "multi30k-en-de", "--size", "tiny"] if decoder == "parallel" else []
    options = ["--decoder", decoder, "--steps", 150, "--dropout", 0, "--learning_rate", 0.002]
    result = recipe("recipes/parallel_translation.py", *flags, *teacher, *options)
    assert "repeated tokens, %: 0.00" in result.stdout

    sources, targets = map(list, zip(*PAIRS, strict=True))
    if teacher:
        targets = zoo.load("multi30k-en-de")(sources)
        assert zoo.load("multi30k-en-de", draft=tmp_path / "model")(sources) == zoo.load(
            "multi30k-en-de", beam_size=1
        )(sources)
    else:
        assert (
            "pairs.tsv:13: skipped this pair for a target too long for the canvas" in result.stderr
        )
    assert zoo.load(tmp_path / "model")(sources) == targets


@pytest.mark.slow
def test_a_multilingual_teacher_teaches_one_pair(flags, tmp_path):
    (tmp_path / "more.txt").write_text("A dog\n")
    teacher = ["--teacher=tests/families/checkpoints/marian", "--target_language=deu"]
    options = [f"--untranslated={tmp_path / 'more.txt'}", "--decoder=ctc", "--upsample=8"]
    log = recipe("recipes/parallel_translation.py", *flags, *teacher, *options, "--steps=1").stderr
    assert "Distilling 13 lines" in log
    assert re.search(r"(\d+) of the student's \1 weights start as the teacher's", log)
    assert zoo.load(tmp_path / "model").search("A dog")[0]


@pytest.mark.slow
def test_a_recipe_records_how_sure_its_model_is(tmp_path):
    table = tmp_path / "pairs.tsv"
    table.write_text("".join(f"a {n} dog\tein {n} Hund\n" for n in range(10, 70)))
    files = ["--train", table, "--valid", table, "--output_dir", tmp_path / "model"]
    recipe("recipes/translation.py", *files, "--steps=2", "--raw", "--max_length=16")
    model = zoo.load(tmp_path / "model")
    scores = sorted(x[0].score for x in model.search(f"a {n} dog" for n in range(10, 70)))
    usual, low = model.stored.confidence
    assert usual == pytest.approx((scores[29] + scores[30]) / 2, abs=0.01)
    assert low < usual
