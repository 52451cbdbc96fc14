import json
import runpy
import sys

import pytest
from absl import flags

from tests.custom import AdaptedBlock
from tests.support import FORMATS, ROOT, python, toy_model
from zoo.data import Clip, Tokenizer
from zoo.inference import TextModel
from zoo.training import units
from zoo.training.evaluation import score_transcripts
from zoo.training.task_scores import answer_match, rouge


def test_kept_outputs_line_up_and_score_the_same_from_their_file(command, tmp_path):
    (tmp_path / "a.en").write_text("A dog runs.\n\nTwo men are sitting on a bench.\n")
    (tmp_path / "a.de").write_text("Ein Hund rennt.\n\nZwei Männer sitzen auf einer Bank.\n")
    given, kept = ["evaluate", "--json", "--reference", tmp_path / "a.de"], tmp_path / "out.de"
    decoding = [*given, "--model", "multi30k-en-de", "--source", tmp_path / "a.en"]
    ran = json.loads(command(*decoding, "--output", kept))
    assert kept.read_text().split("\n")[:2] == ["Ein Hund rennt.", ""]
    assert json.loads(command(*given, "--hypotheses", kept)).items() <= ran.items()
    with pytest.raises(SystemExit, match="an input"):
        command(*decoding, "--output", tmp_path / "a.de")


def test_a_file_of_tags_is_scored_without_running_the_model(command, tmp_path):
    model = FORMATS / "version-2/tagger"
    first, second, *_ = json.loads((model / "config.json").read_text())["labels"]
    (tmp_path / "a.tsv").write_text(f"a\t{first}\ndog\t{second}\n")
    (tmp_path / "out").write_text(f"{first} {first}\n")
    given = ["--model", model, "--data", tmp_path / "a.tsv", "--hypotheses", tmp_path / "out"]
    assert json.loads(command("evaluate", "--json", *given))["accuracy"] == 50
    (tmp_path / "out").write_text(f"{first} {first}\n" * 2)
    with pytest.raises(SystemExit, match="has 2 lines, but the references need 1"):
        command("evaluate", *given)


def test_scores_count_words_in_any_script():
    assert rouge([("Собака бежит домой.", ["собака бежит домой"])])["rouge_2"] == 100
    assert rouge([("狗跑了", ["狗走了"])])["rouge_1"] == pytest.approx(200 / 3)
    assert answer_match([("在北京。", ["北京"])])["f1"] == 80
    clip = Clip("", None, "你好\uff0c世界\uff01", "", 1)
    assert score_transcripts(["你好世界"], [clip])["cer"] == 0
    assert score_transcripts(["你好世人"], [clip])["wer"] == 25
    texts = ("a dog", "狗跑了", "犬が走る")
    assert [units.bleu_tokenizer([text]) for text in texts] == ["13a", "zh", "char"]


@pytest.mark.parametrize("recipe", sorted((ROOT / "recipes").glob("*.py")), ids=lambda x: x.stem)
def test_a_recipes_help_shows_each_default(recipe, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(recipe)])
    before = set(flags.FLAGS)
    runpy.run_path(str(recipe))
    own = {name: flags.FLAGS[name] for name in set(flags.FLAGS) - before}
    for name in own:
        delattr(flags.FLAGS, name)
    numbers = (flags.IntegerParser, flags.FloatParser)
    unset = [x for x in own.values() if x.default is None and isinstance(x.parser, numbers)]
    assert len(unset) > 10
    assert not [x.name for x in unset if "default" not in x.help and "unless set" not in x.help]


def test_a_verb_imports_a_users_blocks_first(tmp_path):
    model = toy_model(blocks={"encoder_block": AdaptedBlock}, num_decoder_layers=1)
    TextModel(model, Tokenizer.learn(["a b c"], 12)).save(tmp_path)
    given = ["-m", "zoo", "translate", "--model", tmp_path, "--max_length=2", "a b", "--json"]
    found = python(*given, "--import", "tests/custom.py")
    assert (found.returncode, "score" in found.stdout) == (0, True), found.stderr
    assert python(*given, "--import", "mine.py").stderr.startswith("error: --import mine.py: there")
