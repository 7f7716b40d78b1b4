"""Fits `CalibratedBands` to the delivered model's forecasts from the validation origins."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from scipy import stats

from fastak.data import Dataset
from fastak.data.series import ForecastSpec
from fastak.layers import MAX_COUNT_MEAN, are_flat

# These are judgements.
_ENOUGH = 400  # independent errors for one step; with fewer, neighbouring steps are pooled
_PRIOR = 20  # the bands as they are count as much as so many errors
_MAX_VALUES = 20_000  # for one step
_DISPERSIONS = np.array(
    list(itertools.product((0, 0.003, 0.01, 0.03, 0.1, 0.3, 1), (0.01, 0.1, 0.3, 1, 3, 10)))
)


def calibration(
    spec: ForecastSpec, actual: np.ndarray, outputs: np.ndarray, dataset: Dataset
) -> dict[str, Any]:
    """Return the layer's arguments. `actual` and `outputs` are of the dataset's scored rows."""
    some = slice(None, None, len(actual) * spec.columns // _MAX_VALUES + 1)
    actual, (point, quantiles) = actual[some], spec.split(outputs[some])
    width = np.abs(quantiles - point[..., None]).mean(-1, keepdims=True)
    misses = (actual[..., None] - quantiles) / np.where(width > 0, width, np.nan)
    (windows,) = dataset.source.take(dataset.scored_rows[some], "x0past_targets").values()
    flat = are_flat(windows)
    flat &= ~flat.all()
    misses[np.broadcast_to(flat, actual.shape)] = np.nan
    count = math.ceil(dataset.independent_rows * spec.columns * np.mean(~flat))
    reach = min(_ENOUGH // (2 * count), spec.steps)
    # A further origin falls outside the outermost of those seen with a chance of 1 in count + 1.
    levels = np.clip(0.5 + (np.array(spec.quantiles) - 0.5) * (count + 2) / count, 0, 1)
    # The median of a slow mover is 0, from which no distribution can be told.
    has_distribution = spec.counts and not (spec.sparse and spec.point == "median")
    corrections, dispersions = [], []
    for step in range(spec.steps):
        near = slice(max(step - reach, 0), step + reach + 1)
        found = [_quantile(misses[:, near, :, k], level) for k, level in enumerate(levels)]
        corrections.append([value * count / (count + _PRIOR) for value in found])
        dispersions += [_dispersion(actual[:, near], point[:, near])] if has_distribution else []
    return {"corrections": corrections, "dispersions": dispersions}


def _quantile(values: np.ndarray, level: float) -> float:
    values = values[np.isfinite(values)]
    return float(np.quantile(values, level)) if len(values) else 0.0


def _dispersion(actual: np.ndarray, point: np.ndarray) -> list[float]:
    """The likeliest of `_DISPERSIONS`, among the forecasts that are small counts."""
    small = (actual >= 0) & (point <= MAX_COUNT_MEAN)
    counts, means = np.round(actual[small][:4000]), np.maximum(point[small][:4000], 1e-3)
    excess = _DISPERSIONS[:, 1:] + _DISPERSIONS[:, :1] * means
    likelihoods = stats.nbinom.logpmf(counts, means / excess, 1 / (1 + excess)).sum(axis=1)
    return _DISPERSIONS[likelihoods.argmax()].tolist()
