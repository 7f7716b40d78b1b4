"""The statistical family: exponential smoothing, Theta, and a method for intermittent demand."""

from __future__ import annotations

from typing import Any

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak.blocks.core._block import choose
from fastak.blocks.core._context import build_context
from fastak.blocks.series._tensors import Forecast, SeriesTensors
from fastak.layers import Bands, Statistical, WindowScale

# The memory for seasons. Chosen on the training parts of the M3 series that the benchmark leaves
# out.
MEMORY = 0.8


def statistical(hp: HyperParameters, history: SeriesTensors) -> Forecast:
    spec, windows = history.spec, history.windows
    with build_context() as context:
        (target,) = context.targets
    methods = ["both", "smoothing", "theta"]
    methods = ["intermittent", *methods] if target.sparse else methods
    method = choose(hp, "method", None, methods, shallow="theta", deep="smoothing")
    memory = (
        choose(hp, "memory", None, [MEMORY, 0.5, 0.65, 0.9, 1.0]) if history.season > 1 else 1.0
    )
    rates = [0.02, 0.005, 0.01, 0.05, 0.1]  # Untuned: the usual rates, and slower ones.
    rate = choose(hp, "rate", None, rates) if method == "intermittent" else 0.0
    window = WindowScale("window")(windows)
    layer = Statistical(spec.ahead.tolist(), method, spec.seasons_left, memory, rate)
    point = history.dated(layer([windows, window["centre"], window["scale"]]))
    return with_bands(point, history, window["scale"], target.quantiles)


def with_bands(
    point: KerasTensor, history: SeriesTensors, scale: KerasTensor, quantiles: Any, *fitted: Any
) -> Forecast:
    """Add bands to a point forecast. `fitted` are the estimator layers behind `point`, if any."""
    bands, factor = Bands(quantiles, history.season), history.effects.get("factor")
    inputs = {"point": point, "windows": history.windows, "scale": scale}
    inputs |= {} if factor is None else {"factor": factor}
    return Forecast.of(bands(inputs), *fitted, bands)
