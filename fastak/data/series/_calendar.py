"""Calendars that are one of pandas's offsets: working weeks, business hours, half months."""

from __future__ import annotations

import datetime
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries import offsets

# Untuned. A calendar is accepted if the times fill `_MIN_FILL` of it, over enough days. Fewer days
# could lack a weekday, or for hourly times an hour, by chance.
_MIN_FILL, _MIN_DAYS, _MIN_DAYS_OF_HOURS = 0.8, 21, 3
_MONTHLY = (offsets.BMonthEnd(), offsets.BMonthBegin())
_SEMI_MONTHLY = (offsets.SemiMonthEnd(), offsets.SemiMonthBegin())
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class OffsetCalendar:
    """The times that an offset steps through, numbered from `anchor`, which is one of them."""

    offset: Any
    anchor: pd.Timestamp

    @classmethod
    def of(cls, offset: Any, times: pd.DatetimeIndex) -> OffsetCalendar:
        return cls(offset.base, offset.base.rollback(times.min()))

    @classmethod
    def infer(cls, times: pd.DatetimeIndex) -> OffsetCalendar | None:
        """Find the calendar that sorted, distinct times lie on and nearly fill, if there is one."""
        for offset in _candidates(times):
            calendar = cls.of(offset, times)
            between = pd.date_range(calendar.anchor, times[-1], freq=offset)
            stride = np.gcd.reduce(between.searchsorted(times)) or 1
            if times.isin(between).all() and len(times) * stride >= _MIN_FILL * len(between):
                return calendar
        return None

    @classmethod
    def from_text(cls, text: str) -> OffsetCalendar:
        stored = json.loads(text)
        return cls(offset_from_json(stored["offset"]), pd.Timestamp(stored["anchor"]))

    def to_text(self) -> str:
        return json.dumps({"offset": offset_to_json(self.offset), "anchor": str(self.anchor)})

    @property
    def days(self) -> float:
        """About how long a step is."""
        return (self.anchor + 120 * self.offset - self.anchor) / pd.Timedelta(days=120)

    def floor(self, times: np.ndarray) -> np.ndarray:
        """Return, for each time, the number of the last step that is not after it."""
        first = self.offset.rollback(min(pd.Timestamp(times.min()), self.anchor).normalize())
        earlier = pd.date_range(self.anchor, first, freq=-self.offset)[:0:-1]
        later = pd.date_range(self.anchor, max(times.max(), self.anchor), freq=self.offset)
        steps = earlier.append(later).to_numpy("datetime64[us]")
        return np.searchsorted(steps, times, "right") - 1 - len(earlier)

    def times(self, ticks: np.ndarray) -> np.ndarray:
        first, last = int(ticks.min(initial=0)), int(ticks.max(initial=0))
        start = self.anchor + first * self.offset if first else self.anchor
        steps = pd.date_range(start, periods=last - first + 1, freq=self.offset)
        return steps.to_numpy("datetime64[us]")[ticks - first]


def offset_to_json(offset: Any) -> dict[str, Any]:
    """Serialise a whole offset. Its `freqstr` lacks a working week, holidays and opening hours."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple | list | np.ndarray):
            return [plain(item) for item in value]
        if isinstance(value, datetime.time):
            return value.strftime("%H:%M")
        return str(value) if isinstance(value, np.datetime64) else value

    settings = {k: plain(v) for k, v in offset.kwds.items() if k not in ("calendar", "offset")}
    if calendar := offset.kwds.get("calendar"):
        settings |= {"weekmask": calendar.weekmask.tolist(), "holidays": plain(calendar.holidays)}
    return {"name": type(offset).__name__, "n": offset.n, **settings}


def offset_from_json(stored: dict[str, Any]) -> Any:
    settings: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
    kind = getattr(offsets, name := settings.pop("name"), None)
    if not (isinstance(kind, type) and issubclass(kind, offsets.BaseOffset)):
        raise TypeError(f"{name!r} is not one of pandas's offsets")
    return kind(**settings)


def _candidates(times: pd.DatetimeIndex) -> list[Any]:
    """List the offsets that may explain why times are not evenly spaced."""
    gaps, days = times[1:] - times[:-1], times.normalize().unique()
    is_intraday = len(days) < len(times)
    least = _MIN_DAYS_OF_HOURS if is_intraday else _MIN_DAYS
    if gaps.nunique() < 2 or (days[-1] - days[0]).days < least:
        return []
    spanned = pd.date_range(days[0], days[-1])[:7].day_of_week
    weekdays: list[Any] = sorted(set(range(7)) - (set(spanned) - set(days.day_of_week)))
    week = " ".join(_WEEKDAYS[day] for day in weekdays)
    if is_intraday:
        is_open, minute = np.isin(range(24), times.hour), times[0].minute
        hours: dict[str, Any] = {"weekmask": week}
        hours |= {
            edge: [f"{hour}:{minute:02}" for hour in np.flatnonzero(now & ~np.roll(now, 1))]
            for edge, now in (("start", is_open), ("end", ~is_open))
        }
        is_hourly = gaps.min() == pd.Timedelta(hours=1) and hours["start"]
        return [offsets.CustomBusinessHour(**hours)] if is_hourly else []
    if gaps.min() < pd.Timedelta(days=7):
        return [offsets.CustomBusinessDay(weekmask=week)] if 1 < len(weekdays) < 7 else []
    in_month = offsets.WeekOfMonth(week=min((times[0].day - 1) // 7, 3), weekday=weekdays[0])
    return [*_MONTHLY, *_SEMI_MONTHLY, in_month, offsets.LastWeekOfMonth(weekday=weekdays[0])]
