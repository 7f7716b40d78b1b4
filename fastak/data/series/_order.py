"""Checks that a series' rows follow each other in the steps that the model will assume."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.series._clock import TimeGrid
from fastak.data.series._panel import GIVEN, Panel
from fastak.data.series._zones import zone_of

_MIN_REGULAR_SHARE = 0.8  # of the absent steps; a judgement that leaves room for holidays
_DIGIT_CYCLES = (10, 100)  # at which quarters, and weeks, days or hours, carry into the next digit


def check_order(**data: Any) -> None:
    """Rows without a time column are taken in turn, so an index of times has to rise."""
    for name, given in data.items():
        index = getattr(given, "index", None)
        has_times = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)
        if has_times and not given.index.is_monotonic_increasing:
            raise ValueError(
                f"The times in the index of {name} do not rise. Call sort_index(); or for several "
                "series, reset_index(), and pass time_column and series_column."
            )


def warn_of_uneven_index(data: Any, name: str) -> None:
    """Warn if an index of times skips or repeats steps, which shifts the season of later rows."""
    index = getattr(data, "index", None)
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if not isinstance(index, pd.DatetimeIndex) or index.freq or len(index) < 3:
        return
    times = index.to_numpy("datetime64[us]")
    zone = zone_of(index.to_series(), times)
    clock = TimeGrid.infer(times, np.zeros(len(times), "int64"), None, zone)
    if len(odd := np.flatnonzero(np.diff(clock.floor(times)) != clock.step)):
        _checks.warn(
            f"The index of {name} does not go in even steps: {index[odd[0] + 1]} follows "
            f"{index[odd[0]]}. Each row counts as one step. For absent times to count too, call "
            "reset_index() and pass time_column."
        )


def warn_of_falling_dates(dates: pd.DataFrame) -> None:
    """Warn if a table without a time column has dates, and is in the order of none of them."""
    days = {
        name: dates[name].dropna() for name in dates if dates[name].dt.normalize().nunique() > 1
    }
    if days and not any(column.is_monotonic_increasing for column in days.values()):
        name = next(iter(days))
        _checks.warn(
            f"The dates in column {name!r} of x do not rise, but its rows are taken in turn. If "
            f"they are the rows' times, pass time_column={name!r}, and any series_column."
        )


def warn_of_regular_gaps(panel: Panel, clock: TimeGrid) -> None:
    """Warn if the absent steps are the same ones in every cycle, and so are no steps at all."""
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
