"""Tables that are already in memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fastak.data.columns._arrays import as_array
from fastak.data.columns._containers import plain
from fastak.data.tables._limits import MAX_COLUMNS, check_columns
from fastak.data.tables.cells._names import ExpectedColumns, as_name, match, unique_names

_ROW = list | tuple | np.ndarray | pd.Series


def from_memory(x: Any, name: str, naming: ExpectedColumns) -> pd.DataFrame:
    frame = _as_frame([x] if _is_row(x, naming) else plain(x), name)
    check_columns(frame.shape[1], name)
    if len(frame) == 0:
        raise ValueError(f"{name} has no rows.")
    labels = frame.columns.tolist()
    known = any({*map(str, labels)} >= {*layout} for layout in naming.expected)
    # A model that was trained on such labels knows a DataFrame's columns by them.
    if not (known and isinstance(x, pd.DataFrame)) and _are_positions(labels, naming):
        names = naming.names(len(labels), name)
    else:
        names = unique_names(labels, name)
    frame = frame.copy(deep=False)
    if names != labels:
        frame.columns = pd.Index(names)
    frame.index = pd.RangeIndex(len(frame))
    return frame


def _is_row(x: Any, naming: ExpectedColumns) -> bool:
    """Check whether `x` is a Series indexed by the training columns, as `df.iloc[0]` is."""
    if not isinstance(x, pd.Series) or len(x) not in range(2, MAX_COLUMNS + 1):
        return False
    labels = list(map(as_name, x.index))
    return any(len(own) > 1 and None not in match(own, labels) for own in naming.expected)


def _are_positions(labels: list[Any], naming: ExpectedColumns) -> bool:
    """Check whether the labels are pandas's default ones, perhaps with some dropped."""
    if not labels or not all(type(label) is int for label in labels):
        return False
    in_order = labels == list(range(len(labels)))
    return in_order or (bool(naming.layouts) and min(labels) <= 1 and labels == sorted(labels))


def _as_frame(x: Any, name: str) -> pd.DataFrame:
    if isinstance(x, pd.DataFrame):
        return x
    if isinstance(x, pd.Series):
        return x.to_frame(0 if x.name is None or isinstance(x.name, int) else x.name)
    if sparse.issparse(x):
        check_columns(x.shape[-1], name)
        return _from_array(as_array(x, name), name)
    if isinstance(x, Mapping):
        return _from_columns(x, name)
    if isinstance(x, list | tuple):
        return _from_rows(x, name)
    if isinstance(x, pd.api.extensions.ExtensionArray | pd.Index):
        return pd.DataFrame({0: x})
    if hasattr(x, "__array__"):
        return _from_array(x if np.ma.isMaskedArray(x) else np.asarray(x), name)
    raise TypeError(
        f"{name} must be a DataFrame, an array, a list of rows, a dict of columns or the path of "
        f"a table, but is of type {type(x).__name__}."
    )


def _from_array(array: np.ndarray, name: str) -> pd.DataFrame:
    if array.dtype.names:
        return _from_columns({field: array[field] for field in array.dtype.names}, name)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have shape (rows,) or (rows, columns), not {array.shape}.")
    check_columns(array.shape[1] if array.ndim == 2 else 1, name)
    array = _for_pandas(array)
    return pd.DataFrame(array, dtype=object if array.dtype == object else None, copy=False)


def _for_pandas(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "SUT":
        return array.astype(object)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_columns(columns: Mapping[Any, Any], name: str) -> pd.DataFrame:
    check_columns(len(columns), name)
    if all(map(pd.api.types.is_scalar, columns.values())):
        return pd.DataFrame({label: [cell] for label, cell in columns.items()})
    arrays: dict[Any, Any] = {}
    for label, column in columns.items():
        where = f"Column {label!r} of {name}"
        if pd.api.types.is_scalar(column) or isinstance(column, Mapping):
            raise ValueError(f"{where} must be a list or an array, but is {type(column).__name__}.")
        frame = _as_frame(column, where)
        if frame.shape[1] != 1:
            raise ValueError(f"{where} must hold one value a row, but has shape {frame.shape}.")
        arrays[label] = frame.iloc[:, 0].reset_index(drop=True)
        first = next(iter(arrays))
        if len(frame) != len(arrays[first]):
            raise ValueError(
                f"{where} has {len(frame)} rows, but column {first!r} has {len(arrays[first])}. "
                "Give them the same length."
            )
    return pd.DataFrame(arrays, copy=False)


def _from_rows(rows: list[Any] | tuple[Any, ...], name: str) -> pd.DataFrame:
    def width(row: Any) -> int | str:
        if isinstance(row, dict):
            return "named"
        return len(row) if isinstance(row, _ROW) else "no list of"

    first = width(rows[0]) if rows else "no list of"
    for i, row in enumerate(rows):
        if width(row) != first:
            raise ValueError(
                f"Row {i} of {name} has {width(row)} cells, but row 0 has {first} cells. "
                "Give every row the same form."
            )
    if first == "no list of":
        # NumPy would pad every string to the longest, and turn numbers among them into strings.
        return pd.DataFrame(np.fromiter(rows, object, len(rows)), dtype=object)
    if isinstance(first, int):
        check_columns(first, name)
    # As objects, large integers stay exact beside a missing value.
    return pd.DataFrame(list(rows), dtype=object)
