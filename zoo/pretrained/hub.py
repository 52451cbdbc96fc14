"""Fetches a model's data files from the Hugging Face Hub. It fetches no code."""

import contextlib
import json
import logging
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors

from zoo.errors import ZooError, first_line

logger = logging.getLogger(__name__)

# The files that each family's importer reads, besides config.json.
FAMILY_FILES = {
    "t5": ("spiece.model", "model.safetensors"),
    "whisper": ("generation_config.json", "tokenizer.json", "model.safetensors"),
}


def download(repository: str) -> Path:
    """The folder in the Hub's cache. Only what the cache lacks touches the network."""
    # The config comes first, so that a model we cannot read costs no large download.
    config = _fetch(repository, "config.json")
    try:
        family = str(json.loads(config.read_bytes())["model_type"])
    except (ValueError, KeyError, TypeError):
        raise ZooError(f"{repository} names no model_type; `zoo list` shows what loads") from None
    for name in FAMILY_FILES.get(family, ()):
        _fetch(repository, name, revision=config.parent.name)
    return config.parent


def quieten() -> None:
    """The Hub's client logs each retry and advertises tokens; we report the outcome ourselves."""
    huggingface_hub.logging.set_verbosity_error()


def _fetch(repository: str, name: str, revision: str | None = None) -> Path:
    def get(**options: Any) -> Path:
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision, **options))

    quieten()
    try:
        with contextlib.suppress(errors.LocalEntryNotFoundError):
            return get(local_files_only=True)
        if revision:
            logger.info(f"Downloading {name} of {repository}")
        return get()
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise ZooError(
            f"no folder and no public Hub model named {repository!r}; `zoo list` shows known models"
        ) from None
    except errors.RemoteEntryNotFoundError:
        raise ZooError(f"{repository} has no {name}; pick a model that has one") from None
    except Exception as error:  # The client also lets its HTTP library's errors through.
        raise ZooError(
            f"{repository} is not a folder, and cannot be downloaded "
            f"({first_line(error.__cause__ or error)}); check the name and the network"
        ) from None
