import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from zoo import ZooError
from zoo.export.publishing import publish, unfinished_version

FILES = ["a", "b", "c"]


def export(folder):
    with unfinished_version(folder) as scratch:
        scratch.mkdir()
        for name in FILES:
            (scratch / name).write_text(name)
        return publish(scratch)


def listed(root):
    config = text_format.Parse((root / "models.config").read_text("utf-8"), ModelServerConfig())
    return {model.name: model for model in config.model_config_list.config}


def test_versions_count_up_and_the_configs_follow(tmp_path):
    (tmp_path / "first/7").mkdir(parents=True)
    odd = 'my "model" }\n'
    assert [export(tmp_path / name).name for name in ("first", "first", odd)] == ["8", "9", "1"]
    paths = {name: model.base_path for name, model in listed(tmp_path).items()}
    assert paths == {"first": "/models/first", odd: f"/models/{odd}"}
    assert "pad_variable_length_inputs" not in (tmp_path / "batching.config").read_text()


@pytest.mark.parametrize(("start", "warns"), [("", True), ("# ", False)])
def test_padding_in_an_existing_batching_config_gets_a_warning(start, warns, tmp_path, caplog):
    (tmp_path / "batching.config").write_text(f"{start}pad_variable_length_inputs: true\r\n")
    export(tmp_path / "model")
    assert ("aborts the server" in caplog.text) == warns


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# Only a comment }", ""),
        ("model_config_list {", "}"),
        ("model_config_list: < config: [{ name: 'a}' }, { name: 'b\\'#' }]", "> # é }"),
        (
            "# Ours.\nmodel_config_list {\n"
            "  config { name: 'kept' model_version_policy { all {} } }  # Don't touch.\n"
            '  # config { name: "old" }\n'
            '  config { name: "mounted" base_path: "/models/mounted" }\n',
            '}\n# The "end }\n',
        ),
    ],
)
def test_all_that_a_user_wrote_stays(before, after, newline, tmp_path, caplog):
    before, after = (x.replace("\n", newline).encode() for x in (before, after))
    (tmp_path / "batching.config").write_text("mine")
    (config := tmp_path / "models.config").write_bytes(before + after)
    names = list(listed(tmp_path))
    export(tmp_path / "new")
    written = config.read_bytes()
    assert written.startswith(before) and written.endswith(after)
    assert (b"\r\n" not in before) or written.count(b"\n") == written.count(b"\r\n")
    assert list(listed(tmp_path)) == [*names, "new"]
    assert ("lists mounted, which has no folder here" in caplog.text) == ("mounted" in names)
    export(tmp_path / "new")
    assert config.read_bytes() == written
    assert (tmp_path / "batching.config").read_text() == "mine"


def test_a_linked_config_stays_linked_and_loses_its_byte_order_mark(tmp_path):
    (tmp_path / "ours").write_text("\ufeffmodel_config_list {}", "utf-8")
    (tmp_path / "models.config").symlink_to("ours")
    export(tmp_path / "new")
    assert (tmp_path / "models.config").is_symlink()
    assert list(listed(tmp_path)) == ["new"]


def test_mistakes_are_named_before_anything_is_written(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    (tmp_path / "models.config").write_text("\nnonsense")
    for folder, message in (
        (tmp_path, "is one version"),
        (tmp_path / "saved_model.pb", "is a file"),
        (tmp_path / "new", r"models\.config:2:"),
    ):
        with pytest.raises(ZooError, match=message):
            export(folder)
    assert len(list(tmp_path.iterdir())) == 2


def test_exports_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        versions = set(pool.map(export, [tmp_path / str(i % 4) for i in range(32)]))
    assert (len(versions), len(listed(tmp_path))) == (32, 4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_moment_leaves_only_whole_versions(tmp_path):
    folder, pauses = tmp_path / "model", random.Random(0)
    for _ in range(20):
        if not (child := os.fork()):
            try:
                while True:
                    export(folder)
            finally:
                os._exit(1)
        time.sleep(pauses.uniform(0, 0.05))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
    export(folder)
    for version in folder.iterdir():
        assert version.name.isdecimal()
        assert [path.read_text() for path in sorted(version.iterdir())] == FILES
    assert list(listed(tmp_path)) == ["model"]
