"""The block for rows in the order of time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak.blocks.core._block import Block
from fastak.blocks.core._tensor_info import info_of
from fastak.blocks.series import _encoders as encoders
from fastak.blocks.series._forecast import SeriesTensors, forecast

_NETWORKS = ("mlp", "cnn", "rnn")


class TimeseriesBlock(Block):
    """Sums up (rows, steps, features) with one of the families "mlp", "cnn" (dilated) and "rnn"."""

    _takes = SeriesTensors

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> Any:
        if history := SeriesTensors.origin(inputs):
            family = self._family(hp, ("linear", *_NETWORKS))
            with hp.name_scope(family):
                return forecast(hp, family, history)
        x, family = self._only(inputs, 3), self._family(hp, _NETWORKS)
        with hp.name_scope(family):
            steps = encoders.lookback(hp, x.shape[1], not info_of(x).any_lookback)
            return encoders.encode(hp, family, encoders.last(x, steps))
