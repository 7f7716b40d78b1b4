"""Variables whose shape is known only once they have been learned, such as those of a forest."""

from __future__ import annotations

import keras
import numpy as np


def resizable(variable: keras.Variable) -> keras.Variable:
    variable._fastak_resizable = True
    return variable


def assign(variable: keras.Variable, value: np.ndarray) -> None:
    """A `resizable` variable takes the value's shape. What was compiled with it is then stale."""
    if getattr(variable, "_fastak_resizable", False) and tuple(variable.shape) != value.shape:
        variable._shape, variable._value = value.shape, None
        variable._initialize(keras.ops.convert_to_tensor(value, variable.dtype))
    else:
        variable.assign(value)
