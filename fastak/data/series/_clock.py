"""Times as whole numbers, in which every step of a series is equally long."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from fastak import _checks
from fastak.data.series._calendar import OffsetCalendar

_DAY = 86_400_000_000  # microseconds
_FIXED = ("microsecond", "duration")  # a "duration" is microseconds since a start, and not a date
_DAYS = {**dict.fromkeys(_FIXED, 1 / _DAY), "business_day": 1.4, "month": 30.44, "month_end": 30.44}
_LENGTHS = {
    _DAY: "day",
    _DAY // 24: "hour",
    60_000_000: "minute",
    10**6: "second",
    1: "microsecond",
}
# Untuned. A step that is rarer than this, relative to the commonest, is taken for a wrong time.
_MIN_STEP_SHARE = 0.2
_MONTHS = {
    "month": {offsets.MonthBegin: 1, offsets.QuarterBegin: 3, offsets.YearBegin: 12},
    "month_end": {offsets.MonthEnd: 1, offsets.QuarterEnd: 3, offsets.YearEnd: 12},
}


@dataclass(frozen=True)
class TimeGrid:
    """The evenly spaced times of a series' steps, which it converts to and from whole ticks.

    Attributes:
        unit: What a tick is: "count" for plain numbers, one of `_DAYS`, or the text of an
            `OffsetCalendar`.
        step: The ticks from one row to the next.
        delay: Microseconds from the start of a tick's day to the time that it stands for.
        zone: The time zone of the times that the user gave.
        local: Steps follow the zone's clock through summer time, as days do, and not UTC.
    """

    unit: str = "count"
    step: int = 1
    delay: int = 0
    zone: str | None = None
    local: bool = False

    @classmethod
    def infer(cls, times: np.ndarray, series: np.ndarray, freq: Any, zone: str | None) -> TimeGrid:
        """Find the grid of `times`, whole numbers or UTC datetime64[us], in numbered `series`."""
        if times.dtype.kind != "M":
            _checks.integer("With times that are numbers, freq", freq)
            return cls(step=int(freq or _usual_step(times, series)))
        grid = cls("microsecond", zone=zone, local=zone is not None)
        wall = pd.DatetimeIndex(grid._wall(np.unique(times)))
        in_hours = isinstance(freq, offsets.BusinessHour) or OffsetCalendar.infer(wall)
        if (wall - wall.normalize()).nunique() > 1 and not in_hours:
            grid = dataclasses.replace(grid, local=False)
            wall = pd.DatetimeIndex(np.unique(times))
        unit, step = _named(freq, wall) if freq is not None else (_unit_of(wall), 0)
        grid = dataclasses.replace(grid, unit=unit)
        ticks = grid.floor(times)
        delays = (grid._wall(times) - grid._start(ticks)).astype("int64")
        delay = int(delays.max() if unit == "month" else delays[0])  # delays[0] may be a February
        return dataclasses.replace(grid, step=step or _usual_step(ticks, series), delay=delay)

    @property
    def days(self) -> float | None:
        """About how long a step is, if times are dates."""
        return (
            None
            if self.unit == "count"
            else self.step * (self._calendar.days if self._calendar else _DAYS[self.unit])
        )

    @property
    def cycles(self) -> tuple[int, ...]:
        """The ticks in a day and in a week, if a step is a fixed length that is shorter."""
        lengths = (_DAY, 7 * _DAY) if self.unit == "microsecond" else ()
        return tuple(length for length in lengths if length > self.step)

    def floor(self, times: np.ndarray) -> np.ndarray:
        """Return, for each date, the last tick that is not after it."""
        return self._floor(self._wall(times))

    def ticks(self, times: np.ndarray, name: str) -> np.ndarray:
        if self.unit == "count":
            return times.astype("int64")
        wall = self._wall(times)
        ticks = self._floor(wall)
        if (off := self.wall_times(ticks) != wall).any():
            raise ValueError(
                f"The series go in steps of {self}, but {name} has the time "
                f"{pd.Timestamp(wall[off.argmax()])}, which is between two. Resample it, or pass "
                "freq."
            )
        return ticks

    def times(self, ticks: np.ndarray) -> Any:
        """Return the times of `ticks`, in the type and zone that the user gave."""
        if self.unit == "count":
            return ticks
        found = pd.DatetimeIndex(self.wall_times(ticks))
        if self.unit == "duration":
            return found - pd.Timestamp(0)
        if self.zone is None:
            return found
        if self.local:
            summer = np.ones(len(found), bool)
            return found.tz_localize(self.zone, ambiguous=summer, nonexistent="shift_forward")
        return found.tz_localize("UTC").tz_convert(self.zone)

    def wall_times(self, ticks: np.ndarray) -> np.ndarray:
        starts, delay = self._start(ticks), np.timedelta64(self.delay, "us")
        if self.unit != "month":
            return starts + delay
        last_days = self._start(ticks + 1) - np.timedelta64(_DAY - self.delay % _DAY, "us")
        return np.minimum(starts + delay, last_days)

    def __str__(self) -> str:
        if self._calendar:
            return (self.step * self._calendar.offset).freqstr
        if self.unit in _FIXED:
            length, name = next(unit for unit in _LENGTHS.items() if self.step % unit[0] == 0)
            return f"{self.step // length} {name}{'s' * (self.step > length)}"
        return f"{self.step}" + f" {self.unit.replace('_', ' ')}(s)" * (self.unit != "count")

    @property
    def _calendar(self) -> OffsetCalendar | None:
        return OffsetCalendar.from_text(self.unit) if self.unit.startswith("{") else None

    def _wall(self, times: np.ndarray) -> np.ndarray:
        if not self.local:
            return times
        zoned = pd.DatetimeIndex(times, tz="UTC").tz_convert(self.zone)
        return zoned.tz_localize(None).to_numpy().astype("datetime64[us]")

    def _floor(self, wall: np.ndarray) -> np.ndarray:
        if self._calendar:
            return self._calendar.floor(wall)
        if self.unit == "business_day":
            return np.busday_count(np.datetime64(0, "D"), wall.astype("datetime64[D]"))
        return wall.astype(f"datetime64[{'us' if self.unit in _FIXED else 'M'}]").astype("int64")

    def _start(self, ticks: np.ndarray) -> np.ndarray:
        starts: Any
        if self._calendar:
            starts = self._calendar.times(ticks)
        elif self.unit == "business_day":
            starts = np.busday_offset(np.datetime64(0, "D"), ticks)
        elif self.unit == "month_end":
            starts = (ticks + 1).astype("datetime64[M]") - np.timedelta64(1, "D")
        else:
            starts = ticks.astype(f"datetime64[{'M' if self.unit == 'month' else 'us'}]")
        return starts.astype("datetime64[us]")


def _unit_of(wall: pd.DatetimeIndex) -> str:
    """Find the unit in which sorted, distinct times are evenly spaced."""
    if (wall - wall.normalize()).nunique() == 1 < len(wall):
        if (
            wall.is_month_end.all()
            or (wall.day == np.minimum(wall.day.max(), wall.days_in_month)).all()
        ):
            return "month_end" if wall.is_month_end.all() else "month"
        weekdays, is_daily = set(wall.day_of_week), (wall[1:] - wall[:-1]).min().days < 7
        if weekdays == set(range(5)) and len(wall) > 10 and is_daily:
            return "business_day"
    calendar = OffsetCalendar.infer(wall) if len(wall) > 2 else None
    return calendar.to_text() if calendar else "microsecond"


def _named(freq: Any, wall: pd.DatetimeIndex) -> tuple[str, int]:
    try:
        offset = to_offset(freq)
    except (TypeError, ValueError) as error:
        raise ValueError(f"freq={freq!r} is not one of pandas's frequencies: {error}") from None
    fixed = {offsets.Week: 7 * _DAY, offsets.Day: _DAY}.get(type(offset))
    if offset is not None and offset.n > 0:
        for unit, months in _MONTHS.items():
            if type(offset) in months:
                return unit, offset.n * months[type(offset)]
        if type(offset) is offsets.BusinessDay:
            return "business_day", offset.n
        if fixed or (isinstance(offset, offsets.Tick) and offset.nanos >= 1000):
            return "microsecond", offset.n * fixed if fixed else offset.nanos // 1000
        if not isinstance(offset, offsets.Tick) and type(offset) is not offsets.DateOffset:
            return OffsetCalendar.of(offset, wall).to_text(), offset.n
    raise ValueError(
        f"freq={freq!r} must go forwards by a microsecond or more, on a calendar that pandas has a "
        "name or a class for. For anything else, number the steps and use that as time_column."
    )


def _usual_step(ticks: np.ndarray, series: np.ndarray) -> int:
    """Find the commonest step, or a shorter divisor of it that is not rare, as in sparse data."""
    order = np.lexsort((ticks, series))
    deltas = np.diff(ticks[order])[np.diff(series[order]) == 0]
    steps, counts = np.unique(deltas[deltas > 0], return_counts=True)
    if not len(steps):
        return 1
    divides = (steps[counts.argmax()] % steps == 0) & (counts >= _MIN_STEP_SHARE * counts.max())
    return int(steps[divides.argmax()])
