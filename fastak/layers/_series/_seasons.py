"""Takes the seasons out of series, and says how to put them into a forecast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from fastak.layers._series._windows import (
    at,
    carried,
    constant,
    filled,
    known,
    mean,
    means,
    total,
    with_gaps,
)


class Adjusted(NamedTuple):
    """Series without their seasons, and the `factor` and `shift` that put them into a forecast."""

    series: Any
    factor: Any
    shift: Any


def adjust(series: Any, seasons: Sequence[int], ahead: np.ndarray, memory: float) -> Adjusted:
    """Remove seasons by classical decomposition: ratios for positive series, else differences.

    Each earlier cycle counts `memory` times as much as the one after it.
    """
    steps, (factor, shift) = series.shape[1], (1.0, 0.0)
    is_positive = ops.min(filled(series, 1.0), axis=1, keepdims=True) > 0
    for season in (n for n in seasons if 1 < n <= steps // 2):
        # LiteRT's logarithm of NaN is a number.
        logarithms = with_gaps(ops.where(is_positive, ops.log(ops.abs(series)), series), series)
        profile = _profile(logarithms - mean(logarithms), season, memory)
        ratios = ops.exp(ops.where(is_positive, profile, 0.0))
        ratios, shifts = ratios / mean(ratios), ops.where(is_positive, 0.0, profile)
        past, later = (_phases(times, season) for times in (np.arange(1 - steps, 1), ahead))
        series = series / ops.matmul(ratios, constant(past.T)) - ops.matmul(
            shifts, constant(past.T)
        )
        factor = factor * ops.matmul(ratios, constant(later.T))
        shift = shift + ops.matmul(shifts, constant(later.T))
    return Adjusted(series, factor, shift)


def _profile(series: Any, season: int, memory: float) -> Any:
    """Estimate each phase's distance from the trend, shrunk by the share that noise explains.

    This is James and Stein's estimator, as Miller and Williams (2003) use it for seasons. It
    replaces a test for seasonality: a series without a season gets a profile near zero.
    """
    times = np.arange(1 - series.shape[1], 1)
    distances, phases = _detrended(series, season), constant(_phases(times, season))
    weights = known(distances) * constant(memory ** (-times / season))
    counts = ops.maximum(ops.matmul(weights, phases), 1e-12)
    profile = ops.matmul(filled(distances) * weights, phases) / counts
    squares = ops.matmul(weights * weights, phases) / counts
    residuals = filled(distances) - ops.matmul(profile, ops.transpose(phases))
    freedom = total(counts - squares)
    noise = total(weights * residuals * residuals) / ops.maximum(freedom, 1e-12)
    profile = profile - mean(profile)
    chance = noise * mean(squares / counts) / ops.maximum(mean(profile * profile), 1e-30)
    has_repeats = total(known(distances)) >= 1.5 * season
    return profile * ops.where(has_repeats, ops.maximum(1 - chance, 0.0), 0.0)


def _detrended(series: Any, season: int) -> Any:
    """Subtract a centred moving average, extended at both ends by the series' mean slope."""
    steps, half = series.shape[1], season // 2
    places = np.arange(steps)
    slope = filled(mean(series[:, season:] - series[:, :-season])) / season
    series = series - slope * constant(places)
    band = np.clip(season / 2 + 0.5 - np.abs(places[:, None] - places), 0, 1)
    first = steps - total(known(carried(series)))
    inner = ops.minimum(ops.maximum(constant(places), first + half), steps - 1.0 - half)
    return series - at(means(series, band), inner)


def _phases(times: np.ndarray, season: int) -> np.ndarray:
    return times[:, None] % season == np.arange(season)
