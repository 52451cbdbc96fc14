"""Data that would train a wrong model in silence."""

import json
import random
import zipfile

import pytest
import soundfile

from tests.support import SOUND
from zoo import ZooError, data
from zoo.data.corpus import Corpus, Pair
from zoo.data.labelled import canonical_labels, every_label
from zoo.data.splitting import held_rows


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return str(tmp_path / name)

    return write


def tagged(path):
    return [
        [(w, x.name) for w, x in zip(y.words, y.labels, strict=True)]
        for y in data.read_tagged(path)
    ]


@pytest.mark.parametrize(
    ("read", "name", "text", "rivals"),
    [
        (data.read_pairs, "a.csv", "src,tgt,source\na,b,web\n", "'src' or 'source'"),
        (
            data.read_pairs,
            "a.jsonl",
            '{"src": "a", "tgt": "b", "source": "c"}',
            "'src' or 'source'",
        ),
        (data.read_classified, "a.csv", "text,category,sentiment\na,1,2\n", "'category' or"),
        (data.read_tagged, "a.tsv", "word\tpos\ttag\na\tDET\tO\n", "'pos' or 'tag'"),
        (data.read_clips, "a.tsv", "path\tfile\ttext\na\tb\tc\n", "'path' or 'file'"),
    ],
)
def test_a_header_in_which_several_columns_fit_is_refused(file, read, name, text, rivals):
    with pytest.raises(ZooError, match=rf"{name}:1: .*{rivals}.*--columns"):
        read(file(name, text))


def test_the_columns_that_were_taken_are_named(file, caplog):
    corpus = data.read_pairs(file("a.csv", "src,tgt,source\na,b,web\n"), ["src", "tgt"])
    assert (corpus.sources, "read the columns 'src', 'tgt'" in caplog.text) == (["a"], True)


@pytest.mark.parametrize(("one", "other"), [("source", "target"), ("en", "de")])
def test_a_header_that_comes_again_is_no_example(file, one, other):
    text = f"{one}\t{other}\na\tA\n\ufeff{one}\t{other}\nb\tB\n{other}\t{one}\nC\tc\n"
    corpus = data.read_pairs(file("a.tsv", text))
    assert (corpus.sources, corpus.targets) == (list("abc"), list("ABC"))


def test_two_spellings_of_a_number_or_an_accent_are_one_label(file):
    path = file("a.csv", "text,label\na,1.0\nb,1\nc,e\u0301\nd,\u00e9\ne,1.5\nf,1.50\n")
    labels = list(every_label(data.read_classified(path)))
    assert [x.name for x in labels] == ["1", "1", "\u00e9", "\u00e9", "1.5", "1.50"]
    assert canonical_labels(path, labels[:1], ["0.0", "1.0"])["1"] == "1.0"
    sets = data.read_task("multi_label", file("b.tsv", "text\tlabel\na\t1.0,2\nb\t1\n"))
    assert sets.targets == ["1 2", "1"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "sentence_id,word,tag\n1,a,D\n1,sentence,N\n2,go,V\n"),
        ("a.csv", "Sentence #,Word,Tag\nSentence: 1,a,D\n,sentence,N\nSentence: 2,go,V\n"),
        ("a.txt", "word tag\na D\nsentence N\nword tag\ngo V\n"),
        ("a.tsv", "a\tD\nsentence\tN\n\ngo\tV\n"),
        (
            "a.jsonl",
            '{"tokens": ["a", "sentence"], "tags": ["D", "N"]}\n{"tokens": ["go"], "tags": ["V"]}',
        ),
    ],
)
def test_tagged_sentences_stay_apart(file, name, text):
    assert tagged(file(name, text)) == [[("a", "D"), ("sentence", "N")], [("go", "V")]]


def test_words_and_tags_must_pair_up(file):
    with pytest.raises(ZooError, match=r"a\.jsonl:1: .* as many tags"):
        data.read_tagged(file("a.jsonl", '{"tokens": ["a", "b"], "ner_tags": [0]}'))


def test_a_speaker_may_be_a_number(file, tmp_path):
    soundfile.write(tmp_path / "a.wav", *SOUND)
    rows = [{"audio": "a.wav", "text": "a", "speaker": speaker} for speaker in (7, 8)]
    clips = data.read_clips(file("a.jsonl", "\n".join(map(json.dumps, rows))))
    assert [clip.speaker for clip in clips] == ["7", "8"]


