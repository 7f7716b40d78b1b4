"""Turns the containers of other libraries into pandas objects and lists, which readers know."""

from __future__ import annotations

from collections.abc import KeysView, Sequence, ValuesView
from typing import Any

import narwhals
import numpy as np
import pandas as pd
import pyarrow as pa

_KNOWN = np.ndarray | pd.DataFrame | pd.Series | pd.Index | list | tuple | str | bytes


def plain(data: Any) -> Any:
    """Convert a table or a column of Polars, Arrow or Hugging Face, or any other sequence."""
    if data is None or isinstance(data, _KNOWN):
        return data
    wrapped = narwhals.from_native(data, pass_through=True, allow_series=True)
    wrapped = wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped
    if isinstance(wrapped, narwhals.DataFrame):
        return from_arrow(wrapped.to_arrow())
    if isinstance(wrapped, narwhals.Series):
        return from_arrow(wrapped.to_arrow()).rename(wrapped.name or None)
    if isinstance(data, pa.Array | pa.RecordBatch):
        return from_arrow(data)
    if hasattr(data, "__array__"):
        return data
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    return list(data) if isinstance(data, Sequence | KeysView | ValuesView) else data


def from_arrow(data: Any) -> Any:
    """Convert to pandas. Whole numbers beside a null stay whole, since floats would lose digits."""
    return data.to_pandas(integer_object_nulls=True)
