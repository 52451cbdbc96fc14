import json
import re

import pytest

from tests.data.test_labelled import written
from tests.support import shared
from zoo import ZooError
from zoo.data import read_task

TREE = """( (S (NP-SBJ (DT The) (NN dog))
     (VP (VBZ runs) (NP (-NONE- *)))
     (. .)))
(ROOT (INTJ (UH Hi)))
"""
QUESTION = {"question": "Who?", "answers": [{"text": "Rex"}, {"text": "Rex"}, {"text": "a dog"}]}
SQUAD = {"data": [{"paragraphs": [{"context": "Rex runs.", "qas": [QUESTION]}]}]}
TALK = {"dialogue": "A: Hi.\nB: Hello.\nA: Bye.", "summary1": "They meet.", "summary2": "A leaves."}


@pytest.mark.parametrize(
    ("task", "name", "content", "expected"),
    [
        (
            "parsing",
            "a.mrg",
            TREE,
            [(1, "The dog runs .", "(S (NP The dog) (VP runs) .)"), (4, "Hi", "(INTJ Hi)")],
        ),
        (
            "question_answering",
            "a.json",
            "\ufeff" + json.dumps(SQUAD, indent=1),
            [(9, "question: Who? context: Rex runs.", x) for x in ("Rex", "a dog")],
        ),
        (
            "summarisation",
            "a.jsonl",
            json.dumps(TALK),
            [(1, TALK["dialogue"], x) for x in ("They meet.", "A leaves.")],
        ),
        (
            "dialogue",
            "a.jsonl",
            json.dumps(TALK),
            [(1, "A: Hi.", "Hello."), (1, "A: Hi. B: Hello.", "Bye.")],
        ),
        (
            "multi_label",
            "a.jsonl",
            '{"text": "a", "labels": ["so sad", "joy"]}\n{"text": "b", "labels": []}',
            [(1, "a", "joy so_sad"), (2, "b", "-")],
        ),
    ],
)
def test_formatters(tmp_path, task, name, content, expected):
    assert read_task(task, written(tmp_path, name, content)).pairs == expected


def test_numbers_stand_for_listed_labels(tmp_path):
    table = written(tmp_path, "a.tsv", "wow\t1,0\tid1\nhm\t2\tid2\n")
    assert read_task("multi_label", table, symbols=["joy", "awe", "doubt"]).targets == [
        "joy awe",
        "doubt",
    ]
    with pytest.raises(ZooError, match=r"a\.tsv:2: the label '2' is not in"):
        read_task("multi_label", table, symbols=["joy", "awe"])


@pytest.mark.parametrize(
    ("task", "name", "content", "message"),
    [
        ("parsing", "a.txt", "(S (NN a))\n(S (NN b)\n(S (NN c))", ":2: this tree lacks 1 closing"),
        ("parsing", "a.txt", "(S (NN a)))", ":1: ')' stands outside any tree"),
        ("parsing", "a.txt", "\n(S (NP) (NN a))", ":2: the bracket (NP holds no word"),
        ("question_answering", "a.json", '{\n"data": [}', ":2: not valid JSON"),
        ("question_answering", "a.json", '{"data": [{}]}', ":1: SQuAD's key 'paragraphs'"),
        ("summarisation", "a.csv", "body,gist\na,b\n", ":1: need the columns text and summary"),
        ("dialogue", "a.jsonl", '{"dialogue": "Hi."}', ":1: a dialogue needs two turns"),
        (
            "multi_label",
            "a.tsv",
            "text\tlabels\na\tjoy\nb\tawe, Joy\n",
            ":3: the label 'Joy' differs",
        ),
    ],
)
def test_bad_files_name_their_line(tmp_path, task, name, content, message):
    with pytest.raises(ZooError, match=re.escape(name + message)):
        read_task(task, written(tmp_path, name, content))


@pytest.mark.parametrize(
    ("task", "path", "size"),
    [
        ("parsing", "gum/const/test.trees", 491),
        ("question_answering", "squad/xquad.en.json", 1190),
        ("summarisation", "dialogsum/test.jsonl", 3 * 500),
        ("multi_label", "goemotions/test.tsv", 5427),
    ],
)
def test_real_corpora_have_their_published_sizes(task, path, size):
    assert len(read_task(task, shared(f"data/{path}")).pairs) == size


def test_a_context_that_only_its_first_question_has_gets_a_warning(tmp_path, caplog):
    path = tmp_path / "merged_cells.csv"
    path.write_text("question,context,answer\nWho?,Rex runs.,Rex\nWhat?,,runs\nHow?, ,fast\n")
    assert len(read_task("question_answering", path).pairs) == 3
    assert f"{path}:3: the question or its context is empty, in 2 in all" in caplog.text
