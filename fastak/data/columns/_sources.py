"""Where rows come from."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from fastak.data.columns._concatenated import ConcatenatedArray
from fastak.data.columns._strings import StringColumn
from fastak.data.columns._windows import WindowColumn

ColumnData: TypeAlias = (
    np.ndarray | ConcatenatedArray | StringColumn | WindowColumn
)  # one column of a source


class Source:
    """Named columns of equal length, in memory or mapped from files, read by index."""

    def __init__(self, columns: Mapping[str, ColumnData]) -> None:
        self.columns = dict(columns)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take(self, indices: np.ndarray | slice, *names: str) -> dict[str, np.ndarray]:
        """Return the rows at `indices`, of the columns in `names` or of all columns."""
        return {name: self.columns[name][indices] for name in names or self.columns}

    @property
    def nbytes(self) -> int:
        """The bytes that the columns would take on the device."""
        arrays = (array for column in self.columns.values() for array in _arrays(column))
        return sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)

    def fingerprint(self) -> str:
        """Return a hash that changes whenever any value does."""
        digest = hashlib.sha256()
        for name, column in self.columns.items():
            for array in _arrays(column):
                digest.update(f"{name} {array.dtype} {array.shape}".encode())
                rows = max(1, (1 << 24) // max(array[:1].nbytes, 1))
                for start in range(0, len(array), rows):
                    digest.update(np.ascontiguousarray(array[start : start + rows]).data)
        return digest.hexdigest()


def _arrays(column: Any) -> list[np.ndarray | ConcatenatedArray]:
    if isinstance(column, StringColumn | WindowColumn):
        return [array for part in vars(column).values() for array in _arrays(part)]
    return [column] if isinstance(column, np.ndarray | ConcatenatedArray) else []
