"""mT5: a T5 v1.1 that never scales its output, whatever its config says."""

from typing import Any

from zoo._core.validation import Fields
from zoo.pretrained.families import t5
from zoo.pretrained.folder import Folder


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    settings = {"feed_forward_proj": "gated-gelu"} | hf_config.values
    return t5.FAMILY.config(folder, hf_config._replace(values=settings)) | {"scale_output": False}


# Nothing tells a loaded mT5 from a T5 v1.1, so it is exported as one, which computes the same.
FAMILY = t5.FAMILY._replace(config=_config, writer=None)
