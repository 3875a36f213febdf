"""Downloads from Hugging Face that outlast its faults."""

import errno
import logging
import os
import random
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants, errors, utils

from pain_cluster.dry_run import DOWNLOAD, Postponed, is_dry_run
from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.files import follow_umask

# Mistral's repositories hold all the weights a second time, in a format of its own.
IGNORED = ["*/*", "consolidated*.safetensors"]
_WAITS = (1, 2, 4, 8, 16, 32)  # seconds
_LONGEST_WAIT = 300  # the Hub counts requests in windows of five minutes
_DISK_FAULTS = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)]


def download(name: str, revision: str | None, patterns: list[str]) -> Path:
    """The folder, named for its commit, with the files at the top of a model's repository that match `patterns`."""
    if is_dry_run():
        return _cached(name, revision, patterns)
    _give_requests_a_timeout()
    waits = iter(_WAITS)
    while True:
        try:
            return _snapshot(name, revision, patterns)
        except Exception as error:  # from httpx, from JSON that is cut, or as a RuntimeError from the Xet client
            cause = _cause(error)
            if refusal := _lasting(cause, name, revision):
                raise refusal from error
            if (wait := next(waits, None)) is None:
                raise NodeFault(
                    f"Can't fetch {name} from Hugging Face in {len(_WAITS) + 1} tries: {_line(cause)}. "
                    "For a machine that is offline, run `python -m jobs.fetch` elsewhere and set HF_HUB_OFFLINE=1."
                ) from error
            # The spread keeps nodes that failed together from asking again together.
            seconds = max(wait, _wait_asked_for(cause)) * random.uniform(1, 1.25)
            logging.getLogger(__name__).warning(f"Can't fetch {name}: {_line(cause)}. Next try in {seconds:.0f} s.")
            time.sleep(seconds)


def _cached(name: str, revision: str | None, patterns: list[str]) -> Path:
    try:
        if not hub.is_offline_mode():  # without its list of files, a part of a model would pass for a damaged one
            hub.get_cached_repo_tree(name, revision=revision)
        wanted: dict[str, Any] = {"allow_patterns": patterns, "ignore_patterns": IGNORED}
        return Path(hub.snapshot_download(name, revision=revision, local_files_only=True, **wanted))
    except errors.HFValidationError as error:
        raise Refusal(_unknown(name)) from error
    except (errors.CachedRepoTreeNotFoundError, OSError) as error:
        raise Postponed(DOWNLOAD) from error


def _snapshot(name: str, revision: str | None, patterns: list[str]) -> Path:
    folder = Path(hub.snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=IGNORED))
    try:
        listing: Any = hub.get_cached_repo_tree(name, revision=folder.name)
    except errors.CachedRepoTreeNotFoundError:
        # With no list of files and no answer from the Hub, the library gives whatever the cache holds.
        listing = [] if hub.is_offline_mode() else hub.HfApi().list_repo_tree(name, revision=folder.name)
    names = [file.path for file in listing]
    for file in utils.filter_repo_objects(names, allow_patterns=patterns, ignore_patterns=IGNORED):
        if not (folder / file).exists():
            raise FileNotFoundError(f"{file} is missing")
    with suppress(OSError):  # the cache may be read-only, or another user's
        follow_umask(folder.parent.parent / "trees" / f"{folder.name}.json")
    return folder


def _cause(error: BaseException) -> BaseException:
    """The library reports most failed requests as a file that the cache lacks."""
    return error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error


def _lasting(error: BaseException, name: str, revision: str | None) -> Refusal | None:
    """For a fault that waiting won't mend. Each node has its own login, network and disk."""
    match error:
        case errors.HFValidationError():
            return Refusal(_unknown(name))
        case errors.RevisionNotFoundError():
            return Refusal(f"model.revision: {name} has no revision {revision} on Hugging Face.")
        case errors.GatedRepoError():
            return NodeFault(
                f"{name} is gated. Accept its licence at https://huggingface.co/{name}, "
                "then set HF_TOKEN or run `hf auth login`."
            )
        case errors.RepositoryNotFoundError():
            return NodeFault(f"{_unknown(name)} If it is private, set HF_TOKEN or run `hf auth login`.")
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return NodeFault(f"Hugging Face refused {name}: {_line(error)}. Check HF_TOKEN, or run `hf auth login`.")
    if any(fault in str(error) for fault in _DISK_FAULTS):  # the Xet client gives only the text
        return NodeFault(f"Can't keep {name} in {constants.HF_HUB_CACHE}: {_line(error)}. Mend it or set HF_HUB_CACHE.")
    if hub.is_offline_mode():
        return NodeFault(
            f"Can't fetch {name}: HF_HUB_OFFLINE is set, and {constants.HF_HUB_CACHE} doesn't hold all of it. "
            "Run `python -m jobs.fetch` on a machine that is online, and share or copy its folders."
        )
    return None


def _unknown(name: str) -> str:
    return f"model.path: {name} is neither a folder nor a model on Hugging Face that you can read."


def _wait_asked_for(error: BaseException) -> int:
    if not isinstance(error, errors.HfHubHTTPError):
        return 0
    after, limit = error.response.headers.get("Retry-After", ""), utils.parse_ratelimit_headers(error.response.headers)
    seconds = limit.reset_in_seconds if limit and not limit.remaining else int(after) if after.isdecimal() else 0
    return min(seconds, _LONGEST_WAIT)


def _line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


@cache
def _give_requests_a_timeout() -> None:
    """The library asks for a model's commit and its list of files with none, so a silent Hub would hang it."""

    def limit(request: Any) -> None:
        if request.extensions["timeout"]["read"] is None:
            request.extensions["timeout"] = utils.httpx.Timeout(constants.HF_HUB_ETAG_TIMEOUT).as_dict()

    hooks = hub.get_session().event_hooks
    hooks = hooks | {"request": [*hooks["request"], limit]}
    hub.set_client_factory(lambda: utils.httpx.Client(event_hooks=hooks, follow_redirects=True, timeout=None))
