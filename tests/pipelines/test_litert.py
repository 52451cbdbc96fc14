import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import sacrebleu

import zoo
from tests.support import ROOT, lines, python
from zoo.export import export_litert

SENTENCES = ["A dog runs.", "", "Two men are playing football in the park."]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def lite(cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        return zoo.load(engine="litert")


def test_int8_beam_search_is_within_half_a_bleu_of_float32(lite, translator):
    sources, references = (lines(f"data/multi30k/raw/val.{x}")[:500] for x in ("en", "de"))
    int8, float32 = (sacrebleu.corpus_bleu(x(sources), [references]) for x in (lite, translator))
    assert int8.score > float32.score - 0.5


def test_a_second_run_imports_no_tensorflow(lite, cache):
    program = (
        "import sys, zoo.cli; zoo.cli.main(['translate', '--engine', 'litert']); "
        "assert not {'keras', 'tensorflow'} & sys.modules.keys()"
    )
    result = python("-c", program, stdin="\n".join(SENTENCES), XDG_CACHE_HOME=str(cache))
    assert (result.stdout.splitlines(), result.stderr) == (lite(SENTENCES), "")
    assert result.stdout.startswith("Ein Hund rennt.\n\nZwei")


def test_threads_and_target_prefixes(lite):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lite, SENTENCES * 8)) == lite(SENTENCES) * 8
    assert lite("A dog runs.", target_prefix="Der").startswith("Der Hund")


def test_mistakes_get_one_line(lite, cache, command, tmp_path):
    with pytest.raises(zoo.ZooError, match="converted with beam_size=4"):
        lite("A dog runs.", beam_size=2)
    with pytest.raises(SystemExit, match="is in use"):
        command("export", "--format", "litert", "--output", cache)
    with pytest.raises(SystemExit, match="is for autoregressive text models"):
        command("export", "--format", "litert", "--model", "an4", "--output", tmp_path / "a")
    (folder,) = cache.glob("*/litert/*")
    shutil.copytree(folder, tmp_path / "damaged")
    (tmp_path / "damaged/model.tflite").write_bytes(b"junk")
    with pytest.raises(zoo.ZooError, match="export it again"):
        zoo.load(tmp_path / "damaged")


def test_a_fixed_length_and_a_grammar_convert(tmp_path):
    original = zoo.load(ROOT / "tests/pretrained/formats/version-1/label_sets", max_length=3)
    texts = ["a dog saw a cat", "the cat ran"]
    assert zoo.load(export_litert(original, tmp_path))(texts) == original(texts)
