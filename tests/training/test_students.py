import numpy as np
import pytest

from tests.support import FAMILIES, toy_model
from zoo import training
from zoo.data import Corpus, Tokenizer
from zoo.data.corpus import Pair
from zoo.inference import TextModel
from zoo.inference.pipeline import switch_to_keras
from zoo.training.distillation import spliced

SENTENCES = ["a dog in the snow", "two men in a boat", "the cat on a mat"]
CORPUS = Corpus("pairs", [Pair(i, text, "x") for i, text in enumerate(SENTENCES, 1)])


def test_splicing_finds_every_new_sentence_of_a_usual_length_once():
    rows = [x.split() for x in SENTENCES]
    joins = [(a, i, b, j) for a in rows for b in rows for i in range(5) for j in range(5)]
    every = {" ".join(a[:i] + b[j:]) for a, i, b, j in joins if a[i] == b[j] and i == j}
    assert sorted(spliced(SENTENCES, 15, seed=0)) == sorted(every - set(SENTENCES))
    assert len(list(spliced(SENTENCES, 2, seed=0))) == 2


def test_some_splices_are_shorter_than_any_usual_sentence():
    sentences = [f"{a} dog in a big {b} sees a {c}" for a in "ABCD" for b in "efgh" for c in "ijkl"]
    sentences += [f"{a} dog sees the red ball by a {c} dog" for a in "ABCDEF" for c in "mnop"]
    lengths = [len(x.split()) for x in spliced(sentences, 32, seed=0)]
    assert (min(lengths[:24]), max(lengths[-2:]) <= 6) == (9, True)


def test_more_sources_have_no_targets_until_the_teacher_writes_them(tmp_path, translator):
    (path := tmp_path / "more.en").write_bytes(b"\xef\xbb\xbfa dog runs\r\n\r\n")
    more = training.with_more_sources(CORPUS, path, splices=2)
    assert (more.sources[:4], more.targets[3:]) == ([*SENTENCES, "a dog runs"], [""] * 3)
    assert training.distil(switch_to_keras(translator), more).targets == translator(more.sources)


@pytest.mark.parametrize("family", ["flan_t5", "bart"])
@pytest.mark.parametrize("decoder", ["ctc", "autoregressive"])
def test_a_student_starts_with_its_teachers_weights(family, decoder):
    teacher = TextModel(toy_model(**FAMILIES[family]), Tokenizer.learn(["a b c"], 12))
    config = training.student_config(teacher, decoder=decoder, num_decoder_layers=1)
    training.start_from(student := training.new_text_model(CORPUS, config, 1, teacher), teacher)
    ours, theirs = (x.model.decoder.blocks[0].get_weights() for x in (student, teacher))
    assert len(student.model.decoder.blocks) == 1
    assert all(map(np.array_equal, ours, theirs))
    assert np.array_equal(student.model.embedding.table, teacher.model.embedding.table)
