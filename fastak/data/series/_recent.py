"""Shortens the series of a table that is too large to read within the time limit."""

from __future__ import annotations

import math

import numpy as np

from fastak import _checks
from fastak.data._sampling import READING_SHARE
from fastak.data.series._request import Request

_SECONDS_A_ROW = 1.5e-6  # an estimate for one core
_WHOLE_ROWS = 1_000_000  # rows of a sample of series that stay whole, to learn seasons from
_MIN_STEPS, _MIN_UNDATED_STEPS, _HORIZONS = 64, 512, 4  # 512 is the longest usual window
_YEAR_AND_MARGIN = np.timedelta64(400, "D")


def is_too_long(rows: int, request: Request) -> bool:
    return request.series_column is not None and rows > max(_affordable(request), 2 * _WHOLE_ROWS)


def recent_rows(
    series: np.ndarray, moments: np.ndarray, times: np.ndarray, known: np.ndarray, request: Request
) -> np.ndarray:
    """Mark the rows to keep: each series' last steps, and with dates its whole last year.

    Args:
        series: The number of each row's series.
        moments: The place of each row's time in `times`.
        known: Whether each row has a target. It may be shorter than the other arrays.
    """
    times, ranks = np.unique(times, return_inverse=True)
    ranks, lasts = ranks.astype("int32")[moments], np.zeros(series.max() + 1, "int32")
    np.maximum.at(lasts, series[: len(known)], np.where(known, ranks[: len(known)], 0))
    is_dated = times.dtype.kind == "M"
    window = max(request.lookback or 0, _MIN_STEPS if is_dated else _MIN_UNDATED_STEPS)
    steps = int(_affordable(request) - _WHOLE_ROWS) // len(lasts)
    firsts = lasts + 1 - max(steps, window + _HORIZONS * request.last)
    if is_dated:
        firsts = np.minimum(firsts, np.searchsorted(times, times[lasts] - _YEAR_AND_MARGIN))
    firsts[:: math.ceil(len(series) / _WHOLE_ROWS)] = 0
    if not (kept := ranks >= firsts.astype("int32")[series]).all():
        _checks.warn(
            f"The time limit of {request.seconds:g} s leaves room to read the last "
            f"{kept.sum():,} of the {len(kept):,} rows. Raise it to have more used."
        )
    return kept


def _affordable(request: Request) -> float:
    return READING_SHARE * request.seconds / _SECONDS_A_ROW
