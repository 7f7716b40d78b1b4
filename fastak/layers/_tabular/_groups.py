"""Features of a number within a category, such as a price beside its district's mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from keras import ops

from fastak.backend import framework
from fastak.layers._base import INT, Layer, Shape, integers, register

_MIN_ROWS = 5  # the mean of fewer rows would nearly give their values away
_FARTHEST = 100.0  # in standard deviations


@register
class GroupMeans(Layer):
    """Each group's mean of some standardised numbers, and then each row's distance from the mean.

    A row holds its numbers, and then one of `Lookup`'s ids for each of `sizes`. The `count` columns
    with the most distinct values are taken. A small or unknown group gets the mean of all rows.
    """

    adapt_rows = 100_000

    def __init__(self, sizes: Sequence[int], count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes = tuple(sizes)
        self.count = count

    def build(self, input_shape: Shape) -> None:
        shape, groups = (self.count,), sum(self.sizes) + len(self.sizes)
        self.columns = self.add_weight(shape, "zeros", INT, trainable=False, name="columns")
        self.centre = self.add_weight(shape, "zeros", trainable=False, name="centre")
        self.scale = self.add_weight(shape, "zeros", trainable=False, name="scale")
        self.means = self.add_weight((groups, *shape), "zeros", trainable=False, name="means")

    def adapt(self, rows: np.ndarray) -> None:
        numbers, ids = np.split(rows, [-len(self.sizes)], axis=1)
        table = pd.DataFrame(np.where(np.abs(numbers) < 1e30, numbers, np.nan), dtype="float64")
        table = table[table.nunique().nlargest(self.count).index]
        centre, scale = table.mean().fillna(0), 1 / table.std(ddof=0).where(lambda std: std > 1e-30)
        standard, means = (table - centre) * scale, np.zeros(self.means.shape, "float32")
        for places in (ids.astype("int64") + self._starts()).T:
            groups = standard.groupby(places)
            found = groups.mean().where(groups.count() >= _MIN_ROWS).fillna(0)
            means[found.index] = found
        weights = self.columns, self.centre, self.scale, self.means
        for weight, values in zip(
            weights, (table.columns, centre, scale.fillna(0), means), strict=True
        ):
            weight.assign(np.asarray(values, weight.dtype))

    def call(self, rows: Any) -> Any:
        x = ops.take(rows, integers(self.columns), axis=1)
        known = ops.clip(ops.where(ops.isnan(x), 0.0, x), -1e30, 1e30)
        known = ops.clip((known - self.centre) * self.scale, -_FARTHEST, _FARTHEST)
        places = ops.cast(rows[:, -len(self.sizes) :], "int32") + integers(self._starts())
        means = framework.gather(ops.convert_to_tensor(self.means), places)
        apart = ops.where(ops.isnan(x), np.nan, known)[:, None] - means
        width = self.compute_output_shape(rows.shape)[1]
        return ops.reshape(ops.concatenate([means, apart], axis=1), (-1, width))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], 2 * len(self.sizes) * self.count

    def _starts(self) -> np.ndarray:
        sizes = np.array(self.sizes) + 1
        return (np.cumsum(sizes) - sizes).astype("int32")
