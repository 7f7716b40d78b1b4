"""Layers for a table's numbers and dates, in which NaN stands for a gap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import Layer, Shape, register

CALENDAR = ("time", "month", "day", "weekday", "hour", "day of the year")


@register
class Calendar(Layer):
    """Maps (..., dates, 2), days since 1970 and seconds since midnight, to `CALENDAR` features."""

    @framework.integer_arithmetic
    def call(self, dates: Any) -> Any:
        days, seconds = dates[..., 0], dates[..., 1]
        gap = ops.isnan(days)
        # Counted in years that start in March, so that the leap day is the last of its year.
        count = ops.cast(ops.where(gap, 0.0, days), "int32") + 719_468
        in_era = count % 146_097
        years = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
        in_year = in_era - (365 * years + years // 4 - years // 100)
        months = (5 * in_year + 2) // 153
        day = in_year - (153 * months + 2) // 5 + 1
        parts = [days + seconds / 86_400, (months + 2) % 12 + 1, day, (count + 2) % 7]
        parts += [seconds / 3600, (in_year + 59) % 365]
        found = ops.stack([ops.cast(part, "float32") for part in parts], axis=-1)
        found = ops.where(gap[..., None], np.nan, found)
        return ops.reshape(found, (-1, *self.compute_output_shape(dates.shape)[1:]))

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (*input_shape[:-2], input_shape[-2] * len(CALENDAR))


@register
class Recentre(Layer):
    """Subtracts the median from (..., columns, 2): numbers as a float32 and its remainder."""

    def build(self, input_shape: Shape) -> None:
        self.centre = self.add_weight((input_shape[-2],), "zeros", trainable=False, name="centre")

    def adapt(self, pairs: np.ndarray) -> None:
        self.centre.assign(
            np.array(
                [np.median(_finite(c)) for c in pairs[..., 0].reshape(-1, pairs.shape[-2]).T],
                "float32",
            )
        )

    def call(self, pairs: Any) -> Any:
        return (pairs[..., 0] - self.centre) + pairs[..., 1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[:-1]


@register
class RobustScale(Layer):
    """Fills gaps with the median, scales by the quartiles, and squashes beyond ±4 to within ±8.

    Args:
        scale: False only fills the gaps.
    """

    @property
    def scales_inputs(self) -> bool:
        return self.scale

    def __init__(self, scale: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def build(self, input_shape: Shape) -> None:
        self.median = self.add_weight((input_shape[-1],), "zeros", trainable=False, name="median")
        self.spread = self.add_weight((input_shape[-1],), "ones", trainable=False, name="spread")

    def adapt(self, numbers: np.ndarray) -> None:
        columns = [_finite(column) for column in numbers.reshape(-1, numbers.shape[-1]).T]
        self.median.assign(np.array([np.median(column) for column in columns], "float32"))
        self.spread.assign(np.array([_spread(column) for column in columns], "float32"))

    def call(self, numbers: Any) -> Any:
        x = ops.where(ops.isnan(numbers), ops.convert_to_tensor(self.median), numbers)
        if not self.scale:
            return x
        x = ops.clip((x - self.median) / self.spread, -1e6, 1e6)
        usual = ops.clip(x, -4.0, 4.0)
        return usual + (x - usual) / (1 + ops.abs(x - usual) / 4)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class GapFlags(Layer):
    """1 where one of `columns` has a gap, and 0 elsewhere."""

    scales_inputs = True

    def __init__(self, columns: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns = tuple(columns)

    def call(self, numbers: Any) -> Any:
        chosen = ops.take(numbers, np.array(self.columns, "int32"), axis=-1)
        return ops.cast(ops.isnan(chosen), "float32")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], len(self.columns))


@register
class Bins(Layer):
    """Piecewise-linear encoding: how far, from -0.5 to 0.5, a number is through each quantile."""

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count

    def build(self, input_shape: Shape) -> None:
        shape = (input_shape[-1], self.count)
        self.middle = self.add_weight(shape, "zeros", trainable=False, name="middle")
        self.slope = self.add_weight(shape, "zeros", trainable=False, name="slope")

    def adapt(self, numbers: np.ndarray) -> None:
        middle, slope = np.zeros((2, *self.middle.shape), "float32")
        for index, column in enumerate(numbers.T):
            values, counts = np.unique(column, return_counts=True)
            # A value that fills much of a column, as 0 often does, would take most of the bins.
            reached = np.cumsum(np.minimum(counts, max(1, len(column) // self.count)))
            marks = np.linspace(0, reached[-1], self.count + 1)
            edges = np.unique(values[np.searchsorted(reached, marks)]).astype("float64")
            middle[index, : len(edges) - 1] = (edges[:-1] + edges[1:]) / 2
            slope[index, : len(edges) - 1] = 1 / np.maximum(np.diff(edges), 1e-30)
        self.middle.assign(middle)
        self.slope.assign(slope)

    def call(self, numbers: Any) -> Any:
        return ops.clip((numbers[..., None] - self.middle) * self.slope, -0.5, 0.5)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.count)


def _finite(column: np.ndarray) -> np.ndarray:
    found = column[np.abs(column) < 3e38].astype("float64")
    return found if len(found) else np.zeros(1)


def _spread(column: np.ndarray) -> float:
    """Estimate the standard deviation, from the quartiles if they differ."""
    low, high = np.quantile(column, [0.25, 0.75])
    return next((s for s in ((high - low) / 1.35, column.std()) if s > 1e-30), 1.0)
