"""Dates and times of day as people write them, whatever the process's locale.

A value has up to three readings, one for each of `ORDERS`: "10.03.04" is a day in March, a day in
October or a time in the morning. The column decides between them.

Regular expressions do the reading, because pandas refuses forms that people write, such as "3 Sept
2024", and accepts "now" and "1.2.10".
"""

from __future__ import annotations

import datetime
import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastak.data.tables.cells._values import is_missing

ORDERS = ("dmy", "mdy", "time")
NAT = np.iinfo("int64").min

_Readings = tuple[int, int, int]  # microseconds since 1970, or NAT
_NONE = (NAT, NAT, NAT)
_SECOND = 10**6
_DAY = 86_400 * _SECOND
_EPOCH = datetime.datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01
_MAX_LENGTH = 64  # longer than any date, so that long texts skip the regular expressions
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    month[:length]: number
    for number, month in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII)
_CLOCK = re.compile(
    r"(?:^|(?<=\d)t|,? +(?:at )?)(\d\d?)(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?|\.(\d\d)\.(\d\d))"
    r" ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?$"
)
# A duration from a spreadsheet, pandas or Python: 130:05:00, 5 days 10:05:00 or 1 day, 2:00:00.
_DURATION = re.compile(r"(?:(\d{1,5}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_FIRST = re.compile(r"(\d{4})(?:([-/.]) ?(\d\d?)\2 ?(\d\d?)\.?|[-/](\d\d))")
_CJK = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월](?: ?(\d\d?) ?[日일])?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_MONTH_YEAR = re.compile(r"(\d\d)[-/](\d{4})")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[- ](\d{4})")
_NAMED = re.compile(
    r"(?:(\d{4}|\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?)?([a-z]{3,9})\.?,?[-/ ]?"
    r"(?:(\d\d?)(?:st|nd|rd|th)?,?[-/ ])?(\d{4}|\d\d)"
)


@dataclass(frozen=True)
class Dates:
    """The result of parsing values as dates.

    Attributes:
        bad: Which values are neither a date nor a spelling of missing.
        order: The one of `ORDERS` that was used, if it matters for any value.
        ambiguous: A value such as "01/02/2024" whose reading nothing settles.
    """

    values: np.ndarray
    bad: np.ndarray
    order: str | None = None
    ambiguous: str | None = None


def is_date(value: Any) -> bool:
    """Check whether a value is a date or time. A number is not, though a date column takes it."""
    if isinstance(value, str):
        return _text(value) != _NONE
    return isinstance(value, datetime.date | datetime.time | pd.Period)


def parse_dates(
    values: Sequence[Any],
    *,
    dayfirst: bool | None = None,
    pattern: str | None = None,
    likely: str | None = None,
) -> Dates:
    """Parse dates by `pattern` or `dayfirst`, else in the order that they show, else `likely`."""
    if pattern is None and all(type(v) is str and _ISO.fullmatch(v) for v in values):
        try:
            return Dates(np.array(values, "datetime64[us]"), np.zeros(len(values), bool))
        except ValueError:
            pass  # some value is no real day, and the slow path finds which
    table = np.array([_readings(value) for value in values], "int64").reshape(-1, 3)
    if pattern is not None:
        # A value that does not fit keeps its usual reading: other columns may have other formats.
        found = by_pattern(values, pattern)
        table[found != NAT] = found[found != NAT, None]
    valid = table != NAT
    varies = (table != table[:, :1]).any(1)
    chosen, settled = _choose(valid[varies], dayfirst, likely)
    either_order = valid[:, 0] & valid[:, 1] & (table[:, 0] != table[:, 1])
    ambiguous = values[int(either_order.argmax())] if not settled and either_order.any() else None
    bad = ~valid[:, chosen]
    for i in np.flatnonzero(bad).tolist():
        bad[i] = not (is_missing(values[i]) if isinstance(values[i], str) else pd.isna(values[i]))
    order = ORDERS[chosen] if settled and varies.any() else None
    return Dates(
        np.ascontiguousarray(table[:, chosen]).view("datetime64[us]"), bad, order, ambiguous
    )


def _choose(valid: np.ndarray, dayfirst: bool | None, likely: str | None) -> tuple[int, bool]:
    """Return the position in `ORDERS` of the reading to use, and whether any evidence backs it."""
    days, months, times = valid.sum(0)
    if times > max(days, months) or (likely == "time" and times == max(days, months)):
        return 2, True
    if dayfirst is not None:
        return int(not dayfirst), True
    only_days, only_months = (valid[:, 0] > valid[:, 1]).sum(), (valid[:, 1] > valid[:, 0]).sum()
    if only_days or only_months:
        # One or two typing errors are outvoted, but a mix of both orders is ambiguous.
        return int(months > days), min(only_days, only_months) * 10 < max(only_days, only_months)
    return int(likely == "mdy"), likely in ("dmy", "mdy")


