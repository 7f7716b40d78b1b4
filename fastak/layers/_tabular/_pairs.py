"""Features of two columns at a time, for trees, whose splits see only one."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from keras import ops

from fastak.layers._base import INT, Layer, Shape, integers, register

# On the tables used for tuning, pairs down to a correlation of 0.3 added nothing.
_MIN_CORRELATION = 0.5
# Untuned.
_MAX_CORRELATION = 0.9999  # above this, one column is a copy and the difference is only rounding
_MIN_VALUES = 11  # a column with fewer values takes few splits to tell apart anyway
_FARTHEST = 100.0  # in standard deviations


@register
class ColumnPairs(Layer):
    """The differences, and then the sums, of the `count` most correlated pairs of columns.

    Columns are standardised first, and those without negative numbers as logarithms, so that a
    difference stands for a ratio, such as rooms to households. A gap in either column gives a gap.
    Where too few pairs are correlated, the other outputs are 0.
    """

    adapt_rows = 5000  # enough to pin a correlation down to about 0.01

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count

    def build(self, input_shape: Shape) -> None:
        shape = (2 * self.count,)  # each pair's first column, and then each one's second
        self.columns = self.add_weight(shape, "zeros", INT, trainable=False, name="columns")
        # The shift is added before the logarithm, and is 0 for a column that takes no logarithm.
        self.shift = self.add_weight(shape, "zeros", trainable=False, name="shift")
        self.centre = self.add_weight(shape, "zeros", trainable=False, name="centre")
        self.scale = self.add_weight(shape, "zeros", trainable=False, name="scale")

    def adapt(self, numbers: np.ndarray) -> None:
        table = pd.DataFrame(np.where(np.abs(numbers) < 1e30, numbers, np.nan), dtype="float64")
        table = table.loc[:, table.nunique() >= _MIN_VALUES]
        least = table.min()
        shift = (1e-3 * least).where(least > 0, 0.1 * table.mean()).where(least >= 0, 0.0)
        shift = shift.where(shift > 1e-30, 0.0)
        logged = shift.index[shift > 0]
        table[logged] = np.log(table[logged] + shift[logged])
        centre, scale = table.mean(), 1 / table.std(ddof=0).clip(1e-30)
        standard = ((table - centre) * scale).fillna(0).to_numpy()
        pairs = np.array(np.triu_indices(table.shape[1], 1))
        strength = np.abs(standard.T @ standard)[tuple(pairs)] / len(table)
        order = np.argsort(-strength, kind="stable")
        useful = (strength[order] > _MIN_CORRELATION) & (strength[order] < _MAX_CORRELATION)
        chosen = pairs[:, order[useful][: self.count]]
        weights = self.columns, self.shift, self.centre, self.scale
        for weight, values in zip(weights, (table.columns, shift, centre, scale), strict=True):
            padded = np.pad(np.asarray(values)[chosen], [(0, 0), (0, self.count - chosen.shape[1])])
            weight.assign(padded.ravel().astype(weight.dtype))

    def call(self, numbers: Any) -> Any:
        x, shift = ops.take(numbers, integers(self.columns), axis=1), self.shift
        gaps = ops.isnan(x) & (self.scale > 0)
        x = ops.clip(ops.where(ops.isnan(x), 0.0, x), -1e30, 1e30)
        x = ops.where(shift > 0, ops.log(ops.maximum(ops.relu(x) + shift, 1e-30)), x)
        x = ops.clip((x - self.centre) * self.scale, -_FARTHEST, _FARTHEST)
        first, second = ops.split(ops.where(gaps, np.nan, x), 2, axis=1)
        return ops.concatenate([first - second, first + second], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], 2 * self.count
