"""Where rows come from."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Protocol

import numpy as np


class Source(Protocol):
    """Named columns of equal length, read by index."""

    def __len__(self) -> int: ...

    def take(self, indices: np.ndarray | slice, *names: str) -> dict[str, np.ndarray]:
        """The rows at `indices`, of the columns in `names` or of all."""

    def fingerprint(self) -> str:
        """Changes whenever any value does."""


class ArraySource:
    """Arrays in memory."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self._columns = dict(columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def take(self, indices: np.ndarray | slice, *names: str) -> dict[str, np.ndarray]:
        return {name: self._columns[name][indices] for name in names or self._columns}

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name, column in self._columns.items():
            digest.update(f"{name} {column.dtype} {column.shape}".encode())
            rows = max(1, (1 << 24) // column[:1].nbytes)
            for start in range(0, len(column), rows):
                digest.update(np.ascontiguousarray(column[start : start + rows]).data)
        return digest.hexdigest()
