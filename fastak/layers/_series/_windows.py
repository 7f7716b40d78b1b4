"""Arithmetic on series of shape (series, steps), in which NaN stands for a gap."""

from __future__ import annotations

from typing import Any

import numpy as np
from keras import ops

from fastak.backend import framework

FLAT_STEPS = 28  # untuned; a series counts as idle after this many steps without a change


def as_series(windows: Any) -> Any:
    """Reshape (rows, steps, targets) to (series, steps), a row's targets one after another."""
    return ops.reshape(ops.swapaxes(windows, 1, 2), (-1, windows.shape[1]))


def as_windows(series: Any, targets: int) -> Any:
    return ops.swapaxes(ops.reshape(series, (-1, targets, series.shape[1])), 1, 2)


def constant(array: Any) -> Any:
    return ops.convert_to_tensor(np.asarray(array, "float32"))


def known(series: Any) -> Any:
    """Return 1 where there is a value, and 0 in a gap."""
    return ops.where(ops.isnan(series), 0.0, ops.ones_like(series))


def filled(series: Any, otherwise: Any = 0.0) -> Any:
    return ops.where(ops.isnan(series), otherwise, series)


def with_gaps(values: Any, series: Any) -> Any:
    """Return `values` with NaN where `series` has NaN. LiteRT would simplify `series * 0` away."""
    return ops.where(ops.isnan(series), series, values)


def total(x: Any) -> Any:
    return ops.sum(x, axis=-1, keepdims=True)


def mean(series: Any, weights: Any = 1.0) -> Any:
    """Average each series' known values, as (series, 1). A series with none gives NaN."""
    weights = known(series) * weights
    return ratio(total(filled(series) * weights), total(weights))


def means(series: Any, weights: np.ndarray) -> Any:
    """Compute `mean` under each column of a (steps, count) matrix of weights."""
    matrix = constant(weights)
    return ratio(ops.matmul(filled(series), matrix), ops.matmul(known(series), matrix))


def ratio(above: Any, below: Any) -> Any:
    """Divide `above` by the non-negative `below`, giving NaN where `below` is 0."""
    return ops.where(below > 0, above / ops.maximum(below, 1e-30), np.nan)


def carried(series: Any) -> Any:
    """Fill each gap with the last value before it, where there is one."""
    for reach in (1 << n for n in range((series.shape[1] - 1).bit_length())):
        delayed = ops.pad(series[:, :-reach], ((0, 0), (reach, 0)), constant_values=np.nan)
        series = filled(series, delayed)
    return series


def at(series: Any, places: Any) -> Any:
    """Gather each series' values at that series' `places`, which are given as floats."""
    first = ops.arange(ops.shape(series)[0], dtype="int32")[:, None] * series.shape[1]
    return framework.gather(ops.reshape(series, (-1,)), ops.cast(places, "int32") + first)


def typical_change(series: Any, season: int, otherwise: Any) -> Any:
    """Return the mean absolute change over a step or a season, whichever is less: (series, 1)."""
    found = otherwise
    for lag in (n for n in dict.fromkeys((1, season)) if n < series.shape[1]):
        changes = ops.abs(series[:, lag:] - series[:, :-lag])
        change = filled(mean(changes))
        is_telling = (change > 0) & (total(known(changes)) >= lag)
        found = ops.where(is_telling, change if lag == 1 else ops.minimum(change, found), found)
    return found


def are_flat(windows: np.ndarray) -> np.ndarray:
    """Check whether each series in (rows, steps, targets) ends flat, as (rows, 1, targets).

    Such a series has usually stopped or not begun, and its errors say nothing of other series.
    """
    windows = windows[:, -FLAT_STEPS:]
    lowest, highest = (end.reduce(windows, axis=1, keepdims=True) for end in (np.fmin, np.fmax))
    return (lowest == highest) & ((~np.isnan(windows)).sum(axis=1, keepdims=True) > 1)
