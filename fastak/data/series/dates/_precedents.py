"""Finds the earlier times that each time resembles: a year before, or at the same holiday."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fastak.data.series.dates._holidays import DAY, Holidays

YEAR = 365.25
# Saved models depend on these values, chosen on the learning half of the dated data sets.
_MEMORY = 0.95  # the weight of a year, relative to the year after it
_REACH, _OWN_DAYS = 3, 1  # the days on each side that go with a holiday, and that it always marks
_LIKE_HOLIDAYS = 24  # how many of the latest holidays of a kind count
_MAX_DRIFT = 45  # days by which a feast may move from year to year
_UNLIKE = 0.1  # the weight of a working day for a weekend, and the reverse


class Precedents(NamedTuple):
    """Sparse (times, times) matrices, whose rows weigh the earlier times.

    Attributes:
        weights: A time between two steps shares its weight between them.
        alike: The part of `weights` on days that are also working days, or also not.
        squares: The square of each precedent's weight, shared in the same way.
    """

    weights: sparse.csr_array
    alike: sparse.csr_array
    squares: sparse.csr_array


class Resemblance(NamedTuple):
    """The precedents of a run of steps.

    Attributes:
        is_near: The times that go with a holiday. `same_holiday` and `like_holidays` are for these
            times, and `by_weekday` and `by_date` for all other times.
        any_year: The precedents by weekday, whatever the holidays.
    """

    is_near: np.ndarray
    by_weekday: Precedents
    by_date: Precedents
    same_holiday: Precedents
    like_holidays: Precedents
    any_year: Precedents


def resemblance(
    times: np.ndarray, step: float, years: int, delay: float, holidays: Holidays | None
) -> Resemblance:
    """Find precedents of local `times`, from `delay` days to `years` back. `step` is in days."""
    days = np.maximum.accumulate((times - np.datetime64(0, "D")) / DAY)
    backs = np.arange(1, years + 1)
    decay = _MEMORY ** (backs - 1.0)
    listed = _named_runs((holidays or Holidays()).around(times))
    nearest, distance = _nearest(np.floor(days), listed["day"].to_numpy())
    near = np.flatnonzero(distance <= max(_REACH, step))
    same, like = _lags_between(listed, backs, delay)
    near = near[np.isfinite(same[nearest[near]]).any(1) | (distance[near] <= _OWN_DAYS)]
    is_near = np.isin(everything := np.arange(len(days)), near)
    ordinary = np.flatnonzero(~is_near)
    is_plain = distance > max(_OWN_DAYS, step / 2)

    def precedents(
        rows: np.ndarray, lags: np.ndarray, weights: np.ndarray, usable: np.ndarray | None = None
    ) -> Precedents:
        lags = np.where((lags >= delay) & (lags < (years + 0.2) * YEAR), lags, np.nan)
        return _precedents(days, step, rows, days[rows, None] - lags, weights, usable)

    dates = pd.DatetimeIndex(times[ordinary])
    by_date = np.stack([(dates - (dates - pd.DateOffset(years=int(n)))).days for n in backs], 1)
    return Resemblance(
        is_near,
        precedents(ordinary, 7 * np.round(backs * YEAR / 7), decay, is_plain),
        precedents(ordinary, by_date, decay, is_plain),
        precedents(near, same[nearest[near]], decay),
        precedents(near, like[nearest[near]], np.ones(1)),
        precedents(everything, 7 * np.round(backs * YEAR / 7), decay),
    )


def _named_runs(listed: pd.DataFrame) -> pd.DataFrame:
    """Number the days, and tell the days of a longer holiday apart. Days off come first."""
    listed = listed.assign(day=listed["day"].to_numpy("datetime64[D]").astype(float))
    listed = listed.sort_values(["day", "is_off"], ascending=[True, False], ignore_index=True)
    runs = listed.groupby("name")["day"].diff().ne(1).groupby(listed["name"]).cumsum()
    return listed.assign(place=listed.groupby([listed["name"], runs]).cumcount())


def _nearest(days: np.ndarray, holidays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each day's nearest holiday, the first listed in a tie, and the days to it."""
    bounded = np.r_[-np.inf, holidays, np.inf]
    after = np.searchsorted(bounded, days)
    nearest = bounded[after - (days - bounded[after - 1] < bounded[after] - days)]
    return np.searchsorted(holidays, nearest), np.abs(nearest - days)


def _lags_between(listed: pd.DataFrame, backs: np.ndarray, delay: float) -> Sequence[np.ndarray]:
    """Count the days from each holiday back to itself in earlier years, and to its kind.

    A name that comes several times a year is a separate kind. All other days off are one kind.
    """
    days, same = listed["day"].to_numpy(), np.full((len(listed), len(backs)), np.nan)
    like, kinds = np.full((len(listed), _LIKE_HOLIDAYS), np.nan), np.where(listed["is_off"], 0, -1)
    for number, own in enumerate(listed.groupby(["name", "place"]).indices.values(), 1):
        wanted = (days[own, None] - backs * YEAR).ravel()
        places, drift = _nearest(wanted, days[own])
        earlier = np.where(drift <= _MAX_DRIFT, days[own][places], np.nan)
        same[own] = days[own, None] - earlier.reshape(len(own), -1)
        if len(own) > 1 and np.median(np.diff(days[own])) < YEAR / 1.5:
            kinds[own] = number
    for kind in set(kinds) - {-1}:
        own, distinct = kinds == kind, np.unique(days[kinds == kind])
        latest = np.searchsorted(distinct, days[own] - delay, "right") - 1
        places = latest[:, None] - np.arange(_LIKE_HOLIDAYS)
        like[own] = np.where(places >= 0, days[own, None] - distinct[places.clip(0)], np.nan)
    return same, like


def _precedents(
    days: np.ndarray,
    step: float,
    rows: np.ndarray,
    earlier: np.ndarray,
    weights: np.ndarray,
    usable: np.ndarray | None,
) -> Precedents:
    """Build the matrices from the `earlier` days of each of `rows`, with NaN for none."""
    rows, earlier, weights = (
        x.ravel() for x in np.broadcast_arrays(rows[:, None], earlier, weights)
    )
    kept = earlier >= days[0]
    rows, earlier, weights = rows[kept], earlier[kept], weights[kept]
    before = np.searchsorted(days, earlier + 1e-7, "right") - 1
    gap = days[np.minimum(before + 1, len(days) - 1)] - days[before]
    later = np.round((earlier - days[before]) / np.maximum(gap, 1e-9), 3)
    exists = (later == 0) | (gap < 1.01 * step)  # a weekend is not between two working days
    is_alike = _kind_of_day(days[rows]) == _kind_of_day(earlier)
    is_alike |= step > 1.5
    weights = np.tile(weights * np.where(is_alike, 1, _UNLIKE), 2)
    columns, shares = np.r_[before, before + 1], np.r_[1 - later, later] * np.tile(exists, 2)
    shares = shares if usable is None else shares * usable[columns]
    kept = shares > 0
    places = np.tile(rows, 2)[kept], columns[kept]
    return Precedents(
        *(
            sparse.csr_array(((shares * x)[kept], places), (len(days), len(days)), "float32")
            for x in (weights, weights * np.tile(is_alike, 2), weights**2)
        )
    )


def _kind_of_day(days: np.ndarray) -> np.ndarray:
    """Return 4 from Monday to Friday, 5 for Saturday and 6 for Sunday."""
    return np.maximum((np.floor(days + 1e-7) + 3) % 7, 4)
