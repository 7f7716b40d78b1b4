"""What the saved file and the search folder share: atomic writes, and format versions."""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

DRAFT_SUFFIX = ".fastak-draft"
# What reading a file raises when its content is not what was written.
DAMAGE = (EOFError, KeyError, NotImplementedError, OSError, RuntimeError, TypeError, ValueError)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole and on disk, or not at all."""
    draft = path.with_name(f".{secrets.token_hex(6)}{DRAFT_SUFFIX}")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


class NewerFormat(ValueError):
    """Stored data that only a later release can open."""


def check_format(found: int, newest: int, path: Path) -> None:
    if found > newest:
        raise NewerFormat(
            f"{path} has format version {found}, but this release of fastak reads up to version "
            f"{newest}. Upgrade fastak."
        )
