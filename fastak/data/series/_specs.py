"""What a forecaster's model takes and gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fastak.data.columns._windows import WindowColumn
from fastak.data.series._format import SeriesFormat
from fastak.data.series._panel import Panel
from fastak.data.specs._base import InputSpec, Spec, TargetSpec, TensorLayout
from fastak.data.specs._sequence import over_steps
from fastak.data.specs._table import TableSpec, days_and_seconds

ROLES = ("known", "past", "static")


@dataclass(frozen=True)
class HistorySpec(InputSpec):
    """All that may be known at a forecast's origin.

    Attributes:
        window: The most rows up to the origin that the linear model and the networks use.
        first, last: The steps after the origin that are forecast.
        season: The period in rows, or 1 if there is none.
        many: There are several series.
        amounts: There are many series, and none has ever been below 0.
        known, past, static: The covariates of each role. Known ones also cover those steps.
        optional: The known covariates that had missing values, and so may have them later too.
        filling: What an absent row holds, by covariate and as "" for the targets; None for NaN.
        cycles: The lengths in days of the calendar's cycles that the series show.
        offsets: What is subtracted from each target, if some need it.
        context: The rows that the other families use. Files of format 1 lack this and the rest.
        seasons: Any further periods, besides `season`.
        short: The series are too short for a model with many weights to be likely to win.
    """

    kind: ClassVar[str] = "history"
    ordered: ClassVar[bool] = True
    format: SeriesFormat
    window: int
    first: int
    last: int
    season: int
    many: bool
    amounts: bool
    known: TableSpec | None
    past: TableSpec | None
    static: TableSpec | None
    optional: tuple[str, ...]
    filling: Mapping[str, Any] | None
    cycles: tuple[float, ...]
    offsets: tuple[float, ...] = ()
    context: int = 0
    seasons: tuple[int, ...] = ()
    short: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.format, dict):
            object.__setattr__(self, "format", SeriesFormat.from_json(self.format))
        for role in ROLES:
            if isinstance(table := getattr(self, role), dict):
                object.__setattr__(self, role, Spec.from_json({"kind": "table", **table}))

    @property
    def steps(self) -> int:
        """How many rows up to the origin the model takes."""
        return max(self.window, self.context)

    @property
    def all_seasons(self) -> tuple[int, ...]:
        return (self.season, *self.seasons) if self.season > 1 else ()

    @property
    def ahead(self) -> np.ndarray:
        return np.arange(self.first, self.last + 1)

    @property
    def parts(self) -> dict[str, TensorLayout]:
        found: dict[str, TensorLayout] = {}
        found["past_targets"] = (self.steps, len(self.format.targets)), "float32"
        for role, table, offsets in self._roles():
            layouts = over_steps(table, len(offsets)).items()
            found |= {f"{role}_{part}": layout for part, layout in layouts}
        if self.cycles:
            found["origin_time"] = (1, 2), "float32"
        return found

    @property
    def tables(self) -> dict[str, TableSpec]:
        return {f"{role}_": table for role, table, _ in self._roles()}

    @property
    def shifts(self) -> dict[str, np.ndarray]:
        return {"past_targets": np.array(self.offsets)} if self.offsets else {}

    def panel(self, rows: pd.DataFrame, name: str) -> Panel:
        return fill(Panel.of(rows, self.format.clock, name), self.filling, len(self.format.targets))

    def encode(
        self, data: Panel, name: str, *, check_known: bool = True
    ) -> dict[str, WindowColumn]:
        """The model's inputs, with each row of the panel as an origin."""
        bounds = bounds_of(data)
        history = np.arange(1 - self.steps, 1)
        targets = (data.targets - (self.offsets or 0)).astype("float32")
        found = {"past_targets": WindowColumn.over(targets, bounds, history)}
        for role, table, offsets in self._roles():
            frame = data.frame[[column.name for column in table.columns]]
            if role == "static":
                frame = frame.groupby(data.series).ffill().groupby(data.series).bfill()
            check = check_known or role != "known"
            for part, values in table.encode(frame, name, check=check).items():
                found[f"{role}_{part}"] = WindowColumn.over(values, bounds, offsets)
        if self.cycles:
            times = days_and_seconds(self.format.clock.wall_times(data.ticks))
            found["origin_time"] = WindowColumn.over(times, bounds, [0])
        return found

    def schema(self) -> pd.DataFrame:
        roles = {c.name: role for role, table, _ in self._roles() for c in table.columns}
        rows = [(name, "numerical", "target") for name in self.format.targets]
        rows += [(c.name, c.type, "time") for c in self.format.times]
        rows += [(name, "categorical", "series") for name in self.format.series_columns]
        rows += [(c.name, c.type, roles[c.name]) for c in self.format.covariates]
        rest = [name for layout in self.format.layouts[:1] for name in layout]
        rows += [(name, "ignore", "") for name in rest if name not in {row[0] for row in rows}]
        return pd.DataFrame(rows, columns=["column", "type", "role"]).set_index("column")

    def summary(self) -> str:
        counts = [f"{len(table.columns)} {role} covariate(s)" for role, table, _ in self._roles()]
        steps = [f"steps of {self.format.clock}"] * bool(self.format.times)
        season = " and ".join(f"a season of {n}" for n in self.all_seasons) or "no season"
        return ", ".join([f"windows of {self.steps} rows", *steps, season, *counts])

    def _roles(self) -> list[tuple[str, TableSpec, np.ndarray]]:
        history = np.arange(1 - self.steps, 1)
        offsets = np.r_[history, self.ahead], history, history[-1:]
        found = zip(ROLES, (self.known, self.past, self.static), offsets, strict=True)
        return [(role, table, steps) for role, table, steps in found if table is not None]


