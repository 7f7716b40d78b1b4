"""Arrays that are too large to convert or to join, and are read a batch at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak.data.columns import _memory


@dataclass(frozen=True)
class ConcatenatedArray:
    """Indexes like `parts` laid end to end and cast to `dtype`, without making that copy."""

    parts: Sequence[np.ndarray]
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.parts[0].shape[1:])

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __getitem__(self, rows: Any) -> np.ndarray:
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        if len(self.parts) == 1:
            return self.parts[0][rows].astype(self.dtype, copy=False)
        found, start = np.empty((*rows.shape, *self.shape[1:]), self.dtype), 0
        for part in self.parts:
            inside = (rows >= start) & (rows < start + len(part))
            found[inside] = part[rows[inside] - start]
            start += len(part)
        return found


def joined(
    columns: Sequence[np.ndarray | ConcatenatedArray], dtype: Any = None
) -> np.ndarray | ConcatenatedArray:
    """Join `columns` end to end: as a plain array if that takes little memory, or else lazily."""
    dtype = np.dtype(dtype or np.result_type(*(column.dtype for column in columns)))
    parts = [p for c in columns for p in (c.parts if isinstance(c, ConcatenatedArray) else [c])]
    if len(parts) == 1 and parts[0].dtype == dtype:
        return parts[0]
    if sum(part.size for part in parts) * dtype.itemsize > _memory.memory_budget():
        return ConcatenatedArray(parts, dtype)
    return np.concatenate(parts, dtype=dtype, casting="unsafe")
