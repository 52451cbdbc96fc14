"""What Windows lacks is taken away here. That shows that we do not need it; it is no run there."""

import pytest

from tests.support import FORMATS, python
from zoo import ZooError
from zoo._core import files

WITHOUT = """
import os, sys
sys.modules["fcntl"] = sys.modules["tensorflow_text"] = None
del os.pread
import zoo
from zoo import cli, data

cli.main(["translate", "A dog runs."])
cli.main(["predict", "--model", sys.argv[1], "a dog"])
print(data.read_pairs(sys.argv[2]).targets)
cli.main(["export", "--output", sys.argv[2] + ".export"])
"""


def test_all_but_a_saved_model_works_without_fcntl_and_tensorflow_text(tmp_path):
    (tmp_path / "a.tsv").write_text("a dog\tein Hund\n")
    arguments = FORMATS / "version-1/backbone", tmp_path / "a.tsv"
    result = python("-c", WITHOUT, *arguments, XDG_CACHE_HOME=str(tmp_path))
    assert result.stdout.splitlines()[::2] == ["Ein Hund rennt.", "['ein Hund']"], result.stderr
    assert result.stderr.splitlines()[-1].startswith("error: a SavedModel needs tensorflow-text")


def test_a_lock_without_fcntl_keeps_others_out_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "fcntl", None)
    with (
        files.locked(tmp_path),
        pytest.raises(ZooError, match="another run"),
        files.locked(tmp_path, wait=False),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_the_command_says_its_version(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        command("--version")
    assert capsys.readouterr().out.startswith("seq2seq-zoo 0.")
