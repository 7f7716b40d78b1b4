"""Series on a regular grid, end to end.

A frame of rows has a column of strings or numbers for each covariate, under its name. Its other
columns have integer labels, unlike any user's: 0, 1, ... for the targets, and the constants below.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastak.data.series._clock import TimeGrid

SERIES, TICK = -1, -2
GIVEN = -3  # false in a row that only fills the grid
_MAX_ROWS = 100_000_000  # on the grid; untuned, so that one wrong date cannot fill memory


@dataclass(frozen=True)
class Panel:
    """One or more series with a row for every step, one after another in one frame.

    Attributes:
        frame: The rows, with the columns that the module's docstring describes.
        keys: Each series' label, as a string, in their sorted order.
        starts: Where each series starts in `frame`, and where the last one ends.
    """

    frame: pd.DataFrame
    keys: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame, clock: TimeGrid, name: str) -> Panel:
        """Sort the rows, and add a row of missing values for each time that a series lacks."""
        codes, found = pd.factorize(rows[SERIES])
        keys = np.array(sorted(found, key=lambda key: (len(key) * key.isdigit(), key)), object)
        codes = pd.Index(keys).get_indexer(found)[codes]
        order = np.lexsort((rows[TICK], codes))
        codes, ticks = codes[order], rows[TICK].to_numpy()[order]
        _check_steps(keys, codes, ticks, clock, name)
        firsts = ticks[np.searchsorted(codes, np.arange(len(keys)))]
        places = (ticks - firsts[codes]) // clock.step
        lengths = places[np.searchsorted(codes, np.arange(len(keys)), "right") - 1] + 1
        if lengths.sum() > min(_MAX_ROWS, 100 * len(rows) + 100_000):
            raise ValueError(
                f"At steps of {clock}, the {len(rows):,} rows of {name} span {lengths.sum():,} "
                "steps. Check for a wrong time, or resample them and pass freq."
            )
        starts = np.r_[0, np.cumsum(lengths)]
        return _on_grid(rows.take(order), starts[codes] + places, keys, starts, firsts, clock.step)

    @cached_property
    def series(self) -> np.ndarray:
        """For each row, the number of its series."""
        return np.repeat(np.arange(len(self.keys), dtype="int32"), np.diff(self.starts))

    @property
    def ticks(self) -> np.ndarray:
        return self.frame[TICK].to_numpy()

    @property
    def targets(self) -> np.ndarray:
        columns = sorted(c for c in self.frame.columns if not isinstance(c, str) and c >= 0)
        return self.frame[columns].to_numpy("float64")

    @cached_property
    def lasts(self) -> np.ndarray:
        """Each series' last row with a known target; the one before its first if it has none."""
        known = np.where(np.isnan(self.targets).all(1), -1, np.arange(len(self.frame)))
        return np.maximum(np.maximum.reduceat(known, self.starts[:-1]), self.starts[:-1] - 1)

    @property
    def lengths(self) -> np.ndarray:
        """Each series' number of rows, up to its last known target."""
        return self.lasts + 1 - self.starts[:-1]

    @property
    def end(self) -> int:
        """The tick of the last known target in any series."""
        return int(self.ticks[self.lasts[self.lengths > 0]].max(initial=np.iinfo("int64").min))

    def extended(self, ticks: np.ndarray, step: int) -> Panel:
        """Return a copy with absent rows added, extending each series to its entry in `ticks`."""
        ends = self.ticks[self.starts[1:] - 1]
        if not (more := (np.maximum(ticks, ends) - ends) // step).any():
            return self
        starts = self.starts + np.r_[0, np.cumsum(more)]
        places = np.arange(len(self.frame)) + (starts - self.starts)[self.series]
        return _on_grid(self.frame, places, self.keys, starts, self.ticks[self.starts[:-1]], step)

    def filled(self, values: Mapping[Any, Any], ends: np.ndarray) -> Panel:
        """Return a copy with `values` in the absent rows, up to each series' tick in `ends`."""
        absent = ~self.frame[GIVEN] & (self.ticks <= ends[self.series])
        frame = self.frame.copy()
        for column, value in values.items():
            frame.loc[absent, column] = value
        frame[GIVEN] |= absent
        return Panel(frame, self.keys, self.starts)

    def followed_by(self, other: Panel) -> Panel:
        frame = pd.concat([self.frame, other.frame], ignore_index=True)
        starts = np.r_[self.starts[:-1], other.starts + len(self.frame)]
        return Panel(frame, np.concatenate([self.keys, other.keys]), starts)


def _on_grid(
    rows: pd.DataFrame,
    places: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    firsts: np.ndarray,
    step: int,
) -> Panel:
    """Put rows at their places, with absent rows between. `firsts` are the series' first ticks."""
    frame = rows.set_axis(places).reindex(pd.RangeIndex(starts[-1]))
    series = np.repeat(np.arange(len(keys)), np.diff(starts))
    frame[SERIES] = keys[series]
    frame[TICK] = firsts[series] + (np.arange(starts[-1]) - starts[series]) * step
    frame[GIVEN] = frame[GIVEN].eq(True)
    return Panel(frame, keys, starts)


def spans(firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Return every number from each entry of `firsts` to its entry of `lasts`, inclusive."""
    counts = np.maximum(lasts - firsts + 1, 0)
    return np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)


def _check_steps(
    keys: np.ndarray, codes: np.ndarray, ticks: np.ndarray, clock: TimeGrid, name: str
) -> None:
    deltas, same = np.diff(ticks), np.diff(codes) == 0
    for wrong in (same & (deltas == 0), same & (deltas % clock.step != 0)):
        if wrong.any():
            at = wrong.argmax()
            before, time = clock.times(ticks[at : at + 2])
            where = f" in the series {keys[codes[at]]!r}" if keys[codes[at]] else ""
            if deltas[at] == 0:
                advice = "Combine them" + ("" if where else ", or pass series_column")
                raise ValueError(f"{name} has several rows for the time {time}{where}. {advice}.")
            raise ValueError(
                f"The series go in steps of {clock}, but in {name} the time {time} follows "
                f"{before}{where}. Resample it, or pass freq."
                + " If these numbers are dates, say so in column_types."
                * (clock.unit == "count")
            )
