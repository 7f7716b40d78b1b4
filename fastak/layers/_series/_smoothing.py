"""Exponential smoothing of many series at once, without a loop over time or an optimiser.

For given constants, the one-step errors are a linear filter of the series, less a linear function
of the initial state. So a whole grid of constants takes one matrix product, and each one's initial
state has a closed form. Their forecasts are averaged by likelihood (Kolassa, 2011).
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._series._windows import (
    at,
    carried,
    constant,
    filled,
    known,
    mean,
    total,
    with_gaps,
)

# Saved models depend on all of these. The grid covers the usual range of each constant.
# `_TREND_PENALTY` was chosen on the training parts of the M3 series that the benchmark leaves out.
_LEVELS = (0.02, 0.07, 0.14, 0.24, 0.36, 0.5, 0.66, 0.83, 1.0)
_TRENDS = (0.0, 0.06, 0.25)  # as shares of the level's constant
_DAMPINGS = (0.82, 0.92, 0.98)
_STEPS = 128  # only this many final steps are smoothed; earlier ones have next to no weight
_TREND_PENALTY = 1.5  # in log likelihood


class _Grid(NamedTuple):
    """Matrices for each set of constants. A state is a level and a trend."""

    constants: np.ndarray  # (grid, 3): of the level, the trend and the damping
    errors: np.ndarray  # (steps, grid * steps): from a series to its errors, from a state of zero
    starts: np.ndarray  # (2, grid, steps): from the initial state to each step's forecast
    states: np.ndarray  # (2, steps, grid): from a series that ends the window to its last state
    powers: np.ndarray  # (2, 2, steps + 1, grid): from the initial state to that after n steps


class _Fit(NamedTuple):
    """For each series and set of constants: its share in the forecast, and the last state."""

    shares: Any
    level: Any
    trend: Any
    constants: np.ndarray


def smoothing(series: Any, ahead: np.ndarray) -> Any:
    """Forecast by a level alone or with a damped trend, as (series, steps ahead)."""
    fit = _fit(series, trends=True)
    reach = np.cumsum(fit.constants[:, 2:] ** np.arange(1, ahead.max() + 1), axis=1)[:, ahead - 1]
    return total(fit.shares * fit.level) + ops.matmul(fit.shares * fit.trend, constant(reach))


def theta(series: Any, ahead: np.ndarray) -> Any:
    """Forecast by a level, and half the slope of a straight line (Hyndman and Billah, 2003)."""
    series = series[:, -_STEPS:]
    fit, times = _fit(series, trends=False), with_gaps(constant(np.arange(series.shape[1])), series)
    times = times - mean(times)
    slope = filled(mean(times * (series - mean(series))) / ops.maximum(mean(times * times), 1e-6))
    rate = constant(fit.constants[:, 0])
    lag = (1 - ops.power(ops.maximum(1 - rate, 1e-6), total(known(series)))) / rate
    drift = slope / 2 * (constant(ahead - 1) + total(fit.shares * lag))
    return total(fit.shares * fit.level) + drift


def intermittent(series: Any, rate: float) -> Any:
    """Forecast a demand's smoothed chance times its size (Teunter, Syntetos and Babai, 2011)."""
    occurs = ops.where(ops.equal(filled(series), 0), 0.0, known(series))
    later = total(occurs) - ops.cumsum(occurs, axis=1)
    recency = constant((1 - rate) ** np.arange(series.shape[1])[::-1])
    size = filled(mean(series, occurs * ops.exp(later * float(np.log1p(-rate)))))
    return mean(with_gaps(occurs, series), recency) * size


def _fit(series: Any, *, trends: bool) -> _Fit:
    series = series[:, -_STEPS:]
    steps, grid, unbroken = series.shape[1], _grid(series.shape[1], trends), carried(series)
    length, places = total(known(unbroken)), constant(np.arange(steps))
    # Each series is moved to the window's start, so that one filter gives the errors of all.
    moved = ops.minimum(places + steps - length, steps - 1.0)
    counted = ops.where(places < length, at(known(series), moved), 0.0)
    first = at(unbroken, moved[:, :1])
    values = filled(unbroken - first)
    errors = ops.matmul(at(values, moved), constant(grid.errors))
    errors = ops.reshape(errors, (-1, len(grid.constants), steps)) * counted[:, None]

    # Without trends the second basis is all zeros, and LiteRT's converter spoils such products.
    bases = grid.starts[: 1 + trends]
    along = [ops.sum(errors * constant(basis), axis=2) for basis in bases]
    lengths = [ops.matmul(counted, constant(basis.T**2)) * 1.0001 + 1e-6 for basis in bases]
    start = [along[0] / lengths[0]]
    if trends:
        (eu, ev), (uu, vv), uv = along, lengths, ops.matmul(counted, constant(bases.prod(0).T))
        determinant = uu * vv - uv * uv
        start = [(vv * eu - uv * ev) / determinant, (uu * ev - uv * eu) / determinant]
    squares = ops.sum(errors * errors, axis=2)
    explained = sum(x * own for x, own in zip(start, along, strict=True))
    squares = ops.maximum(squares - explained, 1e-4 * squares) + 1e-12

    count, has_trend = total(counted), constant(grid.constants[:, 2] > 0)
    penalty = _TREND_PENALTY * (1 + 6 / ops.maximum(count - 4, 0.1))  # as AICc's, on few values
    evidence = -count / 2 * ops.log(squares)
    shares = ops.softmax(evidence - penalty * has_trend if trends else evidence)
    taken = ops.cast(length[:, 0], "int32")
    level, trend = (
        ops.matmul(values, constant(states))
        + sum(framework.gather(constant(p), taken) * x for p, x in zip(powers, start, strict=False))
        for states, powers in zip(grid.states, grid.powers, strict=True)
    )
    return _Fit(shares, level + first, trend, grid.constants)


@functools.lru_cache(maxsize=4)
def _grid(steps: int, trends: bool) -> _Grid:
    options = [(0.0, 0.0), *(itertools.product(_TRENDS, _DAMPINGS) if trends else ())]
    constants = np.array([(a, a * share, damping) for a in _LEVELS for share, damping in options])
    gain, damping = constants[:, :2], constants[:, 2]
    reading = np.stack([np.ones_like(damping), damping], axis=1)
    transition = np.stack([reading, reading * [0, 1]], axis=1) - gain[..., None] * reading[:, None]
    powers = np.stack([np.linalg.matrix_power(transition, n) for n in range(steps + 1)])
    powers[np.abs(powers) < 1e-12] = 0  # denormal numbers are slow
    starts = np.einsum("gi,ngij->jgn", reading, powers[:-1])
    response = np.c_[np.ones(len(gain)), -np.einsum("jgn,gj->gn", starts, gain)]
    lags = np.arange(steps) - np.arange(steps)[:, None]
    errors = (response[:, lags] * (lags >= 0)).transpose(1, 0, 2).reshape(steps, -1)
    states = np.einsum("ngij,gj->ing", powers[-2::-1], gain)
    return _Grid(constants, errors.astype("float32"), starts, states, powers.transpose(2, 3, 0, 1))
