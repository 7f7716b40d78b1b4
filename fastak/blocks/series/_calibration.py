"""Calibrates the delivered model's bands and sums on its forecasts from the validation origins."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from keras import ops
from scipy import stats

from fastak.blocks.series import _totals
from fastak.data import Dataset
from fastak.data.series import PEAK_SPREAD, ForecastSpec
from fastak.layers import MAX_COUNT_MEAN, CalibratedBands, are_flat, peak_spread

# Untuned.
_ENOUGH = 400  # independent errors for one step; with fewer, neighbouring steps are pooled
_PRIOR = 20  # the uncalibrated bands count as much as this many errors
_MAX_VALUES = 20_000  # the most forecasts used for one step
_YOUNG = (0, 1, 2, 4, 8, 16)  # the fewest known rows in each class of young series
_DISPERSIONS = np.array(
    list(itertools.product((0, 0.003, 0.01, 0.03, 0.1, 0.3, 1), (0.01, 0.1, 0.3, 1, 3, 10)))
)


def calibration(
    spec: ForecastSpec, actual: np.ndarray, outputs: np.ndarray, dataset: Dataset
) -> dict[str, Any]:
    """Return what the head's last layers and its totals need, as JSON.

    `actual` and `outputs` cover the dataset's scored rows.
    """
    history: Any = dataset.specs.inputs[0]
    ratio = _totals.mean_ratio(spec, actual, spec.split(outputs)[0]) if spec.many else 1
    found: dict[str, Any] = {"mean_ratio": ratio} if ratio != 1 else {}
    if not spec.quantiles:
        return found
    some = slice(None, None, len(actual) * spec.columns // _MAX_VALUES + 1)
    (windows,) = dataset.source.take(dataset.scored_rows[some], "x0past_targets").values()
    found |= _corrections(spec, actual[some], outputs[some], windows, dataset.independent_rows)
    if dates := history.dates:
        found["peaks"] = {"relative": dates.relative, "share": PEAK_SPREAD, "far": dates.far}
    if spec.many:
        found["young"] = _young(spec, actual[some], windows)
        # Work in chunks, since each forecast of a count expands to a whole distribution.
        layer, parts = (
            calibrated_bands(spec, found),
            np.array_split(outputs, outputs.size // 10**5 + 1),
        )
        point, quantiles = spec.split(
            np.concatenate([ops.convert_to_numpy(layer(x)) for x in parts])
        )
        errors, spreads = actual - ratio * point, _totals.spreads_of(spec, point, quantiles)
        peaks = np.zeros_like(point)
        if dates:
            column: Any = dataset.source.columns["x0date_effects"]
            effects = replace(column, offsets=history.ahead)[dataset.scored_rows]
            peaks = ops.convert_to_numpy(peak_spread(point, effects, **found["peaks"]))
        found["totals"] = _totals.calibrate(spec, errors, spreads, peaks, dataset.sums)
    return found


def calibrated_bands(spec: ForecastSpec, found: Mapping[str, Any]) -> CalibratedBands:
    dispersions = found["dispersions"] if spec.counts else ()
    return CalibratedBands(spec.quantiles, found["corrections"], spec.counts, dispersions)


def _young(spec: ForecastSpec, actual: np.ndarray, windows: np.ndarray) -> dict[str, Any]:
    """Find `YoungBands`' arguments, from the errors of the mean of each window's last few rows."""
    known = np.ma.masked_invalid(windows)
    least = np.maximum(
        np.ma.median(np.abs(known[:, -1]), axis=0).filled(0) / 10, spec.counts or 1e-6
    )
    most = min(2 * _YOUNG[-1], np.quantile(known.count(axis=1), 0.1))
    is_live, offsets = ~are_flat(windows), []
    for count in (count for count in _YOUNG if count < max(most, 1)):
        level = known[:, -count:].mean(axis=1, keepdims=True).filled(np.nan)
        errors = (actual - level) / (np.abs(level) + least) if count else actual
        errors = np.where(is_live | ~is_live.any(), errors, np.nan)
        offsets.append([[_quantile(x, level) for level in spec.quantiles] for x in errors.T])
    bounds = [*_YOUNG[1 : len(offsets)], max(int(most), 1)]
    return {"bounds": bounds, "offsets": offsets, "least": least.tolist()}


def _corrections(
    spec: ForecastSpec,
    actual: np.ndarray,
    outputs: np.ndarray,
    windows: np.ndarray,
    independent_rows: int,
) -> dict[str, Any]:
    """Find `CalibratedBands`' arguments."""
    point, quantiles = spec.split(outputs)
    width = np.abs(quantiles - point[..., None]).mean(-1, keepdims=True)
    misses = (actual[..., None] - quantiles) / np.where(width > 0, width, np.nan)
    flat = are_flat(windows)
    flat &= ~flat.all()
    misses[np.broadcast_to(flat, actual.shape)] = np.nan
    count = math.ceil(independent_rows * spec.columns * np.mean(~flat))
    reach = min(_ENOUGH // (2 * count), spec.steps)
    # A new origin falls beyond the most extreme one seen with a chance of 1 in count + 1.
    levels = np.clip(0.5 + (np.array(spec.quantiles) - 0.5) * (count + 2) / count, 0, 1)
    # The median of a mostly zero series is 0, from which no distribution can be inferred.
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
    """Return the likeliest of `_DISPERSIONS`, judged on the forecasts of small counts."""
    small = (actual >= 0) & (point <= MAX_COUNT_MEAN)
    counts, means = np.round(actual[small][:4000]), np.maximum(point[small][:4000], 1e-3)
    excess = _DISPERSIONS[:, 1:] + _DISPERSIONS[:, :1] * means
    likelihoods = stats.nbinom.logpmf(counts, means / excess, 1 / (1 + excess)).sum(axis=1)
    return _DISPERSIONS[likelihoods.argmax()].tolist()
