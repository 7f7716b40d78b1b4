"""Splits series into the growth of their level and the sharp deviations from it.

Arrays are (times, series), with NaN for a gap.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

# Saved models depend on these values, chosen on the learning half of the dated data sets.
_NEIGHBOURS = 3  # weeks on each side, whose values at the same time of week give the usual value
_LEVEL_WEEKS = 5  # over which the level is smoothed
MARGIN_WEEKS = _NEIGHBOURS + _LEVEL_WEEKS // 2 + 2  # how far an estimate depends on later values
_NOISE_WEEKS, _NOISE_STEPS = 8, 26  # noise is measured over the longer of these spans
_LEAST_USUAL = 0.2  # of the level; a ratio to anything less tells little
_MAX_WEEKLY_GROWTH = 0.3
_NOISE_ALLOWED = 2  # times the usual variance between series


class Deviations(NamedTuple):
    """One component of some series: the sharp deviations, or the level's growth.

    Attributes:
        values: The component's values, with 0 in a gap.
        weights: From 0 in a gap to 1.
        noise: The variance of the ordinary values before each value.
    """

    values: np.ndarray
    weights: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, week: int) -> Deviations:
        weights = np.where(np.isfinite(values), weights, 0).astype("float32")
        values = np.where(weights > 0, values, 0).astype("float32")
        span = noise_steps(week)
        size = np.nan_to_num(moving_mean(np.abs(values), weights, span, trailing=True))
        size = moving_mean(np.minimum(np.abs(values), 3 * size), weights, span, trailing=True)
        return cls(values, weights, np.square(1.3 * np.nan_to_num(size)) + np.float32(1e-12))

    def pooled(self, targets: int) -> np.ndarray:
        """Find what the series share, as (times, targets); NaN where under two have a value."""
        values, weights, noise = (x.reshape(len(x), -1, targets).astype(float) for x in self)
        usual = np.median(noise[weights > 0]) if weights.any() else 1.0
        weights = weights / (noise + usual)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = weights / weights.sum(1, keepdims=True)
            mean, squares = (shares * values).sum(1), np.square(shares).sum(1)
            doubt = np.square(shares * (values - mean[:, None])).sum(1) / (1 - squares)
        # Discount a spike in one series. Ordinary noise stays in, so that it can be measured.
        doubt = np.maximum(doubt - _NOISE_ALLOWED * (np.square(shares) * noise).sum(1), 0)
        return np.where((weights > 0).sum(1) > 1, beyond(mean, doubt), np.nan)


def split(series: np.ndarray, week: int, *, relative: bool) -> tuple[Deviations, Deviations]:
    """Return the sharp deviations, and the level's growth from step to step.

    With `relative` they are a ratio less 1 and a logarithm, and otherwise differences.
    """
    usual, has_value = _usual(series, week), np.isfinite(series)
    has_usual = np.isfinite(usual)
    rough = moving_mean(np.nan_to_num(usual), has_usual, week)
    level = moving_mean(np.nan_to_num(rough), np.isfinite(rough) & has_usual, _LEVEL_WEEKS * week)
    # In a series' first weeks the level is one-sided, and a new item's rise will not come again.
    is_settled = has_value & (np.cumsum(has_value, axis=0) > _NEIGHBOURS * week)
    with np.errstate(invalid="ignore", divide="ignore"):
        if not relative:
            sharp, weights = series - (usual + level - rough), has_value
            growth = np.diff(level, axis=0, prepend=np.float32("nan"))
        else:
            usual = usual * level / rough
            unit = np.maximum(usual, _LEAST_USUAL * level)
            sharp, weights = (series - usual) / unit, usual / unit
            growth = np.diff(np.log(level), axis=0, prepend=np.float32("nan"))
            growth = np.clip(growth, -_MAX_WEEKLY_GROWTH / week, _MAX_WEEKLY_GROWTH / week)
    return Deviations.of(sharp, weights, week), Deviations.of(growth, is_settled, week)


def noise_steps(week: int) -> int:
    return max(_NOISE_WEEKS * week, _NOISE_STEPS)


def beyond(mean: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Shrink a mean by the share of its square that `doubt`, a variance, explains."""
    return mean * np.maximum(1 - doubt / (np.square(mean) + np.float32(1e-30)), 0)


def moving_mean(
    values: np.ndarray, weights: np.ndarray, span: int, *, trailing: bool = False
) -> np.ndarray:
    """Average over `span` times, centred or `trailing`. Give NaN where the weights are 0."""
    above, below = (
        uniform_filter1d(x, span, 0, "float32", "constant", origin=(span - 1) // 2 * trailing)
        for x in (values * weights, weights.astype("float32"))
    )
    return np.where(below * span > 1e-3, above / np.maximum(below, 1e-30), np.float32("nan"))


def _usual(series: np.ndarray, week: int) -> np.ndarray:
    """Average the same time in the neighbouring weeks, with outliers clipped near the median."""
    reach = _NEIGHBOURS * week
    padded = np.pad(series, ((reach, reach), (0, 0)), constant_values=np.nan)
    shifts = range(0, 2 * reach + 1, week)
    near = np.sort(np.stack([padded[shift : shift + len(series)] for shift in shifts], axis=-1))
    count = np.isfinite(near).sum(-1, keepdims=True, dtype="int8")
    low, median, high = (
        np.take_along_axis(near, (count - 1) * quarter // 4, -1) for quarter in (1, 2, 3)
    )
    # Small counts are often all alike but one, which is then no outlier.
    spread = np.maximum(high - low, 2 * np.sqrt(np.abs(median)) * (median % 1 == 0))
    spread[median == 0] = np.inf
    with np.errstate(invalid="ignore"):
        return np.nansum(np.clip(near, median - spread, median + spread), -1) / count[..., 0]
