"""Turns what a user passes into a numeric array, or says why it cannot."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fastak.data.columns._concatenated import ConcatenatedArray, joined
from fastak.data.columns._containers import plain
from fastak.data.columns._memory import memory_budget

_CHUNK = 1 << 22  # numbers checked at a time, which bounds the memory


def as_array(data: Any, name: str) -> np.ndarray:
    """Convert to a non-empty array, read-only since it may share the caller's memory."""
    if sparse.issparse(data := plain(data)):
        if (size := math.prod(data.shape) * data.dtype.itemsize) > (most := memory_budget()):
            raise ValueError(
                f"{name} is sparse, and would take {size / 1e9:.1f} GB as an array. The limit is a "
                f"quarter of the memory, {most / 1e9:.1f} GB. Pass the texts or categories that it "
                "was made from, or fewer columns."
            )
        data = data.toarray()
    if data is None or isinstance(data, str | bytes | os.PathLike | dict):
        raise TypeError(f"{name} must be an array, but is {_describe(data)}.")
    try:
        array = np.asarray(data)
        if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
            array = np.asarray(data, dtype=object)  # or NaN among strings would become "nan"
    except ValueError:
        raise ValueError(f"The rows of {name} differ in shape. Give them all one shape.") from None
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array with one entry a row, but is {_describe(data)}.")
    if len(array) == 0:
        raise ValueError(f"{name} has no rows.")
    if array.size == 0:
        raise ValueError(f"The rows of {name} are empty: its shape is {array.shape}.")
    if np.ma.is_masked(data):
        array = np.where(np.ma.getmaskarray(data), np.array(None), array)
    array = array.view()
    array.flags.writeable = False
    return array


def as_numeric(data: Any, name: str) -> np.ndarray:
    """Convert to numbers of any dtype, so that a numeric array is neither copied nor read."""
    array = as_array(data, name)
    return array if array.dtype.kind in "biuf" else as_floats(array, name, "float32")


def as_column(
    array: np.ndarray, name: str, *, allow_nan: bool = False
) -> np.ndarray | ConcatenatedArray:
    """Check that the numbers are finite, and cast all but uint8 to float32, lazily if large."""
    if array.dtype in (np.uint8, np.bool_):
        return array.view(np.uint8)
    _check_finite(array, name, allow_nan)
    return joined([array], "float32")


def as_numbers(data: Any, name: str, *, allow_nan: bool = False) -> np.ndarray:
    """Convert anything to a plain array of finite numbers, in uint8 or float32."""
    return as_column(as_numeric(data, name), name, allow_nan=allow_nan)[:]


def _check_finite(array: np.ndarray, name: str, allow_nan: bool) -> None:
    rows = max(1, _CHUNK // array[0].size)
    for start in range(0, len(array) if array.dtype.kind == "f" else 0, rows):
        chunk = as_floats(array[start : start + rows], name, "float32")
        bad = np.isinf(chunk) if allow_nan else ~np.isfinite(chunk)
        if bad.any():
            place = tuple(np.argwhere(bad)[0])
            what = "NaN" if np.isnan(chunk[place]) else "infinity (or a number beyond float32)"
            raise ValueError(
                f"{name} holds {what}, first in row {start + place[0]}. "
                "Replace those values, or leave the rows out."
            )


def as_floats(array: np.ndarray, name: str, dtype: str) -> np.ndarray:
    """Cast to the float `dtype`, with NaN for missing values."""
    if array.dtype.kind in "cMm":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {array.dtype}.")
    if array.dtype == object:
        array = np.where(pd.isna(array), np.nan, array)
    try:
        with np.errstate(over="ignore"):
            return array.astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers, in rows of one shape: {error}.") from None


def _describe(data: Any) -> str:
    return "None" if data is None else f"a {type(data).__name__}"
