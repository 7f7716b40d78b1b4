"""A source's columns on the device, and batches of them inside a compiled function."""

from __future__ import annotations

from typing import Any

import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.data import Source, Strings


def place(source: Source) -> dict[str, Any]:
    """Nothing here is int32, which TensorFlow would keep on the host."""

    def placed(column: Any) -> Any:
        if not isinstance(column, Strings):
            return framework.place(column)
        steps = np.arange(column.width, dtype="uint32")
        return tuple(map(framework.place, (column.codes, column.pool, column.offsets, steps)))

    return {name: placed(column) for name, column in source.columns.items()}


def take(column: Any, rows: Any) -> Any:
    """What indexing the column gives on the host."""
    if not isinstance(column, tuple):
        return framework.gather(column, rows)
    codes, pool, offsets, steps = column
    codes = ops.cast(framework.gather(codes, rows), "int32")[..., None]
    start, end = (ops.cast(framework.gather(offsets, codes + k), "int32") for k in (0, 1))
    places = start + ops.cast(steps, "int32")
    return framework.gather(pool, ops.where(places < end, places, pool.shape[0] - 1))
