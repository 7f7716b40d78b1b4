"""The columns of a head's targets: matched by name, or made from a list of labels for each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.columns._arrays import as_array
from fastak.data.specs._column_names import names_of, order_of

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def as_columns(
    data: Any, name: str, expected: int | None = None, names: Sequence[str] = ()
) -> np.ndarray:
    """Return the targets as (rows, columns). Named columns are put in the order of `names`."""
    array = as_array(data, name)
    if array.ndim > 2:
        raise ValueError(f"{name} must have shape (rows,) or (rows, columns), not {array.shape}.")
    array = array.reshape(len(array), -1)
    if expected not in (None, array.shape[1]):
        raise ValueError(
            f"The targets in training had {expected} column(s), but {name} has {array.shape[1]}. "
            "Give them in the same form."
        )
    return array[:, order_of(names_of(data), names, name)]


def label_lists(data: Any, *, expected: bool = False) -> list[list[Any] | None] | None:
    """Return each row's labels, or None for a row without a target, if `data` holds lists.

    Lists of one length that hold only 0 and 1 are flags, unless lists of labels are `expected`.
    """
    if isinstance(data, pd.DataFrame) and data.shape[1] == 1:
        data = data.iloc[:, 0]
    is_nested = isinstance(data, list | tuple) or (
        getattr(data, "ndim", 0) == 1 and data.dtype.kind == "O"
    )
    if not is_nested or not any(isinstance(row, _COLLECTIONS) for row in data):
        return None
    rows = [
        list(row) if isinstance(row, _COLLECTIONS) else None if pd.isna(row) else [row]
        for row in data
    ]
    is_rectangle = len({None if row is None else len(row) for row in rows}) == 1
    is_ordered = not any(isinstance(row, set | frozenset) for row in data)
    if is_rectangle and is_ordered and not expected:
        cells = (cell for row in rows for cell in row or ())
        if all(not np.ndim(c) and (pd.isna(c) or c in (0, 1)) for c in cells):
            return None
    return rows


def as_flags(rows: Sequence[list[Any] | None], labels: Sequence[Any], name: str) -> np.ndarray:
    """Return a column of 0 and 1 for each of `labels`, with NaN in a row without a target."""
    places, unseen = {label: i for i, label in enumerate(labels)}, []
    flags = np.zeros((len(rows), len(labels)), "float32")
    for own, row in zip(flags, rows, strict=True):
        own[[places[label] for label in row or () if label in places]] = 1
        own += np.nan if row is None else 0
        unseen += [label for label in row or () if label not in places]
    if unseen:
        _checks.warn(
            f"{len(unseen):,} label(s) in {name}, such as {unseen[0]!r}, were not seen in "
            "training, and are left out of the scores."
        )
    return flags
