"""Decides which rows of `x`, `y`, the weights and the groups belong together.

Rows pair by position, unless pandas objects have the same index in different orders.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fastak.data.columns._containers import plain
from fastak.data.photos import Photos
from fastak.data.specs._table import RawTable
from fastak.data.tables import ALL_ROWS


def paired(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Make each argument `plain`, and order its rows like the first argument with an index."""
    first: list[tuple[str, pd.Index]] = []

    def align(data: Any, name: str) -> Any:
        if type(data) is dict:
            return {key: align(column, f"{name}[{key!r}]") for key, column in data.items()}
        if isinstance(data, list | tuple) and len(data) == 1 and hasattr(data[0], "shape"):
            return [align(data[0], name)]
        if not isinstance(data, pd.Series | pd.DataFrame):
            return plain(data)
        first.append((name, data.index))
        (leader, wanted), index = first[0], data.index
        is_alike = len(index) == len(wanted) and index.nlevels == wanted.nlevels
        if not is_alike or index.equals(wanted):
            return data
        if not (index.isin(wanted).all() and wanted.isin(index).all()):
            return data
        if not index.is_unique:
            raise ValueError(
                f"{leader} and {name} have the same index in different orders, and it has repeats, "
                "so their rows cannot be paired. Give both one order, or pass arrays."
            )
        return data.iloc[index.get_indexer(wanted)]

    return {name: align(data, name) for name, data in arguments.items()}


def without_left_out(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], np.ndarray | None]:
    """Drop from all arguments the rows that a table's reader has left out, such as its totals.

    Also return the positions that the remaining rows had, or None if no row was left out.
    """
    for frame in (
        data.frame if isinstance(data, RawTable) else data for data in arguments.values()
    ):
        if isinstance(frame, pd.DataFrame) and frame.attrs.get(ALL_ROWS, 0) > len(frame):
            rows = frame.index.to_numpy()
            whole = range(max(rows[-1], len(rows)) + 1, frame.attrs[ALL_ROWS] + 1)
            return {
                n: take(x, rows) if count(x) in whole else x for n, x in arguments.items()
            }, rows
    return dict(arguments), None


def count(data: Any) -> int:
    """Count the rows of an opened argument. An argument without rows, such as a name, gives 0."""
    if isinstance(data, RawTable | Photos):
        return len(data.frame if isinstance(data, RawTable) else data.paths)
    return len(data) if isinstance(data, list | tuple) else (*getattr(data, "shape", ()), 0)[0]


def take(data: Any, rows: np.ndarray) -> Any:
    """Select rows of an opened argument by their positions."""
    if isinstance(data, RawTable):
        return replace(data, frame=data.frame.iloc[rows])
    if isinstance(data, Photos):
        return Photos(take(data.paths, rows), take(data.labels, rows))
    if isinstance(data, pd.Series | pd.DataFrame):
        return data.iloc[rows]
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    return (data.tocsr() if sparse.issparse(data) else np.asanyarray(data))[rows]
