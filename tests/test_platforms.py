"""What Windows lacks is taken away here. That shows that we do not need it; it is no run there."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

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

cli.main(["translate", "--model", "multi30k-en-de", "A dog runs."])
cli.main(["predict", "--model", sys.argv[1], "a dog"])
print(data.read_pairs(sys.argv[2]).targets)
cli.main(["export", "--model", "multi30k-en-de", "--output", sys.argv[2] + ".export"])
"""


def test_all_but_a_saved_model_works_without_fcntl_and_tensorflow_text(tmp_path):
    (tmp_path / "a.tsv").write_text("a dog\tein Hund\n")
    arguments = FORMATS / "version-1/backbone", tmp_path / "a.tsv"
    result = python("-c", WITHOUT, *arguments, XDG_CACHE_HOME=str(tmp_path))
    assert result.stdout.splitlines()[::2] == ["Ein Hund rennt.", "['ein Hund']"], result.stderr
    assert result.stderr.splitlines()[-1].startswith("error: a SavedModel needs tensorflow-text")


def test_a_lock_keeps_others_out_and_leaves_nothing(tmp_path):
    with (
        files.locked(tmp_path),
        pytest.raises(ZooError, match="another run"),
        files.locked(tmp_path, wait=False),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_a_lock_ends_with_its_process_and_changes_no_fingerprint(tmp_path):
    before = files.fingerprint(tmp_path.iterdir())
    program = """
import os, pathlib, sys
from zoo._core.files import locked
with locked(pathlib.Path(sys.argv[1])):
    os._exit(0)
"""
    python("-c", program, tmp_path)
    assert list(tmp_path.iterdir())
    assert files.fingerprint(tmp_path.iterdir()) == before
    with files.locked(tmp_path, wait=False):
        pass
    assert not list(tmp_path.iterdir())


def test_waiters_take_turns_although_the_lock_file_is_deleted(tmp_path):
    def enter(_):
        with files.locked(tmp_path):
            (tmp_path / "inside").mkdir()  # This fails if another holder is inside.
            (tmp_path / "inside").rmdir()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(enter, range(400)))


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_works(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with files.locked(tmp_path), files.locked(tmp_path, wait=False):
        pass
    assert not list(tmp_path.iterdir())


def test_the_command_says_its_version(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        command("--version")
    assert capsys.readouterr().out.startswith("seq2seq-zoo 0.")
