"""Rules about where things may stand in the source. import-linter checks the imports."""

import re

import pytest

from tests.support import ROOT, python

PRIVATE = (
    r"keras(_hub)?\.src|tensorflow(\.lite)?\.python|__internal__"
    r"|(?<!self)(?<!super\(\))\._(?!_|replace|asdict|fields)[a-z]"
)
WHISPER = [f"families/whisper/{name}.py" for name in ("__init__", "search", "settings", "tokens")]
HELP = ["cli/options.py"]
KINDS = ("autoregressive", "canvas", "ctc_decoder", "decoder", "parallel", "seq2seq")
DECODERS = ["inference/litert/decoders.py", *(f"models/{name}.py" for name in KINDS)]
RULES = [
    # A PyTorch file holds such names as text.
    (PRIVATE, ["internals.py", "pretrained/weight_files.py"]),
    # `stored.py` has a released field of that name.
    (
        "(?i)whisper",
        [
            *HELP,
            "pretrained/families/__init__.py",
            *WHISPER,
            "pretrained/catalogue.py",
            "pretrained/stored.py",
        ],
    ),
    (r"\.causal|config\.decoder (==|!=|in)|(Autoregressive|Parallel|CTC|Canvas)Decoder", DECODERS),
]


@pytest.mark.parametrize(("pattern", "allowed"), RULES)
def test_a_name_stays_in_its_own_modules(pattern, allowed):
    package = ROOT / "zoo"
    naming = [x for x in package.rglob("*.py") if re.search(pattern, x.read_text("utf-8"))]
    assert sorted(str(path.relative_to(package)) for path in naming) == allowed


def test_pipelines_import_no_keras():
    script = "import sys, zoo.inference, zoo.loading; sys.exit('keras' in sys.modules)"
    assert python("-c", script).returncode == 0
