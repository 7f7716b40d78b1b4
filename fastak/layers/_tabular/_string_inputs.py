"""Turns a table's raw cells, strings included, into a model's inputs. TensorFlow only."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops

from fastak.backend import tensorflow_serving
from fastak.layers._base import Layer, register

Rules = Sequence[Sequence[str]]  # patterns, each with its replacement
NOT_ISO_DATE = "Dates must be written as 2024-03-31 or 2024-03-31T17:45:00"
ISO_DATE = r"(\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?)?"


@register
class CellModel(keras.Model):
    """A model whose `predict` takes float64 and strings with two axes, as Keras's does not."""

    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(x, dict | pd.DataFrame) and isinstance(self.input, dict):
            columns = {name: np.asarray(x[name]) for name in self.input}
            x, batch_size = tensorflow_serving().batches(columns, batch_size or 32), None
        elif all(isinstance(array, np.ndarray) for array in keras.tree.flatten(x)):
            arrays = tuple(x) if isinstance(x, list) else x
            x, batch_size = tensorflow_serving().batches((arrays,), batch_size or 32), None
        return super().predict(x, batch_size, *args, **kwargs)


class _Strings(Layer):
    def __init__(self, rules: Rules, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rules = tuple(map(tuple, rules))
        self.supports_jit = False
        tensorflow_serving(type(self).__name__)


@register
class StringBytes(_Strings):
    """`width` bytes of each string, after `rules` have tidied it."""

    def __init__(self, rules: Rules, width: int, **kwargs: Any) -> None:
        super().__init__(rules, **kwargs)
        self.width = width

    def call(self, strings: Any) -> Any:
        tf = tensorflow_serving()
        return tf.to_bytes(tf.rewrite(strings, self.rules), self.width)

    def compute_output_spec(self, strings: Any) -> Any:
        return keras.KerasTensor((*strings.shape, self.width), "uint8")


@register
class IsoDates(_Strings):
    """From ISO 8601 in UTC to days since 1970 and seconds since midnight; NaN if it is empty."""

    def call(self, strings: Any) -> Any:
        tf = tensorflow_serving()
        message = f"{NOT_ISO_DATE}, but there is:"
        text = tf.assert_matches(tf.rewrite(strings, self.rules), ISO_DATE, message)
        return from_iso_bytes(tf.to_bytes(text, 19))

    def compute_output_spec(self, strings: Any) -> Any:
        return keras.KerasTensor((*strings.shape, 2), "float32")


def from_iso_bytes(text: Any) -> Any:
    """Compute `IsoDates` from at least 19 bytes of each date."""
    raw = ops.cast(text, "int32")
    digits = ops.where((raw >= 48) & (raw < 58), raw - 48, 0)
    century, year, month, day, hour, minute, second = (
        digits[..., k] * 10 + digits[..., k + 1] for k in (0, 2, 5, 8, 11, 14, 17)
    )
    # Counted in years that start in March, as in `Calendar`.
    year = century * 100 + year - ops.cast(month < 3, "int32")
    days = year * 365 + year // 4 - year // 100 + year // 400
    days += (153 * ((month + 9) % 12) + 2) // 5 + day - 719_469
    found = ops.cast(ops.stack([days, (hour * 60 + minute) * 60 + second], axis=-1), "float32")
    return ops.where(raw[..., :1] > 0, found, np.nan)


@register
class Narrow(Layer):
    """Casts float64 to float32, with the remainder too if `wide`. `markers` become NaN."""

    def __init__(self, markers: Sequence[float], wide: bool, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.markers = tuple(markers)
        self.wide = wide

    def call(self, numbers: Any) -> Any:
        largest = float(np.finfo("float32").max)
        nearest = ops.cast(ops.clip(numbers, -largest, largest), "float32")
        gap = ops.not_equal(numbers, numbers)
        for marker in self.markers:  # a float32 column holds the marker's nearest float32
            for form in (np.float64(marker), np.float64(np.float32(marker))):
                gap = gap | ops.equal(numbers, ops.convert_to_tensor(form, "float64"))
        if not self.wide:
            return ops.where(gap, np.nan, nearest)
        rest = ops.cast(
            ops.clip(numbers - ops.cast(nearest, "float64"), -largest, largest), "float32"
        )
        return ops.where(gap[..., None], np.nan, ops.stack([nearest, rest], axis=-1))

    def compute_output_spec(self, numbers: Any) -> Any:
        return keras.KerasTensor((*numbers.shape, *[2] * self.wide), "float32")
