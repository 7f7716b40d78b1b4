"""A forecaster's inputs inside a graph, and what its families hand to the head."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from keras import KerasTensor

from fastak.blocks.basic._input import Input
from fastak.blocks.core._structured import StructuredInput
from fastak.blocks.heads._base import LogitsBuilder
from fastak.blocks.tabular._tensors import TableTensors
from fastak.data.series import HistorySpec


@dataclass
class SeriesTensors(StructuredInput):
    raw: Mapping[str, KerasTensor]
    spec: HistorySpec
    fixed: bool = True  # the user chose the lookback

    def table(self, role: str) -> TableTensors | None:
        spec = getattr(self.spec, role)
        return spec and TableTensors.of(
            {part: self.raw[f"{role}_{part}"] for part in spec.parts}, spec
        )


class HistoryInput(Input):
    """A forecaster's input: the windows that `read_series` makes."""

    def __init__(self, lookback: int | None) -> None:
        super().__init__("series")
        self.lookback = lookback

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> SeriesTensors:
        return SeriesTensors(raw, spec, self.lookback is not None)


@dataclass(frozen=True)
class Forecast(LogitsBuilder):
    """A finished forecast, which `build` returns whatever it is given.

    Attributes:
        estimator_layers: The layers to fit, in their order.
        is_network: It also learns by gradients.
    """

    estimator_layers: Sequence[Any]
    is_network: bool

    @classmethod
    def of(cls, output: KerasTensor, *estimator_layers: Any, is_network: bool = False) -> Forecast:
        return cls(lambda units, task: output, estimator_layers, is_network)
