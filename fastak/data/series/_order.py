"""Checks that a series' rows follow each other in the steps that the model will assume."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.series._clock import TimeGrid
from fastak.data.series._panel import GIVEN, Panel
from fastak.data.series._zones import zone_of

_MIN_REGULAR_SHARE = 0.8  # of the absent steps; untuned, and leaves room for holidays
_MIN_FILL = 0.5  # the share of its steps that an index must fill to count as evenly spaced
_DIGIT_CYCLES = (10, 100)  # at which quarters, and weeks, days or hours, carry into the next digit


@dataclass(frozen=True)
class IndexGrid:
    """The even steps of the dates in `fit`'s index, where there is no time column.

    Attributes:
        start: The tick of the first row.
    """

    clock: TimeGrid
    start: int

    @classmethod
    def infer(cls, x: Any, y: Any) -> IndexGrid | None:
        """Find the index's steps. Warn if they are uneven, since each row then counts as one."""
        _check_order(x=x, y=y)
        index = max((_dates_of(x), _dates_of(y)), key=len)
        if len(index) < 3:
            return None
        times = index.to_numpy("datetime64[us]")
        zone = zone_of(index.to_series(), times)
        clock = TimeGrid.infer(times, np.zeros(len(times), "int64"), None, zone)
        steps, rest = np.divmod(np.diff(ticks := clock.floor(times)), clock.step)
        if steps.all() and not rest.any() and len(steps) >= _MIN_FILL * steps.sum():
            return cls(clock, int(ticks[0]))
        odd = int(np.argmax((steps != 1) | (rest != 0)))
        _checks.warn(
            f"The index does not go in even steps: {index[odd + 1]} follows {index[odd]}. Each row "
            "counts as one step. To have time count, resample the rows."
        )
        return None


def in_even_steps(grid: IndexGrid | None, x: Any, y: Any) -> tuple[Any, Any, int | None]:
    """Add an empty row for each date that the index skips. Also return the first row's number."""
    _check_order(x=x, y=y)
    filled, first = [x, y], None
    for place, data in enumerate(filled):
        if grid is not None and len(index := _dates_of(data)):
            ticks = grid.clock.floor(index.to_numpy("datetime64[us]"))
            rows, rest = np.divmod(ticks - ticks[0], grid.clock.step)
            if rest.any() or not np.diff(rows).all() or rows[-1] > 100 * len(rows) + 10_000:
                raise ValueError(f"The index must go in steps of {grid.clock}, as it did in fit.")
            if rows[-1] >= len(rows) and not isinstance(filled[1 - place], np.ndarray):
                filled[place] = data.set_axis(rows).reindex(range(rows[-1] + 1))
            first = int(ticks[0] - grid.start) // grid.clock.step
    return filled[0], filled[1], first


def _dates_of(data: Any) -> pd.DatetimeIndex:
    index = getattr(data, "index", None)
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    return index if isinstance(index, pd.DatetimeIndex) else pd.DatetimeIndex([])


def _check_order(**data: Any) -> None:
    """Refuse an index whose times do not rise, or that holds several series."""
    for name, given in data.items():
        index = given.index if isinstance(given, pd.Series | pd.DataFrame) else pd.RangeIndex(0)
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        times = [x for x in levels if x.dtype.kind in "Mm" or isinstance(x, pd.PeriodIndex)]
        is_panel = len(levels) > 1 and levels[0].dtype.kind == "O" and levels[0].nunique() > 1
        if is_panel or not all(x.is_monotonic_increasing and x.is_unique for x in times):
            raise ValueError(
                f"The times in the index of {name} do not rise. Call sort_index(); or for several "
                "series, pass the table as x, with time_column and series_column."
            )


def refuse_falling_dates(dates: pd.DataFrame) -> None:
    """Raise if a table without a time column has dates, and is in the order of none of them."""
    days = {
        name: dates[name].dropna() for name in dates if dates[name].dt.normalize().nunique() > 1
    }
    if days and not any(column.is_monotonic_increasing for column in days.values()):
        name = next(iter(days))
        raise ValueError(
            f"The dates in column {name!r} of x do not rise, and its rows would be taken in turn. "
            f"If they are the rows' times, pass time_column={name!r}, and any series_column. If "
            'not, give it the type "date" in column_types.'
        )


def warn_of_regular_gaps(panel: Panel, clock: TimeGrid) -> None:
    """Warn if the same steps are absent in every cycle, which suggests a wrong calendar."""
    given, is_count = panel.frame[GIVEN].to_numpy(), clock.unit == "count"
    if given.all():
        return
    seen = np.unique(panel.ticks[given])
    absent = np.setdiff1d(panel.ticks[~given], seen)
    for cycle in _DIGIT_CYCLES if is_count else clock.cycles:
        never = absent[~np.isin(absent % cycle, seen % cycle)]
        phases = np.unique(never % cycle)
        carries = cycle == _DIGIT_CYCLES[-1] and cycle - 1 in phases and (seen % cycle).min() <= 1
        is_regular = carries or len(never) >= 2 * len(phases) > 0
        if is_regular and len(never) >= _MIN_REGULAR_SHARE * len(absent):
            advice = (
                'If they are dates, convert them, or pass read_options={"date_format": ...}'
                if is_count
                else "Pass freq for a calendar without them, or number the rows as time_column"
            )
            _checks.warn(
                f"The series go in steps of {clock}, but x never has a row for times such as "
                f"{clock.times(never[:1])[0]}. They count as gaps, and are forecast too. {advice}. "
                "If they are steps, pass freq or fill_gaps."
            )
            return
