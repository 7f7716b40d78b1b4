"""The user's `holidays`: a country's code, or dates with names."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.tables import ColumnConverter, read_table

DAY = np.timedelta64(1, "D")
_UNNAMED = "holiday"
_DAYS_OFF, _FEASTS = "public", "unofficial"  # two of the `holidays` package's categories
_NEAR_DAYS = 7


@dataclass(frozen=True)
class Holidays:
    """The holidays of a country, or days that the user names.

    Attributes:
        code: A country of the `holidays` package, with any subdivision after a hyphen.
        dates, names: The user's own days, if there is no code.
    """

    code: str = ""
    dates: tuple[str, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Holidays:
        return cls(fields["code"], tuple(fields["dates"]), tuple(fields["names"]))

    @classmethod
    def read(cls, given: Any, cells: ColumnConverter) -> Holidays:
        """Take a code, a list of dates, a dict of names by date, or a table of dates and names."""
        if isinstance(given, str) and not os.path.splitext(given)[1]:
            _of_country(given, 2000, 2000)
            return cls(given)
        if isinstance(given, Mapping) and not any(map(pd.api.types.is_list_like, given.values())):
            given = pd.DataFrame({"date": list(given), "name": list(given.values())})
        elif isinstance(given, pd.Series) and isinstance(given.index, pd.DatetimeIndex):
            given = given.reset_index()
        elif isinstance(given, list | tuple | set | pd.Index | np.ndarray):
            given = pd.DataFrame(list(given))
        elif not (pd.api.types.is_list_like(given) or isinstance(given, str | os.PathLike)):
            raise TypeError(f"holidays must be a code, dates or a table, but is {given!r}.")
        if hasattr(given, "__len__") and not len(given):
            raise ValueError('holidays has no dates. Pass some, or a code such as "US".')
        return cls._of_table(read_table(given, "holidays", read_options=cells.read_options), cells)

    @classmethod
    def _of_table(cls, table: pd.DataFrame, cells: ColumnConverter) -> Holidays:
        types = {table.columns[0]: "date"} if table.shape[1] == 1 else None
        dated = [
            column for column in cells.infer(table, "holidays", types) if column.type == "date"
        ]
        if len(dated) != 1 or table.shape[1] > 2:
            raise ValueError(
                "holidays must have a column of dates, and may have one of names, but has "
                f"{list(table.columns)[:10]}, of which {len(dated)} hold dates."
            )
        dates = table[dated[0].name]
        dates = dates.dt.tz_localize(None) if isinstance(dates.dtype, pd.DatetimeTZDtype) else dates
        days = cells.dates(dates, dated[0], "holidays").astype("datetime64[D]")
        if np.isnat(days).any():
            raise ValueError(f"holidays has no date in row {np.isnat(days).argmax()}.")
        rest = table.drop(columns=dated[0].name).assign(unnamed=_UNNAMED).iloc[:, 0]
        names = [name or _UNNAMED for name in cells.identifiers(rest, "holidays")]
        pairs = sorted(set(zip(map(str, days), names, strict=True)))
        return cls("", *map(tuple, zip(*pairs, strict=True)))

    def around(self, times: np.ndarray) -> pd.DataFrame:
        """List the holidays in and next to these times' years, as `day`, `name` and `is_off`.

        `is_off` is false for a feast on which people work, such as Halloween.
        """
        if self.code:
            first, last = (pd.Timestamp(time).year for time in (times.min(), times.max()))
            return _of_country(self.code, first - 1, last + 1)
        days = np.array(self.dates, "datetime64[D]")
        return pd.DataFrame({"day": days, "name": self.names, "is_off": True})

    def by_step(self, times: np.ndarray, step_days: float) -> np.ndarray:
        """Count the days off in each step, and give the weeks to the nearest day off, up to 1."""
        listed = self.around(times)
        off = np.unique(listed["day"][listed["is_off"]].to_numpy("datetime64[D]"))
        off = np.r_[-np.inf, off.astype(float), np.inf]
        if step_days > 27:  # a month's date may be its first day or its last
            months = times.astype("datetime64[M]")
            starts, ends = (
                m.astype("datetime64[D]").astype(float)
                for m in (months, months + round(step_days / 30.44))
            )
        else:
            starts = times.astype("datetime64[D]").astype(float)
            ends = starts + max(round(step_days), 1)
        first = np.searchsorted(off, starts)
        since, until = starts - off[first - 1], off[first] - starts
        nearest = np.clip(np.where(since < until, -since, until) / _NEAR_DAYS, -1, 1)
        return np.stack([np.searchsorted(off, ends) - first, nearest], axis=1).astype("float32")


@functools.lru_cache(maxsize=8)
def _of_country(code: str, first: int, last: int) -> pd.DataFrame:
    import holidays

    country, _, part = code.strip().partition("-")
    known = holidays.list_supported_countries()
    country = country.upper()
    if country not in known:
        raise ValueError(
            f"holidays={code!r} is not a code of the holidays package, such as 'US' or 'DE-BY'."
        )
    parts = {name.upper(): name for name in known[country]}
    _checks.one_of(f"The part of holidays={code!r}", part.upper(), ("", *parts))
    plain, rows = holidays.country_holidays(country), []
    # A name has to be the same whatever the language of the machine.
    language = "en_US" if "en_US" in plain.supported_languages else plain.default_language
    for category in {_DAYS_OFF, _FEASTS}.intersection(plain.supported_categories):
        years = range(first, last + 1)
        how: dict[str, Any] = {"language": language, "categories": (category,)}
        days = holidays.country_holidays(country, parts.get(part.upper()), years, **how)
        rows += [(day, name, category == _DAYS_OFF) for day in days for name in days.get_list(day)]
    table = pd.DataFrame(sorted(rows), columns=["day", "name", "is_off"])
    return table.astype({"day": "datetime64[s]", "is_off": bool})
