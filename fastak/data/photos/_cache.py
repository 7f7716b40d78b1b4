"""Decodes the photos of a `fit` once, for all its trials and later calls. See docs/formats.md.

The cache is `photos/*.npy`. Each row holds a photo's pixels and a hash of its path, size and times,
so a later call decodes only new and changed files.
"""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from fastak import _checks, _clock, _files
from fastak.data.columns import _memory
from fastak.data.photos._files import PhotoColumn

_VERSION = 2  # the version of the decoded pixels
_UNDECODED = np.void(bytes(16))  # the stamp of a photo that there was no time to decode
_GROUP = 32  # files between two reports of progress


@dataclass(frozen=True)
class Decoding:
    """Decodes a column of photos, through a cache on disk if it has a folder.

    Attributes:
        folder: Where to keep the pixels. Unset, they last as long as the result does.
        progress: Called with the number of files done, and the total.
        seconds: The time after which the photos that are not decoded yet are left out.
    """

    folder: Path | None = None
    progress: Callable[[int, int], None] = lambda done, files: None
    seconds: float = math.inf

    def __call__(self, column: PhotoColumn, role: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels, and which rows have them. Each `role` and folder has a cache file."""
        if self.folder is not None and all(isinstance(path, str) for path in column.paths):
            try:
                rows = self._stored(column, self.folder, role)
                return rows["pixels"].reshape(column.shape), rows["stamp"] != _UNDECODED
            except OSError as error:
                _checks.warn(f"Cannot keep the decoded photos in {self.folder} ({error}).")
        pixels = _memory.allocate(
            (len(column), *column.framing.shape), "uint8", "The decoded photos"
        )
        rows = np.arange(len(column))
        return pixels.reshape(column.shape), ~np.isin(rows, self._decode(column, rows, pixels))

    def _stored(self, column: PhotoColumn, folder: Path, role: str) -> np.ndarray:
        paths = [path and os.path.abspath(path) for path in column.paths]
        folders = {os.path.splitdrive(os.path.dirname(path))[1] for path in paths if path}
        place = os.path.commonpath(folders or [os.sep])
        file = folder / f"{_digest(_VERSION, role, place, column.framing).hex()}.npy"
        row = np.dtype([("stamp", "V16"), ("pixels", "uint8", column.framing.shape)])
        stamps = [_stamp(path) for path in paths]
        old = _load(file, row)
        if old["stamp"].tolist() == stamps:
            return old

        folder.mkdir(parents=True, exist_ok=True)
        _memory.check_disk(folder, len(paths) * row.itemsize, "The decoded photos")
        try:
            with filelock.FileLock(folder / ".lock", blocking=False):
                for draft in folder.glob(
                    f".*{_files.DRAFT_SUFFIX}"
                ):  # left by a process that was killed
                    draft.unlink()
                with _files.atomic(file) as opened:
                    new = np.lib.format.open_memmap(opened.name, "w+", row, (len(paths),))
                    new["stamp"] = stamps
                    known = {stamp: i for i, stamp in enumerate(old["stamp"].tolist())}
                    for number, stamp in enumerate(stamps):
                        if stamp in known:
                            new[number] = old[known[stamp]]
                    changed = [i for i, stamp in enumerate(stamps) if stamp not in known]
                    new["stamp"][self._decode(column, changed, new["pixels"])] = _UNDECODED
                    new.flush()
                    del new, old  # Windows cannot replace a mapped file
                return _load(file, row)
        except filelock.Timeout:
            raise OSError("another process is writing there") from None

    def _decode(self, column: PhotoColumn, rows: Any, pixels: np.ndarray) -> list[int]:
        """Decode rows in a random order, and return the rows that there was no time for."""
        rows, end = np.random.default_rng(0).permutation(rows), _clock.now() + self.seconds
        for start in range(0, len(rows), _GROUP):
            if start and _clock.now() > end:
                _checks.warn(
                    f"The time limit left room to decode {start:,} of {len(rows):,} photos, so the "
                    "others are not used. Raise it, or pass a directory to keep them for later."
                )
                return rows[start:].tolist()
            some = np.sort(rows[start : start + _GROUP])
            column.framing.decode([column.paths[i] for i in some], [pixels[i] for i in some])
            self.progress(start + len(some), len(rows))
        return []


def _load(file: Path, row: np.dtype[np.void]) -> np.ndarray:
    """Map a cache file. A missing or damaged file gives no rows."""
    try:
        found = np.lib.format.open_memmap(file, "r")
        if found.dtype == row and found.ndim == 1:
            return found
    except Exception:  # NumPy parses the header as Python, which fails in many ways
        pass
    return np.empty(0, row)


def _stamp(path: str) -> bytes:
    """Hash a file's path, size and times, including the change time, which cannot be reset."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):  # decoding reports the error, unless the path is empty
        return _digest(path)
    return _digest(path, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()
