"""Overlapping windows of a series, which are gathered when they are needed and never stored."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak.data.columns._strings import StringColumn


@dataclass(frozen=True)
class WindowColumn:
    """Windows: indexing gives the rows at `offsets` from each row, and gaps outside its series.

    Attributes:
        values: All series end to end, whatever `extra` points to, and last a row of gaps.
        bounds: For each row, where its series starts and ends.
        extra: For each row, the places in `values` to add after its window.
    """

    values: np.ndarray | StringColumn
    bounds: np.ndarray
    offsets: np.ndarray
    extra: np.ndarray

    @classmethod
    def over(cls, values: Any, bounds: np.ndarray, offsets: Any, extra: Any = None) -> WindowColumn:
        if isinstance(values, StringColumn):
            values = dataclasses.replace(values, codes=np.pad(values.codes, ((0, 1), (0, 0))))
        else:
            values = np.concatenate([values, np.full_like(values[:1], np.nan)])
        extra = bounds[:, :0] if extra is None else extra
        return cls(
            values, np.asarray(bounds, "uint32"), np.asarray(offsets), np.asarray(extra, "uint32")
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), len(self.offsets) + self.extra.shape[1], *self.values.shape[1:])

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, rows: Any) -> np.ndarray:
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        places = rows[:, None] + self.offsets
        inside = (places >= self.bounds[rows, :1]) & (places < self.bounds[rows, 1:])
        places = np.where(inside, places, len(self.values) - 1)
        return self.values[np.concatenate([places, self.extra[rows]], axis=1)]

    def followed_by(self, other: WindowColumn) -> WindowColumn:
        """Append `other`'s rows. Neither column may have `extra`."""
        first: Any = self.values
        second: Any = other.values
        values: Any
        if isinstance(first, StringColumn):
            values = dataclasses.replace(first, codes=first.codes[:-1]).followed_by(second)
        else:
            values = np.concatenate([first[:-1], second])
        bounds = np.concatenate([self.bounds, other.bounds + np.uint32(len(self))])
        return WindowColumn(values, bounds, self.offsets, bounds[:, :0])


@dataclass(frozen=True)
class Picked:
    """Some rows of a `WindowColumn`, gathered only when this object is indexed."""

    windows: WindowColumn
    rows: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.windows.shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.windows[self.rows[rows]]
