"""Zero-shot forecasts by Chronos-2, with the covariates."""

from __future__ import annotations

import math
from typing import Any

import keras
from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak.blocks.core._block import GraphError, choose
from fastak.blocks.core._context import build_context
from fastak.blocks.core._frozen import FrozenBackbone
from fastak.blocks.pretrained._chronos import CHRONOS, MAX_HORIZON, ChronosCheckpoint
from fastak.blocks.pretrained._named import is_named, named
from fastak.blocks.series._tensors import Forecast, SeriesTensors
from fastak.layers import HashBytes, seeded, single

# Maps each covariate input of the model to its name in the `Chronos` layer.
_COVARIATES = {
    f"{role}_{part}": f"{role}_{kind}"
    for role in ("known", "past")
    for part, kind in (("numbers", "numbers"), ("categories", "hashes"))
}


def chronos(
    hp: HyperParameters, history: SeriesTensors, pretrained: Any, *, mean: bool
) -> Forecast:
    """Build a Chronos-2 forecast of the mean if `mean` is set, and otherwise of the median."""
    spec, raws = history.spec, {"targets": history.raw["past_targets"]}
    if spec.last > MAX_HORIZON:
        raise GraphError(f"Chronos-2 forecasts up to {MAX_HORIZON} steps, and not {spec.last}.")
    with build_context() as context:
        (target,) = context.targets
        checkpoint = (
            context.need(named(pretrained, ChronosCheckpoint))
            if is_named(pretrained)
            else context.require(ChronosCheckpoint, CHRONOS, None)
        )
    covariates = {name: history.raw[p] for p, name in _COVARIATES.items() if p in history.raw}
    if covariates and choose(hp, "covariates", None, [True, False], shallow=False):
        raws |= covariates
    else:
        covariates = {}

    if spec.dates:
        raws["date_effects"] = history.raw["date_effects"]

    def layer() -> Any:
        return checkpoint.layer(spec.ahead.tolist(), target.quantiles, mean=mean)

    @seeded()
    def apply(*tensors: KerasTensor) -> KerasTensor:
        own = {name: keras.Input(x.shape[1:], dtype=x.dtype) for name, x in raws.items()}
        read = {name: HashBytes()(x) if "hashes" in name else x for name, x in own.items()}
        dated = {"past_targets": read["targets"], "date_effects": read.pop("date_effects", None)}
        read["targets"] = (inner := SeriesTensors(dated, spec)).windows
        network = keras.Model(single(list(own.values())), inner.dated(layer()(read)))
        network.trainable = False
        return checkpoint.load_into(network)(single(tensors))

    unbuilt, (first, *others) = layer(), raws.values()
    part = FrozenBackbone(
        name=f"{checkpoint.name} {list(raws)}",
        placeholder=keras.Input((target.steps, target.columns, 1 + len(target.quantiles))),
        raw=first,
        apply=apply,
        flops=unbuilt.flops_of(spec.steps, sum(x.shape[2] for x in (first, *covariates.values()))),
        parameters=sum(map(math.prod, unbuilt.shapes.values())),
        unit="origins",
        others=tuple(others),
        is_zero_shot=True,
    )
    with build_context() as context:
        x = context.frozen.setdefault(part.name, part).placeholder
    return Forecast.of(keras.layers.Reshape(x.shape[1 : None if target.quantiles else -1])(x))
