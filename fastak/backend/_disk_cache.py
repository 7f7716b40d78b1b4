"""Compiled programs that later processes reuse, in the folder that `FASTAK_CACHE` names.

The framework reads and writes the entries. They hold machine code, and TensorFlow would run a
damaged one. So each gets a checksum, and one that lacks the right checksum is deleted at the start.
"""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import os
import platform
import re
import tempfile
import zlib
from pathlib import Path

from fastak import _checks
from fastak.backend import _machine
from fastak.backend._framework import framework

_CHECKSUM = ".crc32"


class DiskCache:
    """The entries of this backend and kind of machine. Without a `root`, it does nothing."""

    def __init__(self, root: str | None) -> None:
        self.folder: Path | None = None
        if not root:
            return
        folder = Path(root).expanduser().absolute() / f"{framework.NAME.lower()}-{_fingerprint()}"
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()  # TensorFlow fails if it cannot write
            remove_damaged(folder)
            framework.keep_programs_in(folder)
        except (OSError, RuntimeError) as error:
            _checks.warn(f"FASTAK_CACHE is not used: {error}")
        else:
            self.folder = folder
            atexit.register(self.seal)

    def seal(self) -> None:
        """Give the new entries their checksums. One that gets none is only compiled again."""
        with contextlib.suppress(OSError):
            for entry in _entries(self.folder) if self.folder else ():
                if not _checksum_file(entry).exists():
                    _checksum_file(entry).write_bytes(_checksum(entry))


def remove_damaged(folder: Path) -> None:
    for entry in _entries(folder):
        with contextlib.suppress(FileNotFoundError):  # another process may be doing the same
            stored = _checksum_file(entry)
            if not stored.exists() or stored.read_bytes() != _checksum(entry):
                entry.unlink()
    for stored in folder.glob(f"*{_CHECKSUM}"):
        if not stored.with_suffix("").exists():
            stored.unlink(missing_ok=True)


def _entries(folder: Path) -> list[Path]:
    """TensorFlow's and JAX's, without the drafts that another process is writing."""
    return [*folder.glob("*.pb"), *folder.glob("*-cache")]


def _checksum_file(entry: Path) -> Path:
    return entry.with_name(entry.name + _CHECKSUM)


def _checksum(entry: Path) -> bytes:
    """Of the name too, so that one entry cannot stand in for another."""
    return b"%08x" % zlib.crc32(entry.read_bytes(), zlib.crc32(entry.name.encode()))


def _fingerprint() -> str:
    """What decides whether machine code that was compiled elsewhere runs here."""
    described = Path("/proc/cpuinfo")
    text = described.read_text() if described.exists() else ""
    processor = re.findall(r"^(?:flags|Features)\s*:.*", text, re.M)[:1] or platform.processor()
    gpus: list[str] = []
    with contextlib.suppress(OSError):
        gpus = _machine.installed_gpus()
    found = framework.versions(), platform.machine(), processor, gpus, os.environ.get("XLA_FLAGS")
    return hashlib.sha256(repr(found).encode()).hexdigest()[:16]


disk_cache = DiskCache(os.environ.get("FASTAK_CACHE"))
