import dataclasses

import zoo
from zoo.data import Corpus
from zoo.data.corpus import Pair
from zoo.inference.pipeline import switch_to_keras
from zoo.training import distil, distillation

SOURCES = ["A dog runs.", "A man sits.", "Two cats sleep.", "A girl sings.", "A bird."]
CORPUS = Corpus("toy", [Pair(line, text, "old") for line, text in enumerate(SOURCES, start=1)])


def test_resumes_from_its_cache_but_never_from_another_teachers(
    translator, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(distillation, "CHUNK_LINES", 2)
    teacher = switch_to_keras(translator)
    distil(teacher, Corpus("half done", CORPUS.pairs[:2]))
    assert distil(teacher, CORPUS).targets == translator(SOURCES)
    assert "2 lines came from the cache" in caplog.records[-1].message

    on_litert = zoo.load("multi30k-en-de")
    assert distil(on_litert, CORPUS).targets == translator(SOURCES)
    assert "5 lines came from the cache" in caplog.records[-1].message
    assert not on_litert.engine.has_keras_model

    hasty = dataclasses.replace(teacher, decoding=teacher.decoding.override(max_length=1))
    assert distil(hasty, CORPUS).targets == ["old"] * 5
    assert "0 lines came from the cache; 5 that the teacher did not" in caplog.records[-1].message
