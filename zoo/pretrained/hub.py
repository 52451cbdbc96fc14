"""Fetches a model's data files from the Hugging Face Hub. It fetches no code."""

import contextlib
import logging
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors

from zoo._core.errors import UnavailableError, first_line

logger = logging.getLogger(__name__)

_LOG_IN = "and set HF_TOKEN or run `hf auth login`"
_assumed_missing: dict[tuple[str, str], set[str]] = {}  # file names, by repository and commit


class DownloadError(UnavailableError):
    """A file of `repository` could not be fetched. `reason` says why, without any advice."""

    def __init__(self, message: str, repository: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.repository, self.reason = repository, reason


def is_cached(repository: str, name: str) -> bool:
    return isinstance(huggingface_hub.try_to_load_from_cache(repository, name), str)


def fetch(
    repository: str, name: str, revision: str | None = None, first: bool = False
) -> Path | None:
    """Returns a file's path in the Hub's cache, or None if that revision has no such file.

    The `first` file of a model must exist, and its `revision` may be a branch or a tag. For later
    files it is a commit hash. The network is used only if the cache knows nothing of the file.
    """
    quieten()
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if cached is huggingface_hub._CACHED_NO_EXIST and not first:
            return None
        if name.endswith((".safetensors", ".bin")):
            logger.info(f"Fetching {name} of {repository}")
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))
    except errors.GatedRepoError:
        raise UnavailableError(
            f"{repository} is gated: accept its terms on the Hub, {_LOG_IN}"
        ) from None
    except errors.RevisionNotFoundError:
        raise UnavailableError(f"{repository} has no revision {revision!r}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise DownloadError(
            f"no folder and no public Hub model named {repository!r}; `zoo list` shows known "
            f"models. For a private one, get access, {_LOG_IN}",
            repository,
            "the Hub has no such model",
        ) from None
    except Exception as error:  # The client also lets its HTTP library's errors through.
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status == 404 and revision and not first:
            _record_missing(repository, name, revision)
            return None
        reason = first_line(cause).removesuffix(": None.")
        raise DownloadError(
            f"{repository} is not a folder, and cannot be downloaded ({reason}); "
            "check the name and the network",
            repository,
            reason,
        ) from None


def fetch_if_online(repository: str, name: str, commit: str) -> Path | None:
    """Does as `fetch`, but takes a file to be missing if the Hub cannot be asked for it. Other
    tools fill the cache without recording every file that a model lacks."""
    cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=commit)
    if cached is not None:
        return Path(cached) if isinstance(cached, str) else None
    if (repository, commit) not in _assumed_missing:  # Each failure may take a timeout.
        with contextlib.suppress(UnavailableError):
            return fetch(repository, name, commit)
    names = _assumed_missing.setdefault((repository, commit), set())
    if name not in names:
        names.add(name)
        logger.warning(f"{repository} is taken to have no {name}: the Hub cannot be asked for it")
    return None


def _record_missing(repository: str, name: str, commit: str) -> None:
    """Writes the client's own record of a missing file, which offline loading relies on. The client
    does so only for a 404 with `X-Error-Code` and `X-Repo-Commit`, and some mirrors omit those."""
    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    record = folder / ".no_exist" / commit / name
    with contextlib.suppress(OSError):  # With a read-only cache, the next load asks again.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()


def quieten() -> None:
    """Stops the Hub's client from logging retries and advice on tokens. We report the outcome."""
    huggingface_hub.logging.set_verbosity_error()
