"""Matching a DataFrame's columns by name, where they are read as one array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fastak.data.tables import as_name, match


def names_of(data: Any) -> tuple[str, ...]:
    """Return the names of several columns, or () if they have only positions or no names."""
    if not isinstance(data, pd.DataFrame) or data.shape[1] < 2:
        return ()
    names = tuple(map(as_name, data.columns))
    is_unnamed = list(data.columns) == list(range(len(names))) or len(set(names)) < len(names)
    return () if is_unnamed else names


def order_of(found: Sequence[str], wanted: Sequence[str], name: str) -> list[int] | slice:
    """Return the index that puts the columns `found` in the order of `wanted`."""
    if not found or len(found) != len(wanted):
        return slice(None)
    matched = match(wanted, found)
    if None not in matched:
        return [found.index(column) for column in matched]
    raise ValueError(
        f"{name} has no column {wanted[matched.index(None)]!r}, which training had. Its columns "
        f"are {list(found[:10])}. Rename them, or to match them by position, pass an array."
    )
