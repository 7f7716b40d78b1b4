"""A source's columns on the device, and batches of them inside a compiled function."""

from __future__ import annotations

from typing import Any

import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.data import Source, Strings
from fastak.data._windows import Windows


def place(source: Source) -> dict[str, Any]:
    """Nothing here is int32, which TensorFlow would keep on the host."""

    def placed(column: Any) -> Any:
        if isinstance(column, Windows):
            parts = {**vars(column), "offsets": column.offsets.astype("float32")}
            return {
                name: placed(part)
                for name, part in parts.items()
                if len(part.shape) < 2 or part.shape[1]
            }
        if not isinstance(column, Strings):
            return framework.place(column[:])
        steps = np.arange(column.width, dtype="uint32")
        return tuple(map(framework.place, (column.codes, column.pool, column.offsets, steps)))

    return {name: placed(column) for name, column in source.columns.items()}


def take(column: Any, rows: Any) -> Any:
    """What indexing the column gives on the host."""
    if isinstance(column, dict):
        return take(column["values"], _window_places(column, rows))
    if not isinstance(column, tuple):
        return framework.gather(column, rows)
    codes, pool, offsets, steps = column
    codes = ops.cast(framework.gather(codes, rows), "int32")[..., None]
    start, end = (ops.cast(framework.gather(offsets, codes + k), "int32") for k in (0, 1))
    places = start + ops.cast(steps, "int32")
    return framework.gather(pool, ops.where(places < end, places, pool.shape[0] - 1))


def _window_places(windows: dict[str, Any], rows: Any) -> Any:
    places = rows[:, None] + ops.cast(windows["offsets"], "int32")
    bounds = ops.cast(framework.gather(windows["bounds"], rows), "int32")
    values = windows["values"]
    gap = (values[0] if isinstance(values, tuple) else values).shape[0] - 1
    places = ops.where((places >= bounds[:, :1]) & (places < bounds[:, 1:]), places, gap)
    if "extra" not in windows:
        return places
    extra = ops.cast(framework.gather(windows["extra"], rows), "int32")
    return ops.concatenate([places, extra], axis=1)
