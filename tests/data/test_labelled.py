import re

import numpy as np
import pytest

from tests.support import shared
from zoo import ZooError
from zoo.data import read_classified, read_tagged
from zoo.data.labelled import canonical_labels, every_label
from zoo.data.tokenizers.words import WordFeatures

REVIEWS = [("a fine film", "1"), ("dull, so dull", "0"), ("素晴らしい", "1")]


def conllu(*rows):
    return "".join("\t".join([i, word, "_", tag, *"_" * 6]) + "\n" for i, word, tag in rows)


def written(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    return tmp_path / name


def plain(examples):
    return [(" ".join(x.words), " ".join(label.name for label in x.labels)) for x in examples]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "sentence\tlabel\na fine film\t1\ndull, so dull\t0\n素晴らしい\t1\n"),
        ("bare.tsv", "a fine film\t1\tid7\ndull, so dull\t0\tid8\n\n素晴らしい\t1\tid9"),
        (
            "a.csv",
            '\ufeffMy reviews\r\nLabel;TEXT\r\n1;a fine film\r\n0;"dull, so dull"\r\n1;素晴らしい',
        ),
        ("a.jsonl", "".join(f'{{"text": "{x}", "label": {y}}}\n' for x, y in REVIEWS)),
    ],
)
def test_every_form_of_table_gives_the_same_examples(tmp_path, name, content):
    assert plain(read_classified(written(tmp_path, name, content))) == REVIEWS


def test_conllu_and_two_columns_agree(tmp_path):
    first = conllu(("1-2", "I'm", "_"), ("1", "I", "PRON"), ("2", "'m", "AUX"), ("2.1", "x", "_"))
    content = f"# text = I'm\n{first}\n\n# text = #\n{conllu(('1', '#', 'SYM'))}"
    expected = [("I 'm", "PRON AUX"), ("#", "SYM")]
    assert plain(read_tagged(written(tmp_path, "a.txt", content))) == expected
    columns = "word\ttag\r\nI\tPRON\r\n'm\tAUX\r\n\t\r\n#\tSYM"
    assert plain(read_tagged(written(tmp_path, "b.txt", columns))) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "body,stars\ngood,five\nbad,one\n",
            ":1: need the columns text and label, but found 'body', 'stars'",
        ),
        (
            "a.csv",
            "text,label\na,good\nb,Good\n",
            ":3: the label 'Good' differs from 'good' on line 2",
        ),
        ("a.tsv", "text\tlabel\na\tgood\nb\tgood \n", ":3: the label 'good ' differs"),
        ("a.tsv", "text\tlabel\na\t\n", ":2: the label is empty"),
        ("a.tsv", "text\tlabel\n\tgood\n", ":2: the text is empty"),
        ("a.conllu", conllu(("1", "I", "PRON")) + "2 am AUX\n", ":2: CoNLL-U has 10 cells"),
        ("a.conllu", conllu(("1", "I", "PRON"), ("1", "We", "PRON")), ":2: expected word 2"),
        ("a.conllu", conllu(("1", "I", "_")), ":1: the word or its UPOS tag is missing"),
        ("a.txt", "I PRON\nam\n", ":2: expected a word and a tag"),
    ],
)
def test_bad_files_name_their_line(tmp_path, name, content, message):
    read = read_classified if name.endswith("sv") else read_tagged
    with pytest.raises(ZooError, match=re.escape(name + message)):
        read(written(tmp_path, name, content))


def test_an_unseen_label_names_its_line(tmp_path):
    examples = read_tagged(written(tmp_path, "a.txt", "I PRON\n\nam aux\n"))
    with pytest.raises(ZooError, match=r"a\.txt:3: the label 'aux' is not in .* spell it 'AUX'"):
        canonical_labels("a.txt", every_label(examples), ["AUX", "PRON"])


def test_windows_hold_every_word_once():
    random = np.random.default_rng(0)
    tokenizer = WordFeatures.learn(["a", "b!", "c-d"], 50, splits_punctuation=True)
    for _ in range(50):
        words, most = (
            random.choice(["a", "b!", "c-d"], random.integers(1, 30)),
            random.integers(3, 9),
        )
        windows, (whole,) = (tokenizer.windows(words, size) for size in (most, 99))
        assert max(map(len, windows)) <= most
        assert np.array_equal(np.concatenate(windows), whole)
        assert whole[:, -1].sum() == len(words)


def test_the_english_web_treebank_has_its_published_size():
    sentences = read_tagged(shared("data/ud_ewt/en_ewt-ud-test.conllu"))
    assert (len(sentences), len({x.name for x in every_label(sentences)})) == (2077, 17)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Word Tag\nI PRON\nsaw VERB\n\n\nA DET\n"),
        ("a.tsv", '"I"\t"PRON"\n"saw"\t"VERB"\n\t\n"A"\t"DET"\n'),
        ("a.tsv", "My corpus\n\nTag\tWord\tNote\nPRON\tI\t\nVERB\tsaw\tx\n\t\t\nDET\tA\t\n"),
        ("a.csv", "word;tag\r\nI;PRON\r\nsaw;VERB\r\n;\r\nA;DET\r\n"),
        ("a.csv", "I,PRON\nsaw,VERB\n\nA,DET\n"),
    ],
)
def test_words_and_tags_as_spreadsheets_save_them(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    found = [(x.words, [y.name for y in x.labels]) for x in read_tagged(tmp_path / name)]
    assert found == [(["I", "saw"], ["PRON", "VERB"]), (["A"], ["DET"])]
