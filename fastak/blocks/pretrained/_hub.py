"""Files from the Hugging Face hub."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from fastak import _checks

WEIGHTS = "model.safetensors"


class Absent(FileNotFoundError):
    """A checkpoint has no file of that name, which is not the same as being out of reach."""


def download(
    repository: str, filename: str, revision: str | None, announce: Callable[[], object]
) -> Path:
    """A file in the hub's cache. If it has to be downloaded, `announce` is called first.

    Raises `Absent` if the hub has answered, now or earlier, that there is no such file.
    """
    with _checks.ignoring("IProgress not found"):  # tqdm's, in a notebook
        from huggingface_hub import file_download  # noqa: F401
    import huggingface_hub as hub

    file = {"repo_id": repository, "filename": filename, "revision": revision}
    if isinstance(cached := hub.try_to_load_from_cache(**file), str):
        return Path(cached)
    absent = Absent(f"{repository} has no {filename}")
    if cached is not None:
        raise absent
    # Without `token=False` the client looks for one, which in Colab opens a dialog.
    try:
        # Offline this fails at once, where the download would retry for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(**file), token=False, timeout=10)
    except hub.errors.HfHubHTTPError as error:
        if error.response.status_code == HTTPStatus.NOT_FOUND:
            with contextlib.suppress(Exception):  # which notes the absence in the cache
                hub.hf_hub_download(**file, token=False)
            raise absent from None
        if error.response.status_code != 429 and error.response.status_code < 500:
            raise
    announce()
    return Path(hub.hf_hub_download(**file, token=False))
