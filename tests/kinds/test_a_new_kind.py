import json

import pytest

import zoo
from tests.kinds.counter import Config, CounterModel, Network
from zoo import kinds


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setitem(kinds.MODULES, "counter", "tests.kinds.counter")
    network = Network(Config())
    network.factor.assign(2.5)
    CounterModel(network, unit="cm").save(tmp_path / "model")
    return tmp_path / "model"


def test_one_module_and_one_line_make_it_load_run_and_evaluate(folder, tmp_path, command):
    assert zoo.load(folder)(["ab", "abcd"]) == ["5 cm", "10 cm"]
    (source := tmp_path / "source").write_text("ab\nabc\n")
    (reference := tmp_path / "reference").write_text("5 cm\n1 cm\n")
    flags = ["--model", folder, "--source", source, "--reference", reference, "--json"]
    assert json.loads(command("evaluate", *flags)) == {"right": 1}


@pytest.mark.slow
def test_it_exports(folder, tmp_path, command):
    command("export", "--model", folder, "--output", tmp_path / "served/counter")
    assert (tmp_path / "served/counter/1/saved_model.pb").is_file()


def test_a_kind_that_is_not_in_the_table_is_named(folder, monkeypatch):
    monkeypatch.delitem(kinds.MODULES, "counter")
    with pytest.raises(zoo.ZooError, match="of the kind 'counter'"):
        zoo.load(folder)