def by_pattern(values: Sequence[Any], pattern: str) -> np.ndarray:
    """Parse by a `strptime` format to microseconds since 1970, with NAT where it does not fit."""
    texts = [str(v) if isinstance(v, str | int) else "" for v in values]
    try:
        stamps = pd.to_datetime(texts, format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise ValueError(f"read_options['date_format'] is {pattern!r}: {error}.") from None
    found = stamps.tz_localize(None).to_numpy("datetime64[us]").view("int64")
    return found if re.search("%[Yydjcx]", pattern) else np.where(found == NAT, NAT, found % _DAY)


def _readings(value: Any) -> _Readings:
    if isinstance(value, str):
        found = _text(value)
        if found != _NONE or not value.replace(".", "", 1).isdecimal():
            return found
        value = float(value)
    moment = _moment(value)
    return moment, moment, moment


def _moment(value: Any) -> int:
    if isinstance(value, pd.Period):
        value = value.start_time
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    if isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None) - (value.utcoffset() or datetime.timedelta()) - _EPOCH
    if isinstance(value, datetime.timedelta):
        return value // datetime.timedelta(microseconds=1)
    if isinstance(value, datetime.date):
        return _day(value.year, value.month, value.day)
    return _from_number(float(value)) if isinstance(value, Real) else NAT


def _from_number(number: float) -> int:
    """Read a year, spreadsheet serial, YYYYMM, YYYYMMDD or Unix time, told apart by its size."""
    if 1000 <= number < 3000 and number.is_integer():
        return _day(int(number), 1, 1)
    if 3000 <= number < 100_000:
        return round((number - _SPREADSHEET_EPOCH) * 86_400) * _SECOND
    if 100_000 <= number < 300_000 and number.is_integer():
        return _day(int(number) // 100, int(number) % 100, 1)
    if 1e7 <= number < 3e7 and number.is_integer():
        return _day(int(number) // 10_000, int(number) // 100 % 100, int(number) % 100)
    if 1e8 <= number < 1e10:
        return round(number * _SECOND)
    return round(number * 1000) if 1e11 <= number < 1e13 else NAT


def _text(text: str) -> _Readings:
    if len(text) > _MAX_LENGTH:
        return _NONE
    text = (text if text.isascii() else unicodedata.normalize("NFKC", text)).lower()
    if (lasting := _DURATION.fullmatch(text)) and (lasting[1] or int(lasting[2]) >= 24):
        days, hours, minutes, seconds = map(float, lasting.groups("0"))
        seconds += ((days * 24 + hours) * 60 + minutes) * 60
        return (round(seconds * _SECOND),) * 3
    if not (clock := _CLOCK.search(text)):
        return _calendar(text)
    time = _time(*clock.groups())
    if clock.start() == 0:
        return (*_calendar(text)[:2], time) if clock[5] else (time, time, time)
    if time == NAT:
        return _NONE
    first, second, third = _calendar(text[: clock.start()])
    return (
        NAT if first == NAT else first + time,
        NAT if second == NAT else second + time,
        NAT if third == NAT else third + time,
    )


@functools.lru_cache(maxsize=4096)
def _time(*parts: str | None) -> int:
    hours, minutes, seconds, fraction, dot_minutes, dot_seconds, half, sign, *zone = parts
    hour = int(hours or 0)
    minute, second = int(minutes or dot_minutes or 0), int(seconds or dot_seconds or 0)
    if (
        minute > 59
        or second > 59
        or (hour, minute, second) > ((12, 59, 59) if half else (24, 0, 0))
    ):
        return NAT
    if half:
        hour = hour % 12 + 12 * (half == "p")
    offset = (int(zone[0] or 0) * 60 + int(zone[1] or 0)) * (-1 if sign == "-" else 1)
    micro = int((fraction or "").ljust(6, "0")[:6])
    return ((hour * 60 + minute - offset) * 60 + second) * _SECOND + micro


@functools.lru_cache(maxsize=4096)
def _calendar(text: str) -> _Readings:
    text = _WEEKDAY.sub("", text)
    if found := _YEAR_LAST.fullmatch(text):
        if found[2] == "." and len(text) < 8:
            return _NONE  # "1.2.10" is a version
        first, second, year = int(found[1]), int(found[3]), _year(found[4])
        return _day(year, second, first), _day(year, first, second), NAT
    day = NAT
    if found := _YEAR_FIRST.fullmatch(text):
        day = _day(int(found[1]), int(found[3] or found[5]), int(found[4] or 1))
    elif found := _CJK.fullmatch(text):
        day = _day(int(found[1]), int(found[2]), int(found[3] or 1))
    elif found := _MONTH_YEAR.fullmatch(text):
        day = _day(int(found[2]), int(found[1]), 1)
    elif found := _QUARTER.fullmatch(text):
        day = _day(int(found[1] or found[4]), 3 * int(found[2] or found[3]) - 2, 1)
    elif (found := _NAMED.fullmatch(text)) and found[2] in _MONTHS:
        before, month, after, last = found.groups()
        if before and len(before) == 4:
            day = _day(int(before), _MONTHS[month], int(last))
        elif before or after or len(last) == 4:  # "Jan 12" could be a day or a year
            day = _day(_year(last), _MONTHS[month], int(before or after or 1))
    return day, day, day


def _year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (1900 if year >= 69 else 2000)


def _day(year: int, month: int, day: int) -> int:
    try:
        return (datetime.datetime(year, month, day) - _EPOCH).days * _DAY
    except ValueError:
        return NAT
