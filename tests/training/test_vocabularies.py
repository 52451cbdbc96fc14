import io
import random

import numpy as np
import pytest
import sentencepiece

import zoo
from tests.support import ROOT, toy_model
from zoo import training
from zoo.data import Corpus, Tokenizer
from zoo.data.corpus import Pair
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.inference import TextModel, Translator

TEXTS = ["a dog runs", "ein Hund rennt", "10 m"]
CORPUS = Corpus("a", [Pair(1, text, text) for text in TEXTS])
AWKWARD = ["10² m", "你好\uff0c世界\uff01", "Łukasz 5\u00a0€", "e\u0301 ﬁ\t😀"]


def test_a_learnt_vocabulary_gives_any_text_back():
    tokenizer, chance = Tokenizer.learn(TEXTS + AWKWARD[:1], 400), random.Random(0)
    codes = [*range(33, 0x2000), *range(0x4E00, 0x5000), *range(0x1F600, 0x1F640)]
    for text in AWKWARD + ["".join(map(chr, chance.choices(codes, k=9))) for _ in range(200)]:
        assert tokenizer.decode(tokenizer.encode(text)) == text


def test_a_small_one_keeps_its_size():
    small = Tokenizer.learn(AWKWARD[:1], 20)
    assert (small.size <= 20, small.decode(small.encode("10² m"))) == (True, "10² m")


def test_a_character_that_is_only_bytes_is_still_reported_as_unread():
    tokenizer = Tokenizer.learn(TEXTS, 400)
    stored = TextModel(toy_model(vocabulary_size=400), tokenizer)
    ((found,),) = Translator(stored, max_length=2).search("a dog\t€")
    assert "the model cannot read all of '€'" in found.warnings


def test_a_users_vocabulary_gains_the_padding_that_it_lacks(tmp_path):
    proto = io.BytesIO()
    how = {"vocab_size": 30, "hard_vocab_limit": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_writer=proto, **how
    )
    (tmp_path / "a.model").write_bytes(proto.getvalue())
    theirs = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    made = training.new_text_model(CORPUS, toy_model().config, vocabulary=tmp_path / "a.model")
    assert made.source_ids("a dog") == [*theirs.encode("a dog"), theirs.eos_id()]
    assert made.model.config.pad_id == theirs.get_piece_size()
    (tmp_path / "a.vocab").write_text("a\t0\n")
    with pytest.raises(zoo.ZooError, match=r"a\.vocab is not a SentencePiece model"):
        training.new_text_model(CORPUS, toy_model().config, vocabulary=tmp_path / "a.vocab")


@pytest.mark.parametrize("family", ["t5", "marian", "marian_separate", "nllb"])
def test_fine_tuning_names_the_characters_that_a_model_lacks_and_can_add_them(
    family, caplog, tmp_path
):
    stored, text = training.load_text_model(ROOT / "tests/families/checkpoints" / family), "Ŧ² ꙮꙮ"
    assert training.check_characters(stored, [text]) is stored
    assert "cannot write ² Ŧ ꙮ" in caplog.text
    training.check_characters(stored, [text], add=True).save(tmp_path)
    grown = training.load_text_model(tmp_path)
    writer, old = target_side(grown.tokenizer), stored.model.embedding.table.numpy()
    assert writer.decode(writer.encode(text)) == text
    assert grown.tokenizer.encode("the dog") == stored.tokenizer.encode("the dog")
    assert np.array_equal(grown.model.embedding.table.numpy()[: len(old)], old)
