"""Compiled programs and tuning results that later processes reuse.

They are kept in the folder that `FASTAK_CACHE` names, and on a GPU by default in the user's cache
folder. The framework reads and writes the entries. They hold machine code, and TensorFlow would
run a damaged one. So each gets a checksum, and one with a wrong checksum is deleted at the start.
"""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import os
import platform
import re
import shutil
import tempfile
import zlib
from pathlib import Path

import platformdirs

from fastak import _checks
from fastak.backend import _machine
from fastak.backend._framework import framework

_CHECKSUM = ".crc32"
_OURS = re.compile(r"(jax|pytorch|tensorflow)-[0-9a-f]{16}")  # the folders of entries
_MAX_BYTES = 1 << 29  # Untuned. Fits a hundred searches, and takes 0.3 s to check.
_MIN_FREE_BYTES = 1 << 31  # with less free disk, a cache is made only if the user asks for one


class DiskCache:
    """The compilation cache for this backend and kind of machine. It does nothing until opened."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self._is_asked_for = False
        self._error: Exception | None = None

    def prepare(self, setting: str | None) -> None:
        """Prepare the cache folder for this value of `FASTAK_CACHE`. Any thread may call this."""
        self._is_asked_for = bool(setting)
        try:
            if setting == "off" or not (setting or _is_default()):
                return
            root = Path(setting or platformdirs.user_cache_dir("fastak")).expanduser().absolute()
            root.mkdir(0o700, parents=True, exist_ok=True)
            if not setting and shutil.disk_usage(root).free < _MIN_FREE_BYTES:
                return
            folder = root / f"{framework.NAME.lower()}-{_fingerprint()}"
            folder.mkdir(0o700, exist_ok=True)
            _check_private(folder)
            tempfile.TemporaryFile(dir=folder).close()  # TensorFlow fails if it cannot write
            _trim(root)
            remove_damaged(folder)
            self.folder = folder
        except (OSError, RuntimeError) as error:
            self._error = error

    def open(self) -> None:
        """Give the folder to the framework. On failure, warn only if the user named a folder."""
        try:
            if self.folder:
                framework.keep_programs_in(self.folder)
                atexit.register(self.seal)
        except RuntimeError as error:
            self.folder, self._error = None, error
        if self._error and self._is_asked_for:
            _checks.warn(f"FASTAK_CACHE is not used: {self._error}")

    def seal(self) -> None:
        """Write checksums for the new entries. An entry left without one is just recompiled."""
        with contextlib.suppress(OSError):
            for entry in _entries(self.folder) if self.folder else ():
                if not _checksum_file(entry).exists():
                    _checksum_file(entry).write_bytes(_checksum(entry))


def _is_default() -> bool:
    wanted = _machine.expects_gpu() and not framework.needs_no_cache()
    return wanted and bool(_machine.installed_gpus())


def _check_private(folder: Path) -> None:
    found = folder.stat()
    if os.name == "posix" and (found.st_uid != os.getuid() or found.st_mode & 0o022):
        raise PermissionError(f"Other users can write to {folder}, which holds machine code.")


def _trim(root: Path) -> None:
    """Delete the oldest files until the cache fits its limit, counting other versions' files."""
    files = []
    for folder in filter(lambda path: _OURS.fullmatch(path.name), root.iterdir()):
        for path in folder.rglob("*"):
            with contextlib.suppress(OSError):  # another process may be doing the same
                if path.is_file() and path.suffix != _CHECKSUM:
                    files.append((path.stat(), path))
    total = 0
    for facts, path in sorted(files, key=lambda pair: -pair[0].st_mtime):
        if (total := total + facts.st_size) > _MAX_BYTES:
            for each in (path, _checksum_file(path)):
                each.unlink(missing_ok=True)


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
    """List TensorFlow's and JAX's cache entries, except drafts that another process is writing."""
    return [*folder.glob("*.pb"), *folder.glob("*-cache")]


def _checksum_file(entry: Path) -> Path:
    return entry.with_name(entry.name + _CHECKSUM)


def _checksum(entry: Path) -> bytes:
    """Checksum an entry's content and name, so that one entry cannot stand in for another."""
    return b"%08x" % zlib.crc32(entry.read_bytes(), zlib.crc32(entry.name.encode()))


def _fingerprint() -> str:
    """Hash the facts that decide whether machine code that was compiled elsewhere runs here."""
    described = Path("/proc/cpuinfo")
    text = described.read_text() if described.exists() else ""
    processor = re.findall(r"^(?:flags|Features)\s*:.*", text, re.M)[:1] or platform.processor()
    gpus: list[str] = []
    with contextlib.suppress(OSError):
        gpus = _machine.installed_gpus()
    found = framework.versions(), platform.machine(), processor, gpus, os.environ.get("XLA_FLAGS")
    return hashlib.sha256(repr(found).encode()).hexdigest()[:16]


disk_cache = DiskCache()
