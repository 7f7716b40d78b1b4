"""A forecaster's inputs inside a graph, and what its families hand to the head."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from keras import KerasTensor

from fastak.blocks.basic._input import Input
from fastak.blocks.core._structured import StructuredInput
from fastak.blocks.heads._base import LogitsBuilder
from fastak.blocks.tabular._tensors import TableTensors
from fastak.data.series import HistorySpec
from fastak.layers import LastYear, SinceLaunch, WithDates, WithoutDates


@dataclass
class SeriesTensors(StructuredInput):
    raw: Mapping[str, KerasTensor]
    spec: HistorySpec
    fixed: bool = True  # the user chose the lookback

    @property
    def windows(self) -> KerasTensor:
        """The past targets since any launch, without the effects of their dates."""
        return self._adjusted["windows"]

    @property
    def effects(self) -> dict[str, KerasTensor]:
        """The `factor` and the `shift` of the dates ahead, if dates have effects."""
        return {name: x for name, x in self._adjusted.items() if name != "windows"}

    @property
    def season(self) -> int:
        """The shortest season that `windows` have."""
        return (*self.spec.seasons_left, 1)[0]

    @cached_property
    def _adjusted(self) -> dict[str, KerasTensor]:
        windows = self.raw["past_targets"]
        windows = SinceLaunch()(windows) if self.spec.amounts else windows
        if (dates := self.spec.dates) is None:
            return {"windows": windows}
        layer = WithoutDates(self.spec.ahead.tolist(), dates.relative, dates.margin, dates.far)
        return layer([windows, self.raw["date_effects"]])

    def dated(self, forecast: KerasTensor) -> KerasTensor:
        """Add the effects of dates back to a forecast that was made from `windows`."""
        return WithDates()({"forecast": forecast, **self.effects}) if self.effects else forecast

    def last_year(self, centre: KerasTensor) -> KerasTensor:
        """Forecast the same time last year, at the recent level."""
        assert self.spec.dates is not None
        layer = LastYear(len(self.spec.ahead), self.spec.dates.relative)
        return layer([self.raw["past_targets"], self.raw["last_year"], centre])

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
