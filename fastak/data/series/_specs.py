"""What a forecaster's model takes and gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fastak.data.columns._windows import WindowColumn
from fastak.data.series._format import SeriesFormat
from fastak.data.series._panel import Panel
from fastak.data.series.dates import DateEffects, Holidays, Rows
from fastak.data.specs._base import InputSpec, Spec, TargetSpec, TensorLayout
from fastak.data.specs._sequence import over_steps
from fastak.data.specs._table import TableSpec, days_and_seconds

ROLES = ("known", "past", "static")
_RECENT_WEEKS, _RECENT_STEPS = 4, 8  # untuned; their level is compared with last year's


@dataclass(frozen=True)
class HistorySpec(InputSpec):
    """All that may be known at a forecast's origin.

    Attributes:
        window: The most rows up to the origin that the linear model and the networks use.
        first, last: The steps after the origin that are forecast.
        season: The period in rows, or 1 if there is none.
        many: There are several series.
        amounts: There are many series, and none has ever been below 0.
        known, past, static: The covariates of each role. Known ones also cover the steps ahead.
        optional: The known covariates that had missing values, and so may have them later too.
        filling: What an absent row holds, by covariate and as "" for the targets; None for NaN.
        cycles: The lengths in days of the calendar's cycles that the series show.
        offsets: What is subtracted from each target, if some need it.
        context: The rows that the other families use. Format 1 lacks this and later fields.
        seasons: Any further periods, besides `season`.
        short: The series are too short for a model with many weights to be likely to win.
        ends_together: `filling` goes on to the last time of any series. Files of format 2 lack
            this and later fields.
        holidays: The user's holidays, if any were given.
        dates: How the effects of dates are estimated, if the series have a year or holidays.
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
    ends_together: bool = False
    holidays: Holidays | None = None
    dates: DateEffects | None = None

    def __post_init__(self) -> None:
        if isinstance(self.format, dict):
            object.__setattr__(self, "format", SeriesFormat.from_json(self.format))
        if isinstance(self.holidays, dict):
            object.__setattr__(self, "holidays", Holidays.from_json(self.holidays))
        if isinstance(self.dates, dict):
            object.__setattr__(self, "dates", DateEffects(**self.dates))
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
    def kept(self) -> int:
        """How many rows up to the origin the model's inputs depend on."""
        if self.dates and self.dates.has_own:
            return self.steps + self.dates.reach
        return max(self.steps, 1 - self._dated().get("last_year", [0])[0])

    @property
    def has_year(self) -> bool:
        return self.dates is not None and self.dates.has_year

    @property
    def seasons_left(self) -> tuple[int, ...]:
        """The seasons that a window still has once the effects of its dates are taken out."""
        year = self.dates.year if self.dates and self.has_year else None
        return tuple(n for n in self.all_seasons if year is None or abs(n / year - 1) > 0.01)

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
        targets, channels = len(self.format.targets), self.dates.channels if self.dates else 0
        widths = {"date_effects": targets * channels, "last_year": targets, "holidays": 2}
        for part, offsets in self._dated().items():
            found[part] = (len(offsets), widths[part]), "float32"
        return found

    @property
    def tables(self) -> dict[str, TableSpec]:
        return {f"{role}_": table for role, table, _ in self._roles()}

    @property
    def shifts(self) -> dict[str, np.ndarray]:
        parts = ["past_targets", *["last_year"] * self.has_year]
        return dict.fromkeys(parts, np.array(self.offsets)) if self.offsets else {}

    def panel(self, rows: pd.DataFrame, name: str) -> Panel:
        panel = Panel.of(rows, self.format.clock, name)
        return fill(panel, self.filling, self.format, together=self.ends_together)

    def dated_rows(self, panel: Panel, scales: np.ndarray) -> Rows:
        """Number the panel's steps, given `History.scales` for its series."""
        step = self.format.clock.step
        phase = int(np.median(panel.ticks[panel.starts[:-1]] % step))
        return Rows(
            panel,
            panel.ticks // step,
            (panel.targets - (self.offsets or 0)).astype("float32"),
            scales[:, 1].astype("float32"),
            lambda steps: self.format.dates(steps * step + phase),
            self.holidays,
        )

    def encode(
        self, data: Panel, name: str, *, check_known: bool = True, effects: Any = None
    ) -> dict[str, WindowColumn]:
        """Build the model's inputs, with each row of the panel as an origin.

        `effects` are the effects of the rows' dates, if the spec has `dates`.
        """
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
            codes, ticks = pd.factorize(data.ticks)
            times = days_and_seconds(self.format.clock.wall_times(ticks))[codes]
            found["origin_time"] = WindowColumn.over(times, bounds, [0])
        for part, offsets in self._dated().items():
            if part == "last_year":
                found[part] = replace(found["past_targets"], offsets=offsets)
            else:
                values = self._holidays_of(data) if part == "holidays" else effects
                found[part] = WindowColumn.over(values.reshape(len(bounds), -1), bounds, offsets)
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
        dated = ["the time of year"] * self.has_year + ["holidays"] * bool(self.holidays)
        return ", ".join([f"windows of {self.steps} rows", *steps, season, *dated, *counts])

    def _dated(self) -> dict[str, np.ndarray]:
        """Return the inputs that follow from dates, and the steps from the origin of each."""
        parts, history = {}, np.arange(1 - self.steps, 1)
        if self.dates:
            parts["date_effects"] = np.arange(1 - self.steps, self.last + 1)
        if self.dates and self.has_year:
            year, recent = self.dates.year, max(_RECENT_WEEKS * self.dates.week, _RECENT_STEPS)
            parts["last_year"] = np.r_[history[-recent:], (self.ahead - 1) % year + 1] - year
        if self.holidays:
            parts["holidays"] = np.r_[history, self.ahead]
        return parts

    def _holidays_of(self, panel: Panel) -> np.ndarray:
        assert self.holidays is not None
        places, ticks = pd.factorize(panel.ticks)
        return self.holidays.by_step(self.format.dates(ticks), self.format.days or 1)[places]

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
        point: "mean" or "median" if the point forecast has to be one, and otherwise "".
        counts: The targets are whole numbers, most of them small.
        sparse: Many targets are 0, and none is negative.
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
        """Return each origin's targets, given `History.scales` of shape (series, 2, columns)."""
        targets = panel.targets - (self.offsets or 0)
        values = np.concatenate([targets, scales.reshape(-1, self.columns)], dtype="float32")
        extra = len(panel.frame) + np.arange(2 * len(panel.keys), dtype="uint32").reshape(-1, 2)
        return WindowColumn.over(values, bounds_of(panel), ahead, extra[panel.series])

    def split(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split the outputs into points of shape (rows, steps, columns), and their quantiles."""
        shaped = outputs.reshape(len(outputs), self.steps, self.columns, -1)
        return shaped[..., 0], shaped[..., 1:]


def fill(
    panel: Panel, filling: Mapping[str, Any] | None, form: SeriesFormat, *, together: bool
) -> Panel:
    """Fill absent rows up to each series' last target, or with `together` the latest of all."""
    if filling is None:
        return panel
    ends = np.full(len(panel.keys), panel.end) if together else panel.ticks[panel.lasts]
    ends = np.where(panel.lengths > 0, ends, np.iinfo("int64").min)
    values: dict[Any, Any] = {name: value for name, value in filling.items() if name}
    values |= dict.fromkeys(range(len(form.targets)), filling[""])
    return panel.extended(ends, form.clock.step).filled(values, ends)


def bounds_of(panel: Panel) -> np.ndarray:
    return np.stack([panel.starts[:-1], panel.starts[1:]], axis=1).astype("uint32")[panel.series]