@dataclass(frozen=True)
class ForecastSpec(TargetSpec):
    """A forecaster's targets. A row is (steps + 2, columns): the steps, then the series' scales.

    Attributes:
        many: There are several series, so errors are measured against each one's scale.
        offsets: As in `HistorySpec`.
        non_negative: No forecast is below 0.
        point: "mean" or "median", if the forecast has to be that, and otherwise "".
        counts: The targets are whole numbers, most of them small.
        sparse: Many of them are 0, and none is less.
    """

    kind: ClassVar[str] = "forecast"
    steps: int
    columns: int
    quantiles: tuple[float, ...]
    many: bool
    offsets: tuple[float, ...] = ()
    non_negative: bool = False
    point: str = ""
    counts: bool = False
    sparse: bool = False

    @property
    def width(self) -> int:
        return self.steps * self.columns * (1 + len(self.quantiles))

    @property
    def shift(self) -> np.ndarray | None:
        shape = (-1, 1) if self.quantiles else (-1,)
        return np.reshape(self.offsets, shape) if self.offsets else None

    def windows(self, panel: Panel, scales: np.ndarray, ahead: np.ndarray) -> WindowColumn:
        """The targets of each origin, given `History.scales` of shape (series, 2, columns)."""
        targets = panel.targets - (self.offsets or 0)
        values = np.concatenate([targets, scales.reshape(-1, self.columns)], dtype="float32")
        extra = len(panel.frame) + 2 * panel.series[:, None] + np.arange(2)
        return WindowColumn.over(values, bounds_of(panel), ahead, extra)

    def split(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The model's outputs as (rows, steps, columns), and that with an axis of quantiles."""
        shaped = outputs.reshape(len(outputs), self.steps, self.columns, -1)
        return shaped[..., 0], shaped[..., 1:]


def fill(panel: Panel, filling: Mapping[str, Any] | None, targets: int) -> Panel:
    if filling is None:
        return panel
    covariates = {name: value for name, value in filling.items() if name}
    return panel.filled({**dict.fromkeys(range(targets), filling[""]), **covariates})


def bounds_of(panel: Panel) -> np.ndarray:
    return np.stack([panel.starts[:-1], panel.starts[1:]], axis=1)[panel.series]
