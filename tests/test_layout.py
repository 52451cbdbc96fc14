"""Rules about where things may stand in the source. import-linter checks the imports."""

import re

import pytest

from tests.support import ROOT, python

PRIVATE = (
    r"keras(_hub)?\.src|tensorflow(\.lite)?\.python|__internal__"
    r"|(?<!self)(?<!other)(?<!super\(\))(?<!zoo)\._(?!_|replace|asdict|fields)[a-z]"
)
STORED = "(Text|Speech|Feature|Label|Detector)Model"
PIPELINES = "Translator|Transcriber|Describer|Predictor|Detector"
RULES = [
    # A PyTorch file holds such names as text, and argparse has no public hook for repeated flags.
    (PRIVATE, ["_core/private_apis.py", "cli/__init__.py", "pretrained/weight_files.py"]),
    # An example in a docstring may name a published model.
    ("(?i)(?<!openai/)whisper", ["cli/", "pretrained/families/", "pretrained/catalogue.py"]),
    (
        r"\.causal|config\.decoder (==|!=|in)|(Autoregressive|LengthPredicting|CTC)Decoder",
        ["inference/litert/decoders.py", "models/"],
    ),
    # `zoo.kinds` is where a model's kind is looked up. These only check an argument's type.
    (
        rf"isinstance\([\w.]+, (?:{STORED}|{PIPELINES})\b",
        ["export/check.py", "inference/text/", "pretrained/keras_model.py", "training/"],
    ),
]


@pytest.mark.parametrize(("pattern", "allowed"), RULES)
def test_a_name_stays_in_its_own_modules(pattern, allowed):
    package = ROOT / "zoo"
    naming = [x for x in package.rglob("*.py") if re.search(pattern, x.read_text("utf-8"))]
    names = [str(path.relative_to(package)) for path in naming]
    assert names
    assert [name for name in names if not name.startswith(tuple(allowed))] == []


def test_pipelines_import_no_keras():
    script = "import sys, zoo.loading, zoo.kinds.text; sys.exit('keras' in sys.modules)"
    assert python("-c", script).returncode == 0
