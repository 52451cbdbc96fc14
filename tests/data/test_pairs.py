import gzip

import pytest

from zoo import ZooError
from zoo.data import read_pairs
from zoo.data.lines import MAX_LINE_BYTES, read_lines

PAIRS = [('He said "hi", twice.', "Er grüßte; zweimal."), ("A cat", "Eine Katze")]
TSV = 'He said "hi", twice.\tEr grüßte; zweimal.\nA cat\tEine Katze\n'
CSV = '"He said ""hi"", twice.",Er grüßte; zweimal.\nA cat,Eine Katze\n'
FORMS = {
    "plain.tsv": TSV,
    "header.tsv": "source\ttarget\n" + TSV,
    "languages.tsv": "en\tde\n" + TSV,
    "names.csv": "English,German\n" + CSV,
    "windows.TSV": "\ufeffSource\t TARGET \r\n" + TSV.replace("\n", "\r\n"),
    "titled.tsv": "My pairs, 2026\n\nsrc\ttgt\n\t\n" + TSV + "\n\n",
    "spreadsheet.txt": TSV.replace('He said "hi", twice.', '"He said ""hi"", twice."'),
    "plain.csv": CSV,
    "header.csv": "source,target\n" + CSV + ",\n",
    "semicolons.csv": 'id;target;source\n1;"Er grüßte; zweimal.";"He said ""hi"", twice."\n'
    "2;Eine Katze;A cat",
    "records.jsonl": '{"source": "He said \\"hi\\", twice.", "target": "Er grüßte; zweimal."}\n\n'
    '{"Target": "Eine Katze", "Source": "A cat", "id": 2}\n',
}


def write(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(folder / name)


def texts(corpus):
    return [(pair.source, pair.target) for pair in corpus.pairs]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pairs(tmp_path, name):
    assert texts(read_pairs(write(tmp_path, name, FORMS[name]))) == PAIRS
    packed = gzip.compress(FORMS[name].encode())
    assert texts(read_pairs(write(tmp_path, name + ".gz", packed))) == PAIRS


def test_named_columns_reach_nested_records(tmp_path):
    path = write(tmp_path, "a.jsonl", '{"translation": {"de": "Hund", "en": "dog"}}')
    assert texts(read_pairs(path, ["en", "de"])) == [("dog", "Hund")]


def test_unbalanced_quotes_in_a_tsv_are_text(tmp_path):
    path = write(tmp_path, "a.tsv", '"Hi\tHallo\n"Yes."\t"Ja."\n')
    assert texts(read_pairs(path)) == [('"Hi', "Hallo"), ('"Yes."', '"Ja."')]


def test_only_a_line_feed_ends_a_line(tmp_path):
    odd = "a\u2028b\x0cc\td\x85e\rf"
    source, target = write(tmp_path, "a,b.en", f"{odd}\n\nz"), write(tmp_path, "de", "x\n\ny\n\n")
    assert list(read_pairs(f"{source},{target}").pairs) == [(1, odd, "x"), (3, "z", "y")]


def test_parallel_files_must_have_the_same_length(tmp_path):
    with pytest.raises(ZooError, match=r"en has 2 lines but .*de has 1"):
        read_pairs(write(tmp_path, "en", "a\nb\n") + "," + write(tmp_path, "de", "a\n"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "a b\tc\nd\te\tf\n", ":2: expected 2 columns, found 3"),
        ("a.tsv", "source\ttarget\nlonely\n", ":2: expected 2 columns, found 1"),
        ("a.tsv", "id\tenglish\tgerman\n", ":1: need the columns source and target, .*'english'"),
        ("a.tsv", "source\tanswer\na\tb\n", ":1: need the columns"),
        ("a.csv", 'source,target\n"open,b\nc,d\n', ":2: bad CSV"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source"', ":2: not a JSON object"),
        ("a.jsonl", '{"source": "a", "target": null}', ":1: 'target' must be text"),
        ("a.tsv", "one\ttwo\ngrün\tb\n".encode("cp1252"), ":2: not UTF-8"),
        ("a.tsv", "one\ttwo\n".encode("utf-16-le"), ":1: not UTF-8"),
        ("a.tsv", "a\tb\rc\td\r", ":1: lines end in a lone CR"),
        ("a.tsv.gz", gzip.compress(b"one\ttwo\n" * 99, mtime=0)[:-9], ": damaged gzip"),
        ("a.tsv", "\n", ": the file is empty"),
        ("a.tsv", "source\ttarget\n", ": holds no pairs"),
    ],
)
def test_bad_files_name_their_line(tmp_path, name, content, message):
    with pytest.raises(ZooError, match=name + message):
        read_pairs(write(tmp_path, name, content))


def test_an_endless_line_is_refused(tmp_path):
    path = write(tmp_path, "a", "a" * MAX_LINE_BYTES + "\r\n" + "b" * (MAX_LINE_BYTES + 1))
    with pytest.raises(ZooError, match=":2: longer than"):
        list(read_lines(path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "\ufeffWeight\tsource\ttarget\r\n0.5\ta\tb\r\n\r\n\tc\td\r\n 2 \te\tf\r\n"),
        ("a.csv", 'source;target;weight\n"a";b;.5\nc;d;\ne;f;2'),
        (
            "a.jsonl",
            '{"source": "a", "target": "b", "weight": 0.5}\n{"source": "c", "target": "d"}\n'
            '{"source": "e", "target": "f", "weight": "2"}',
        ),
    ],
)
def test_a_weight_column_gives_each_pair_its_weight(tmp_path, name, content):
    corpus = read_pairs(write(tmp_path, name, content), weighted=True)
    weights = {source: corpus.row_weights[line] for line, source, _ in corpus.pairs}
    assert weights == {"a": 0.5, "c": 1, "e": 2}
    assert read_pairs(str(tmp_path / name)).row_weights is None


@pytest.mark.parametrize("cell", ["-1", "nan", "inf", "0,5", "3 kg"])
def test_a_bad_weight_names_its_line(tmp_path, cell):
    path = write(tmp_path, "a.tsv", f"source\ttarget\tweight\na\tb\t1\nc\td\t{cell}\n")
    with pytest.raises(ZooError, match=r"a\.tsv:3: a weight must be a number"):
        read_pairs(path, weighted=True)
    assert texts(read_pairs(path, ["source", "weight"], weighted=True))[1] == ("c", cell)