def test_a_workbook_is_named_for_what_it_is(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(ZooError, match=r"Excel workbook.*CSV"):
        data.read_classified(tmp_path / "a.xlsx")


@pytest.mark.parametrize("seed", range(5))
def test_nothing_that_is_held_out_is_also_trained_on(seed):
    chance = random.Random(seed)
    spellings = (str.lower, str.upper, " {} ".format)
    sources = [chance.choice(spellings)(f"dog {chance.randrange(300)}") for _ in range(900)]
    corpus = Corpus("a", [Pair(i, source, "x") for i, source in enumerate(sources)])
    train, valid = ({x.strip().lower() for x in part.sources} for part in corpus.hold_out(seed))
    assert valid
    assert not train & valid
    assert sum(len(part.pairs) for part in corpus.hold_out(seed)) == 900


def test_suspect_pairs_are_counted_and_dropped_only_if_asked(caplog):
    good = [("a dog", "ein Hund"), ("a cat", "eine Katze"), ("a dog", "ein Köter")]
    bad = [("A dog", "ein Hund"), ("a bird", "a bird"), ("yes", "ja " * 30)]
    corpus = Corpus("a.tsv", [Pair(i, *pair) for i, pair in enumerate(good + bad, 1)])
    assert data.screen(corpus) is corpus
    assert [x.partition(" examples")[0] for x in caplog.messages] == [
        f"a.tsv:{line}: 1 of 6" for line in (4, 5, 6)
    ]
    assert [pair[1:] for pair in data.screen(corpus, drop=True).pairs] == good


@pytest.mark.parametrize(
    ("first", "count"), [("AI,KI", 2), ("No,No", 2), ("ok,ok", 2), ("EN,DE", 1), ("sw,yo", 1)]
)
def test_a_first_row_of_short_words_is_no_header_of_languages(file, first, count):
    assert len(data.read_pairs(file("a.csv", f"{first}\ndog,Hund\n")).pairs) == count


def test_rows_above_what_seems_a_header_get_a_warning(file, caplog):
    data.read_pairs(file("a.tsv", "file\tDatei\nInput\tOutput\nopen\töffnen\n"))
    assert [x.levelname for x in caplog.records if "looks like data" in x.message] == ["WARNING"]


def test_a_number_does_not_stand_for_another_number(file):
    with pytest.raises(ZooError, match="the label '0'"):
        data.read_task("multi_label", file("a.tsv", "text\tlabel\na\t0\n"), symbols=["1", "5"])


def test_a_list_of_labels_keeps_its_items(file):
    pandas = file("a.csv", """text,labels\na,"['x', 'so sad']"\nb,[]\nc,"[1, 2]"\n""")
    assert data.read_task("multi_label", pandas).targets == ["so_sad x", "-", "1 2"]
    records = file("a.jsonl", json.dumps({"text": "a", "labels": ["Arts, crafts", "x"]}))
    assert data.read_task("multi_label", records).targets == ["Arts,_crafts x"]


def test_trees_without_parts_of_speech_keep_their_phrases(file):
    trees = ["(S (NP The dog) (VP runs) .)", "(S (NP Dogs) (VP run))"]
    assert data.read_task("parsing", file("a.mrg", "\n".join(trees))).targets == trees


def test_a_key_that_only_some_records_have_is_read(file):
    records = [{"text": "a", "summary": "b"}, {"text": "c", "summary": "d", "summary2": "e"}]
    path = file("a.jsonl", "\n".join(map(json.dumps, records)))
    assert data.read_task("summarisation", path).targets == ["b", "d", "e"]


def test_an_empty_word_is_refused(file):
    with pytest.raises(ZooError, match=r"a\.csv:3: the word is empty"):
        data.read_tagged(file("a.csv", "word,tag\na,X\n,Y\n"))


def test_one_large_group_is_never_held_out():
    groups = [*range(100), *[100] * 3000]
    assert all(0 < held_rows(groups, seed, "a").sum() <= 5 for seed in range(60))


def test_sentence_numbers_count_however_their_header_is_spelt_and_over_empty_rows(file):
    table = file("a.csv", "Sentence Id,word,tag\n1,a,X\n,,\n1,b,Y\n2,c,Z\n")
    assert tagged(table) == [[("a", "X"), ("b", "Y")], [("c", "Z")]]
