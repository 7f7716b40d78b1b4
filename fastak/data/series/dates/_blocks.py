"""Lays a panel's series side by side, a few at a time, on one axis of steps."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from fastak.data.series._panel import Panel, spans
from fastak.data.series.dates._holidays import Holidays
from fastak.data.series.dates._precedents import Resemblance, resemblance

_BLOCK = 400_000  # values; untuned, and bounds the memory
Dates = Callable[[np.ndarray], np.ndarray]  # the local times of the steps with these numbers


class Rows:
    """A panel's rows on one axis of steps.

    Attributes:
        steps: The number of each row's step.
        targets: Of shape (rows, targets), and `scales` of shape (series, targets).
    """

    def __init__(
        self,
        panel: Panel,
        steps: np.ndarray,
        targets: np.ndarray,
        scales: np.ndarray,
        dates: Dates,
        holidays: Holidays | None,
    ) -> None:
        self.panel, self.steps, self.targets, self.scales = panel, steps, targets, scales
        self.holidays, self.many = holidays, len(panel.keys) > 1
        self._firsts, self._lasts = steps[panel.starts[:-1]], steps[panel.starts[1:] - 1]

        @functools.lru_cache(maxsize=2)
        def cached(first: int, count: int, days: float, years: int, delay: float) -> Resemblance:
            return resemblance(dates(first + np.arange(count)), days, years, delay, holidays)

        self.resemblance = cached

    def sample(self) -> Block:
        """Take evenly spaced series, and the longest series."""
        cells = (self.steps.max() - self.steps.min() + 1) * self.scales.size
        spaced = np.arange(0, len(self._firsts), math.ceil(cells / (2 * _BLOCK)))
        return Block(self, np.union1d(spaced, self.panel.lengths.argmax()), self._firsts.min())

    def blocks(self, reach: int, earliest: int) -> Iterator[Block]:
        """Yield all series in blocks that start `reach` steps early, but not before `earliest`."""
        firsts = np.minimum(self._firsts, np.maximum(self._firsts - reach, earliest))
        order = np.argsort(firsts, kind="stable")
        while len(order):
            some, first = order[: _BLOCK // 10], firsts[order[0]]
            lengths = np.maximum.accumulate(self._lasts[some]) - first + 1
            cells = lengths * np.arange(1, len(some) + 1) * self.scales.shape[1]
            taken, order = np.split(order, [max(int(np.searchsorted(cells, _BLOCK)), 1)])
            yield Block(self, taken, first)


class Block:
    """Some series side by side, in arrays of (steps from `first`, series * targets)."""

    def __init__(self, rows: Rows, series: np.ndarray, first: int) -> None:
        starts, ends = rows.panel.starts[series], rows.panel.starts[series + 1]
        self.rows, self.count = spans(starts, ends - 1), len(series)
        steps = rows.steps[self.rows]
        self.steps = np.arange(first, steps.max() + 1)
        self._places = steps - first, np.repeat(np.arange(len(series)), ends - starts)

    def dense(self, values: np.ndarray) -> np.ndarray:
        dense = np.full((len(self.steps), self.count, values.shape[1]), np.nan, "float32")
        dense[self._places] = values
        return dense.reshape(len(dense), -1)

    def gathered(self, dense: np.ndarray) -> np.ndarray:
        """Undo `dense`, for an array with one more axis."""
        return dense.reshape(len(dense), self.count, -1, dense.shape[-1])[self._places]
