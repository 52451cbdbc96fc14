"""Fetches a model's data files from the Hugging Face Hub. It fetches no code."""

import contextlib
import logging
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors

from zoo._core.errors import UnavailableError, first_line
from zoo._core.files import cache_folder, write_atomically

logger = logging.getLogger(__name__)

_LOG_IN = "and set HF_TOKEN or run `hf auth login`"


def fetch(
    repository: str, name: str, revision: str | None = None, first: bool = False
) -> Path | None:
    """The file in the Hub's cache, or None if that revision has no such file.

    The `first` file must be there, and `revision` may then be a branch or a tag.
    Only what the cache lacks touches the network, and only once.
    """

    def get(**options: Any) -> Path:
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision, **options))

    quieten()
    absent = cache_folder() / "absent" / f"{revision}-{name}"
    try:
        with contextlib.suppress(errors.LocalEntryNotFoundError):
            return None if not first and absent.exists() else get(local_files_only=True)
        if name.endswith((".safetensors", ".bin")):
            logger.info(f"Fetching {name} of {repository}")
        return get()
    except errors.GatedRepoError:
        raise UnavailableError(
            f"{repository} is gated: accept its terms on the Hub, {_LOG_IN}"
        ) from None
    except errors.RevisionNotFoundError:
        raise UnavailableError(f"{repository} has no revision {revision!r}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise UnavailableError(
            f"no folder and no public Hub model named {repository!r}; `zoo list` shows known "
            f"models. For a private one, get access, {_LOG_IN}"
        ) from None
    except Exception as error:  # The client also lets its HTTP library's errors through.
        cause = error.__cause__ or error
        if not first and getattr(getattr(cause, "response", None), "status_code", None) == 404:
            write_atomically(absent, b"")
            return None
        raise UnavailableError(
            f"{repository} is not a folder, and cannot be downloaded "
            f"({first_line(cause).removesuffix(': None.')}); check the name and the network"
        ) from None


def quieten() -> None:
    """The Hub's client logs each retry and advertises tokens; we report the outcome ourselves."""
    huggingface_hub.logging.set_verbosity_error()
