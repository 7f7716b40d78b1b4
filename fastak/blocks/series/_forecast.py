"""Naive and linear forecasts, and networks. Each network learns what the linear model misses."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak.backend import keep_float32
from fastak.blocks.core._block import choose
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import concatenate, flatten
from fastak.blocks.series import _encoders as encoders
from fastak.blocks.series._statistical import with_bands
from fastak.blocks.series._tensors import Forecast, SeriesTensors
from fastak.layers import (
    Adjust,
    Autoregression,
    Cycles,
    Naive,
    Restore,
    RobustScale,
    Root,
    WindowScale,
)

LAST_YEAR = "last_year"  # the only baseline that is informative enough to join a blend
_SHORT = 32  # Untuned. The mean of a window with fewer rows is too noisy to forecast from.


def naive(name: str, history: SeriesTensors, quantiles: Any) -> Forecast:
    """Build the baseline of this name."""
    spec = history.spec
    window = WindowScale("window" if spec.many else "centre")(history.raw["past_targets"])
    if name == LAST_YEAR:
        return with_bands(history.last_year(window["centre"]), history, window["scale"], quantiles)
    season = spec.season if name == "seasonal_naive" and spec.season <= spec.steps else 1
    layer = Naive(spec.ahead.tolist(), quantiles, season)
    scaled = layer({name: x for name, x in window.items() if name != "level"})
    return Forecast.of(_restored(scaled, window), layer)


def forecast(hp: HyperParameters, family: str, history: SeriesTensors) -> Forecast:
    """Build the linear forecast, and for a network's `family` the network that corrects it."""
    spec = history.spec
    with build_context() as context:
        (target,) = context.targets
    # A network reads known covariates step by step, so a long window leaves it few epochs. Specs
    # saved by the first release have no context.
    is_dear = family != "linear" and spec.known is not None and spec.context
    enough = max(2 * history.season, 2 * _SHORT) if is_dear else math.inf
    lags = encoders.lookback(hp, spec.window, history.fixed, enough)
    modes = (
        ["global", "centre", "window"] if spec.window < _SHORT else ["centre", "window", "global"]
    )
    mode = "window" if spec.many else choose(hp, "scaling", None, modes, deep=modes[1])
    # Square roots come first because they did better on the validation rows of M4, a benchmark set.
    # The square of the roots' mean is less than the mean, so forecasts of the mean use no roots.
    has_roots = spec.amounts and target.point != "mean"
    rooted = has_roots and choose(hp, "square_root", None, [True, False], deep=False)
    targets = encoders.last(history.windows, lags)
    window = WindowScale(mode)(Root()(targets) if rooted else targets)
    known, past = (table and table.one_hot() for table in map(history.table, ("known", "past")))
    # Steps of weeks or months contain varying numbers of holidays.
    if spec.holidays and not spec.dates:
        counts = RobustScale()(history.raw["holidays"])
        known = counts if known is None else concatenate([known, counts])
    known = None if known is None else encoders.last(known, lags + target.steps)

    inputs = {name: window[name] for name in ("history", "centre", "scale")} | history.effects
    if known is not None and choose(hp, "linear_covariates", None, [True, False], fine=False):
        inputs |= {"covariates": known, "known": window["known"]}
        if family != "linear":
            inputs["further"] = _step_by_step(hp, known, window["history"].shape[-1])
    robust = target.point == "median" if target.point else spec.many
    if family == "linear" and not target.point:
        robust = choose(hp, "robust", None, [robust, not robust], randomised=not robust)
    linear = Autoregression(spec.ahead.tolist(), target.quantiles, mode != "global", robust, rooted)
    start = linear(inputs)
    if family == "linear":
        return Forecast.of(history.dated(_restored(start, window, rooted)), linear)

    steps = [] if past is None else [encoders.last(past, lags)]
    ahead = None
    if known is not None:
        steps.append(layers.Cropping1D((0, target.steps))(known))
        ahead = encoders.last(known, target.steps)
    change = _network(hp, family, window, steps, ahead, _context(history), start, spec.many)
    output = history.dated(_restored(Adjust()([start, change]), window, rooted))
    return Forecast.of(output, linear, is_network=True)


def _network(
    hp: HyperParameters,
    family: str,
    window: Mapping[str, KerasTensor],
    steps: list[KerasTensor],
    ahead: KerasTensor | None,
    context: list[KerasTensor],
    start: KerasTensor,
    many: bool,
) -> KerasTensor:
    """Build the correction to `start`, from the covariates in `steps`, `ahead` and `context`."""
    _, horizon, targets, outputs = start.shape
    if steps:  # a few numbers a step are enough, and keep a long window affordable
        steps = [layers.Dense(4, activation="tanh")(concatenate(steps))]
    if family == "mlp":
        # One network serves all targets, each from its own past.
        shared = [flatten(encoders.last(x, 2 * horizon + _SHORT)) for x in steps] + context
        own = [layers.Permute((2, 1))(window["history"])]
        own += [layers.Permute((2, 1))(window["known"]), window["level"]] if many else []
        own += [layers.RepeatVector(targets)(concatenate(shared))] if shared else []
        state = encoders.residual_mlp(hp, concatenate(own))
        change = layers.Reshape((targets, horizon, outputs))(_from_zero(horizon * outputs)(state))
        change = layers.Permute((2, 1, 3))(change)
    else:
        x = concatenate([window["history"], *[window["known"]] * many, *steps])
        state = concatenate(
            [encoders.encode(hp, family, x), *[flatten(window["level"])] * many, *context]
        )
        state = layers.Dense(max(state.shape[-1], 64), activation="relu")(state)
        change = layers.Reshape(start.shape[1:])(_from_zero(horizon * targets * outputs)(state))
    if ahead is None:
        return change

    # A step's known covariates act on that step, in a way that the other inputs may alter.
    summary = concatenate([layers.Dense(16)(flatten(state)), flatten(window["level"])])
    so_far = layers.Reshape((horizon, -1))(layers.Add()([start, change]))
    x = concatenate([ahead, so_far, layers.RepeatVector(horizon)(summary)])
    more = layers.Reshape(start.shape[1:])(_step_by_step(hp, x, targets * outputs))
    return layers.Add()([change, more])


def _step_by_step(hp: HyperParameters, x: KerasTensor, outputs: int) -> KerasTensor:
    units = choose(hp, "step_units", None, [32, 16, 64, 128], tiny=16, large=64, huge=128)
    for _ in range(2):
        x = layers.Dense(units, activation="silu")(x)
    return _from_zero(outputs)(x)


def _context(history: SeriesTensors) -> list[KerasTensor]:
    static, cycles = history.table("static"), history.spec.cycles
    found = [flatten(x) for x in (*static.filled(), *static.embedded())] if static else []
    return found + ([Cycles(cycles)(history.raw["origin_time"])] if cycles else [])


def _from_zero(units: int) -> Any:
    return keep_float32(layers.Dense(units, kernel_initializer="zeros"))


def _restored(
    scaled: KerasTensor, window: Mapping[str, KerasTensor], rooted: bool = False
) -> KerasTensor:
    return Restore(rooted)([scaled, window["centre"], window["scale"]])
