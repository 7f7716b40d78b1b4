"""What the user asks of a forecaster, checked."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fastak import _checks

UNKNOWN = "unknown"  # as fill_gaps


@dataclass(frozen=True)
class Request:
    """The arguments of `TimeseriesForecaster` that say how its data is read.

    Attributes:
        point_of_loss: What the user's loss asks for: "mean", "median", "" for a custom loss, or
            None if the user gave no loss.
        seconds: The time limit.
        is_costly: The user asks for a pretrained model, which can afford only a few origins.
        may_be_costly: The search may choose a pretrained model.
    """

    output_dim: int | None
    column_names: Sequence[str] | None
    column_types: Mapping[str, str] | None
    lookback: int | None
    predict_from: int
    predict_until: int | None
    quantiles: Sequence[float] | None
    missing_values: Any
    past_columns: Any
    static_columns: Any
    time_column: Any
    series_column: Any
    freq: Any
    fill_gaps: float | str | None
    read_options: Mapping[str, Any] | None
    season: Any
    non_negative: bool | None
    point: str | None
    holidays: Any
    point_of_loss: str | None
    seconds: float
    is_costly: bool
    may_be_costly: bool

    def __post_init__(self) -> None:
        for season in listed(self.season):
            _checks.integer("season", 0 if season is None else season)
        if self.non_negative is not None:
            _checks.flag("non_negative", self.non_negative)
        _checks.one_of("point", self.point or "auto", ("auto", "mean", "median"))
        if self.point not in (None, "auto") and self.point_of_loss not in (None, self.point):
            wanted = f"the {self.point_of_loss}" if self.point_of_loss else "a point of its own"
            raise ValueError(f"point={self.point!r}, but loss asks for {wanted}. Leave one unset.")
        for name in ("output_dim", "lookback", "predict_from", "predict_until"):
            _checks.integer(name, getattr(self, name))
        if self.last < self.first:
            raise ValueError(
                f"predict_until={self.last} is before predict_from={self.first}. It must be at "
                f"least {self.first}, or unset for that step alone."
            )
        _checks.levels("quantiles", self.quantiles)
        if self.fill_gaps not in (None, UNKNOWN) and not (
            isinstance(self.fill_gaps, numbers.Real) and math.isfinite(self.fill_gaps)
        ):
            raise TypeError(f"fill_gaps must be a number or 'unknown', but is {self.fill_gaps!r}.")
        for name in ("series_column", "freq", "fill_gaps", "holidays"):
            if self.time_column is None and getattr(self, name) is not None:
                raise ValueError(f"{name} needs time_column, which is not set.")

    @property
    def first(self) -> int:
        return int(self.predict_from or 1)

    @property
    def last(self) -> int:
        return int(self.predict_until or self.first)


def listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]
