"""The block for rows in the order of time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak.blocks.core._block import Block
from fastak.blocks.core._context import build_context
from fastak.blocks.core._tensor_info import info_of
from fastak.blocks.pretrained._chronos import MAX_HORIZON
from fastak.blocks.pretrained._families import FROZEN, Pretrained, offers_pretrained
from fastak.blocks.series import _encoders as encoders
from fastak.blocks.series._forecast import forecast
from fastak.blocks.series._pretrained import chronos
from fastak.blocks.series._statistical import statistical
from fastak.blocks.series._tensors import Forecast, SeriesTensors
from fastak.blocks.series._trees import trees

_NETWORKS = ("mlp", "cnn", "rnn")
_MAX_VALUES_FOR_TREES = 100  # Untuned. Steps times targets, each of which walks every tree.


class TimeseriesBlock(Block):
    """Encodes (rows, steps, features) with one of the families "mlp", "cnn" (dilated) and "rnn"."""

    _takes = SeriesTensors
    pretrained: Pretrained = None  # a forecaster sets it
    block_type = None

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> Any:
        if history := SeriesTensors.origin(inputs):
            family = self._family(hp, self._offered(hp, history))
            with hp.name_scope(family):
                return self._forecast(hp, family, history)
        x, family = self._only(inputs, 3), self._family(hp, _NETWORKS)
        with hp.name_scope(family):
            steps = encoders.lookback(hp, x.shape[1], not info_of(x).any_lookback)
            return encoders.encode(hp, family, encoders.last(x, steps))

    def _offered(self, hp: HyperParameters, history: SeriesTensors) -> list[str]:
        """List a forecaster's families, in the order in which to try them."""
        spec, new = history.spec, ("statistical", "linear", "trees", *_NETWORKS)
        with build_context() as context:
            (target,), named = context.targets, context.models or ()
        # Specs saved by the first release have no context, and keep to that release's families.
        is_current = bool(spec.context)
        use = offers_pretrained(self, hp, new, has_cause=is_current and spec.last <= MAX_HORIZON)
        if use == "only":
            return [FROZEN]
        is_narrow = target.steps * target.columns <= _MAX_VALUES_FOR_TREES
        offers = {"statistical": is_current, "trees": is_current and is_narrow, FROZEN: use}
        first = ["statistical", "linear"] if spec.short else ["linear", "statistical"]
        families = (*first, "trees", FROZEN, *_NETWORKS)
        return [f for f in families if offers.get(f, True) or (f in named and f != FROZEN)]

    def _forecast(self, hp: HyperParameters, family: str, history: SeriesTensors) -> Forecast:
        with build_context() as context:
            (target,) = context.targets
        median = target.point == "median" if target.point else target.many
        if family == "statistical":
            return statistical(hp, history)
        if family == "trees":
            return trees(hp, history, absolute=median)
        if family == FROZEN:
            return chronos(hp, history, self.pretrained, mean=not median)
        return forecast(hp, family, history)
