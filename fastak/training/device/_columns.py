"""A source's columns on the device, and batches of them inside a compiled function."""

from __future__ import annotations

from typing import Any

import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.data import Source, StringColumn, WindowColumn
from fastak.layers import INT


def place(source: Source) -> dict[str, Any]:
    """Copy the columns to the device. No column is int32, which TensorFlow keeps on the host."""

    def placed(column: Any) -> Any:
        if isinstance(column, WindowColumn):
            parts = {**vars(column), "offsets": column.offsets.astype("float32")}
            return {
                name: placed(part)
                for name, part in parts.items()
                if len(part.shape) < 2 or part.shape[1]
            }
        if not isinstance(column, StringColumn):
            return framework.to_device(column[:])
        steps = np.arange(column.width, dtype="float32")
        return tuple(map(framework.to_device, (column.codes, column.pool, column.offsets, steps)))

    return {name: placed(column) for name, column in source.columns.items()}


def take(column: Any, rows: Any) -> Any:
    """Gather `rows` of a placed column, with the same result as indexing it on the host."""
    rows = ops.cast(rows, INT)
    if isinstance(column, dict):
        return take(column["values"], _window_places(column, rows))
    if not isinstance(column, tuple):
        return framework.gather(column, rows)
    codes, pool, offsets, steps = column
    codes = ops.cast(framework.gather(codes, rows), INT)[..., None]
    start, end = (ops.cast(framework.gather(offsets, codes + k), INT) for k in (0, 1))
    places = start + ops.cast(steps, INT)
    return framework.gather(pool, ops.where(places < end, places, pool.shape[0] - 1))


def _window_places(windows: dict[str, Any], rows: Any) -> Any:
    places = rows[:, None] + ops.cast(windows["offsets"], INT)
    bounds = ops.cast(framework.gather(windows["bounds"], rows), INT)
    values = windows["values"]
    gap = (values[0] if isinstance(values, tuple) else values).shape[0] - 1
    places = ops.where((places >= bounds[:, :1]) & (places < bounds[:, 1:]), places, gap)
    if "extra" not in windows:
        return places
    extra = ops.cast(framework.gather(windows["extra"], rows), INT)
    return ops.concatenate([places, extra], axis=1)
