"""Files from the Hugging Face hub."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastak import _checks

WEIGHTS = "model.safetensors"
_LONGEST_WAIT = 5  # Untuned. The most seconds that a busy hub may ask for before each retry.


class Absent(FileNotFoundError):
    """A checkpoint has no file of that name, which is not the same as being out of reach."""


class Busy(OSError):
    """The hub asks its client to come back later."""


def download(
    repository: str, filename: str, revision: str | None, announce: Callable[[], object]
) -> Path:
    """Return a file in the hub's cache. `announce` is called before a download.

    `revision` is a commit. None stands for the newest, or for the cached one if the hub fails.
    Raises `Absent` if the hub has answered, now or earlier, that there is no such file.
    """
    with _checks.ignoring("IProgress not found"):  # tqdm warns of this in a notebook
        from huggingface_hub import file_download  # noqa: F401
    import huggingface_hub as hub

    file = {"repo_id": repository, "filename": filename, "revision": revision}
    cached = hub.try_to_load_from_cache(**file)
    if revision is None or cached is None:
        try:
            with _without_long_waits(hub):
                return _from_hub(hub, file, _token(hub), announce)
        except Exception as error:  # each release's HTTP client has errors of its own
            if cached is None or isinstance(error, Absent):
                raise
    if not isinstance(cached, str):
        raise Absent(f"{repository} has no {filename}")
    return Path(cached) if revision else _beside_weights(Path(cached), filename)


def commit_of(file: Path) -> str | None:
    """Return the commit that a file in the hub's cache is from."""
    found = re.findall("/snapshots/([0-9a-f]{40})/", file.as_posix())
    return found[-1] if found else None


def _from_hub(
    hub: Any, file: dict[str, Any], token: str | bool, announce: Callable[[], object]
) -> Path:
    try:
        # Offline this fails at once, where the download would retry for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(**file), token=token, timeout=10)
    except hub.errors.HfHubHTTPError as error:
        code = error.response.status_code
        # An expired token must not block a public file.
        if code == HTTPStatus.UNAUTHORIZED and token:
            return _from_hub(hub, file, False, announce)
        if code == HTTPStatus.NOT_FOUND and type(error) is not hub.errors.RepositoryNotFoundError:
            with contextlib.suppress(Exception):  # the failed download caches the absence
                hub.hf_hub_download(**file, token=token)
            raise Absent(f"{file['repo_id']} has no {file['filename']}") from None
        if code < 500:
            raise
    announce()
    return Path(hub.hf_hub_download(**file, token=token))


def _token(hub: Any) -> str | bool:
    """Return the user's token, or False. The client's own lookup would open Colab's dialog."""
    login = Path(hub.constants.HF_TOKEN_PATH)
    token = os.environ.get("HF_TOKEN") or os.environ.get("HUGGING_FACE_HUB_TOKEN")
    token = (token or (login.read_text() if os.access(login, os.R_OK) else "")).strip()
    if not token or hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN:
        return False
    # `get_token` also renews a login.
    return token if "google.colab" in sys.modules else hub.get_token()


@contextlib.contextmanager
def _without_long_waits(hub: Any) -> Iterator[None]:
    """Raise `Busy` on this thread where the client would sleep for as long as the hub asks."""

    def check(response: Any, **settings: Any) -> None:
        code, wait = response.status_code, response.headers.get("Retry-After", "")
        if threading.current_thread() is not thread:
            return
        if code == HTTPStatus.TOO_MANY_REQUESTS:
            raise Busy("the hub's rate limit is reached. Try later, or set HF_TOKEN to raise it")
        if code >= 500 and wait.isdecimal() and int(wait) > _LONGEST_WAIT:
            raise Busy(f"the hub answers {code}, and asks for a wait of {wait} s")

    thread, session = threading.current_thread(), hub.utils.get_session()
    hooks = (getattr(session, "event_hooks", None) or session.hooks)["response"]  # httpx, requests
    hooks.insert(0, check)
    try:
        yield
    finally:
        hooks.remove(check)


def _beside_weights(file: Path, name: str) -> Path:
    """Return a cached file, or an earlier commit's if its own commit's weights never arrived."""
    own = file.parents[name.count("/")]
    if (own / WEIGHTS).exists():
        return file
    whole = [path.parent / name for path in own.parent.glob(f"*/{WEIGHTS}")]
    return max(filter(Path.exists, whole), key=lambda path: path.lstat().st_mtime, default=file)
