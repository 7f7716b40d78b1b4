"""The forecasts and bands of sums of series.

A sum's spread follows from the bands of its series. The correlation of their errors, and a scale
factor, are calibrated on the summed validation errors.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from fastak.data.series import TOTAL, ForecastSpec

# Untuned.
_MIN_SKEW = 0.05  # by which the mean has to exceed the median, for sums to be corrected
_PRIOR = 4  # a factor of 1 counts as much as this many independent sums
_MIN_SERIES = 4  # the fewest series per sum, on average, to estimate a correlation from
_SHARE_HELD = 0.8  # the share of summed errors that the factor is fitted to cover


def mean_ratio(spec: ForecastSpec, actual: np.ndarray, point: np.ndarray) -> float:
    """Find the factor that turns forecasts of the median into means, or 1 if they hardly differ."""
    used = np.isfinite(actual) & (point > 0)
    if spec.point == "mean" or spec.offsets or not (spec.non_negative and used.any()):
        return 1.0
    ratios = actual[used] / point[used]
    median = np.quantile(ratios, 0.5, weights=point[used], method="inverted_cdf")
    # A median ratio above 1 is a trend that the forecasts missed, and not skew.
    ratio = np.average(ratios, weights=point[used]) / max(median, 1)
    return float(ratio) if ratio > 1 + _MIN_SKEW else 1.0


def calibrate(
    spec: ForecastSpec,
    errors: np.ndarray,
    spreads: np.ndarray,
    peaks: np.ndarray,
    sums: Mapping[str, np.ndarray],
) -> dict[str, list[float]]:
    """Find the errors' correlation and the scale factor for each grouping in `Dataset.sums`.

    `spreads` exclude `peaks`. A grouping with few series scored at a time takes the total's values
    if they are larger.
    """
    found = {by: _fitted(spec, errors, spreads, peaks, own) for by, own in sums.items()}
    few = {by for by, own in sums.items() if len(own) < _MIN_SERIES * len(np.unique(own))}
    return {by: max(own, found[TOTAL]) if by in few else own for by, own in found.items()}


def _fitted(
    spec: ForecastSpec, errors: np.ndarray, spreads: np.ndarray, peaks: np.ndarray, sums: np.ndarray
) -> list[float]:
    error, together, apart, peak = (
        _added(np.where(np.isfinite(errors), x, 0), sums)
        for x in (errors, spreads, spreads**2, peaks)
    )
    if not (used := together > 0).any():
        return [0.0, 1.0]
    # The variance that a sum needs, besides its peak's, for its band to just cover its error.
    needed = np.square(error / stats.norm.ppf(0.5 + _SHARE_HELD / 2)) - peak**2
    needed, together, apart = needed[used].clip(0), np.square(together[used]), apart[used]

    def factor(correlation: float) -> float:
        return float(
            np.quantile(needed / (apart + correlation * (together - apart)), _SHARE_HELD) ** 0.5
        )

    correlation = next((x for x in np.linspace(0, 1, 41) ** 2 if factor(x) <= 1), 1.0)
    count = len(np.unique(sums)) / spec.steps
    trust = count / (count + _PRIOR) if correlation == 0 else 1
    return [float(correlation), trust * factor(correlation) + 1 - trust]


def spreads_of(spec: ForecastSpec, point: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Find the standard deviation that each forecast's quantiles stand for."""
    normal = np.abs(stats.norm.ppf(spec.quantiles)).sum()
    spreads = np.abs(quantiles - point[..., None]).sum(-1) / (normal or np.inf)
    # The quantiles of a mostly zero series may all be 0.
    return np.maximum(spreads, np.sqrt(point.clip(0))) if spec.counts else spreads


def added_up(
    spec: ForecastSpec,
    calibration: Mapping[str, Any],
    by: Sequence[str],
    sums: np.ndarray,
    forecasts: tuple[np.ndarray, np.ndarray],
    peaks: np.ndarray,
) -> np.ndarray:
    """Add up points and quantiles by the group numbers in `sums`, to (sums, ..., 1 + quantiles).

    `peaks` is the part of each spread that comes from a peak, which all series will miss alike.
    """
    point, quantiles = forecasts
    total = _added(point, sums)[..., None] * calibration.get("mean_ratio", 1)
    if not spec.quantiles:
        return total
    correlation, factor = max(calibration["totals"].get(name, [0, 1]) for name in by)
    variances = np.maximum(np.square(spreads_of(spec, point, quantiles)) - peaks**2, 0)
    together, apart = _added(np.sqrt(variances), sums) ** 2, _added(variances, sums)
    variance = factor**2 * (apart + correlation * (together - apart)) + _added(peaks, sums) ** 2
    bands = total + np.sqrt(variance)[..., None] * stats.norm.ppf(spec.quantiles)
    bands = np.maximum(bands, 0) if spec.non_negative else bands
    is_alone = np.bincount(sums).reshape(-1, *[1] * point.ndim) == 1
    bands = np.where(is_alone, _added(quantiles, sums), bands.round() if spec.counts else bands)
    return np.concatenate([total, bands], axis=-1)


def _added(values: np.ndarray, sums: np.ndarray) -> np.ndarray:
    flat = pd.DataFrame(values.reshape(len(values), -1), dtype="float64")
    return flat.groupby(sums).sum().to_numpy().reshape(-1, *values.shape[1:])
