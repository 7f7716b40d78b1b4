"""Statistical forecasts, which are fitted to each window as it comes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import Layer, Shape, register
from fastak.layers._series import _smoothing
from fastak.layers._series._seasons import adjust
from fastak.layers._series._windows import as_series, as_windows, filled


@register
class Statistical(Layer):
    """A forecast in the targets' units, from `[windows, centre, scale]` as `WindowScale` has them.

    It has no weights: all the series of a batch are fitted at once, inside the call.

    Args:
        method: "smoothing", "theta", "both" for their mean, or "intermittent".
        memory: The weight of a seasonal cycle, relative to the one after it.
        rate: The smoothing constant of "intermittent".
    """

    avoids_xla = True

    def __init__(
        self,
        ahead: Sequence[int],
        method: str,
        seasons: Sequence[int],
        memory: float,
        rate: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.ahead, self.method, self.seasons = tuple(ahead), method, tuple(seasons)
        self.memory, self.rate = memory, rate
        self.supports_jit = not framework.RUNS_WITHOUT_XLA

    def call(self, inputs: Sequence[Any]) -> Any:
        series, centre, scale = map(as_series, inputs)
        ahead = np.array(self.ahead)
        adjusted, factor, shift = adjust(series / scale, self.seasons, ahead, self.memory)
        if self.method == "intermittent":
            point = _smoothing.intermittent(series / scale, self.rate)
            point = point + ops.zeros(len(ahead), "float32") + shift
        else:
            methods = ("smoothing", "theta") if self.method == "both" else (self.method,)
            points = [getattr(_smoothing, method)(adjusted, ahead) for method in methods]
            point = sum(points) / len(points) * factor + shift
        return as_windows(filled(point * scale, centre), inputs[0].shape[-1])

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[0][0], len(self.ahead), input_shape[0][-1])
