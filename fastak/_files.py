"""What the saved file and the search folder share: atomic writes, and format versions."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

DRAFT_SUFFIX = ".fastak-draft"
# What reading a file raises when its content is not what was written.
DAMAGE = (EOFError, KeyError, NotImplementedError, OSError, RuntimeError, TypeError, ValueError)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` once it is complete and on disk, or not at all.

    As with `open`, a link is written through, permissions are kept, and a read-only file raises.
    """
    target = Path(os.path.realpath(path))
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    if mode is not None and not (mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    draft = target.with_name(f".{secrets.token_hex(6)}{DRAFT_SUFFIX}")
    try:
        with open(draft, "xb") as file:
            if mode is not None:
                draft.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            raise type(error)(error.errno, error.strerror, str(path)) from None
        raise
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
