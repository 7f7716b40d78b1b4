"""Loss scaling, which keeps small gradients from vanishing in float16."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

# The start and the rate of growth are those of Keras's `LossScaleOptimizer`.
_START = 2.0**15
_GROWTH = 2.0 ** (1 / 2000)


class LossScale:
    """A loss factor that is halved when a gradient overflows, and otherwise grows a little.

    Keras's optimiser for this has two conditionals, and XLA reads the predicate of each on the
    host. Here a step that overflows is taken with gradients of zero instead of being skipped.
    """

    def __init__(self) -> None:
        self.variable = keras.Variable(np.float32(_START), trainable=False, name="loss_scale")

    @property
    def factor(self) -> Any:
        return ops.convert_to_tensor(self.variable)

    def unscaled(self, gradients: Sequence[Any]) -> tuple[list[Any], Any]:
        """Return the unscaled gradients and 1, or zeros and 0 if any gradient has overflowed."""
        dense = [ops.convert_to_tensor(g, sparse=False) for g in gradients]
        finite = functools.reduce(ops.logical_and, (ops.all(ops.isfinite(g)) for g in dense))
        found = [ops.where(finite, g / ops.cast(self.variable, g.dtype), 0) for g in dense]
        return found, ops.cast(finite, "float32")

    def update(self, finite: Any) -> None:
        """Halve or grow the factor. `finite` is `unscaled`'s flag, averaged over the replicas."""
        moved = ops.where(finite < 1, 0.5, _GROWTH) * self.variable
        self.variable.assign(ops.maximum(moved, 1.0))
