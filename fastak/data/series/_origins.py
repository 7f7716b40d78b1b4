"""Which rows forecasts start from, for `predict` and for scoring."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.columns._windows import Picked, WindowColumn
from fastak.data.series._history import History
from fastak.data.series._order import in_even_steps
from fastak.data.series._panel import GIVEN, SERIES, TICK, Panel, spans
from fastak.data.series._request import listed
from fastak.data.series._specs import ForecastSpec, HistorySpec, bounds_of
from fastak.data.tables import Column, category, folded, match

_NEVER = np.iinfo("int64").min


@dataclass(frozen=True)
class Origins:
    """The `rows` of a panel that forecasts start from.

    Attributes:
        reach: For each origin, how many of the steps ahead are forecast; None for all.
        is_checked: The covariates that are known in advance have had their warnings already.
        is_open: Each origin is its series' last row with a known target.
    """

    spec: HistorySpec
    panel: Panel
    rows: np.ndarray
    reach: np.ndarray | None = None
    is_checked: bool = False
    is_open: bool = False

    def inputs(self, history: History) -> list[Any]:
        effects = history.effects(self.panel, self.spec, is_open=self.is_open)
        columns = self.spec.encode(
            self.panel, "x", check_known=not self.is_checked, effects=effects
        )
        return [Picked(x, self.rows) for x in columns.values()]

    @property
    def covered(self) -> np.ndarray:
        """For each origin and step, whether it is forecast."""
        steps = len(self.spec.ahead)
        reach = np.full(len(self.rows), steps) if self.reach is None else self.reach
        return np.arange(steps) < reach[:, None]

    def were_seen(self, history: History) -> np.ndarray:
        """Check, for each origin, whether `fit` was given a target that the origin forecasts."""
        series, ticks = self.panel.series[self.rows], self.panel.ticks[self.rows]
        ends = history.fitted_ends(self.spec).reindex(self.panel.keys, fill_value=_NEVER)
        seen = ticks + self.spec.first * self.spec.format.clock.step <= ends.to_numpy()[series]
        if self.spec.format.times:
            return seen
        # Rows without times count as seen only if their values match `fit`'s, row for row.
        columns = list(range(len(self.spec.format.targets)))
        stored = history.rows.set_index(TICK)[columns].loc[: len(self.panel.frame) - 1].dropna()
        return seen & (len(stored) > 0 and _same(self.panel.frame.loc[stored.index], stored))

    def targets(self, spec: ForecastSpec, history: History) -> np.ndarray:
        scales = history.scales_for(self.panel, self.spec)
        return spec.windows(self.panel, scales, self.spec.ahead)[self.rows]

    def actual(self) -> np.ndarray:
        """Return the targets as they were given, of shape (origins, steps, targets)."""
        return WindowColumn.over(self.panel.targets, bounds_of(self.panel), self.spec.ahead)[
            self.rows
        ]

    def of_series(self, labels: Any) -> Origins:
        """Select the origins of one series or of a list of series; all, if `labels` is None."""
        if labels is None:
            return self
        form = self.spec.format
        is_one = isinstance(labels, tuple) and len(form.series_columns) > 1
        wanted = [form.key(label) for label in ([labels] if is_one else listed(labels))]
        for key in set(wanted) - set(self.panel.keys):
            raise ValueError(
                f"There is no series {key!r}. {_checks.suggestion(key, self.panel.keys[:20])}"
            )
        return self.only(np.isin(self.panel.keys[self.panel.series[self.rows]], wanted))

    def only(self, kept: np.ndarray) -> Origins:
        reach = None if self.reach is None else self.reach[kept]
        return replace(self, rows=self.rows[kept], reach=reach)

    def labels(self) -> tuple[dict[str, np.ndarray], Any, Any]:
        """Return the series' labels, origin time and target time of each origin and step."""
        form, ahead = self.spec.format, self.spec.ahead
        rows = np.repeat(self.rows, len(ahead))
        ticks = self.panel.ticks[rows]
        later = ticks + np.tile(ahead, len(self.rows)) * form.clock.step
        labels = form.labels(self.panel.keys).items()
        series = {column: found[self.panel.series[rows]] for column, found in labels}
        return series, form.clock.times(ticks), form.clock.times(later)

    def thinned(self, wanted: Any, step: int) -> Origins:
        """Select by `backtest`'s `origins` and `step`, counting back from each series' end."""
        rows = self.rows
        if wanted is not None and not isinstance(wanted, int | np.integer):
            times = pd.Index(self.spec.format.clock.times(self.panel.ticks[rows]))
            asked = pd.Index(wanted if pd.api.types.is_list_like(wanted) else [wanted])
            if isinstance(times, pd.DatetimeIndex):
                asked = pd.DatetimeIndex(asked)
                asked = asked.tz_localize(times.tz) if asked.tz is None else asked
            if len(lacking := asked.difference(times)):
                raise ValueError(
                    f"origins has {lacking[0]}, from which nothing can be forecast and checked. "
                    f"These rows have origins from {times.min()} to {times.max()}."
                )
            rows, wanted = rows[times.isin(asked)], None
        series = self.panel.series[rows]
        back = np.searchsorted(series, series, "right") - 1 - np.arange(len(rows))
        return replace(self, rows=rows[(back % step == 0) & (back // step < (wanted or np.inf))])


def for_forecasting(spec: HistorySpec, history: History, x: Any, y: Any, future: Any) -> Origins:
    """Return each series' last row with a known target as its origin, as `predict` describes."""
    rows = _past(spec, history, x, y)
    if future is not None:
        rows = _with_future(spec, rows, future)
    origins = _lasts(spec, rows, ahead=bool(spec.dates or spec.holidays))
    if future is not None:
        origins = replace(_within_future(origins), is_checked=True)
    _check_future(origins)
    return origins


def updated(spec: HistorySpec, history: History, x: Any, y: Any) -> History:
    """Return the history with new rows added. A new row replaces a stored row of the same time."""
    stored = _lasts(spec, history.rows)
    end = int(stored.panel.ticks[stored.rows].max())
    rows = _matched(spec.format.read(x, y, after=end), history.keys, "x")
    _refuse_far_rows(spec, rows, end)
    spec.panel(rows, "x")  # raises if one time has two rows
    both = pd.concat([history.rows, rows]).drop_duplicates([SERIES, TICK], keep="last")
    later = _lasts(spec, both)
    later.inputs(history)  # so that what cannot be encoded is refused now
    return history.moved_to(later.panel, spec)


def _matched(rows: pd.DataFrame, keys: np.ndarray, name: str) -> pd.DataFrame:
    """Give rows the labels of known series. Refuse a new label that is nearly a known one."""

    def loose(label: str) -> str:
        return folded(category(label) or label).lstrip("0")

    given = set(rows[SERIES].unique())
    absent, renamed = set(keys) - given, {}
    near = {loose(key): key for key in absent} if given - set(keys) else {}
    for label in sorted(given - set(keys)):
        if category(label) in absent:  # a number, which a DataFrame or an older release respelled
            renamed[label] = category(label)
        elif loose(label) in near:
            raise ValueError(
                f"{name} has the series {label!r}, and the history has {near[loose(label)]!r}. "
                "Spell it in that way; or if it is another series, pass rows of both."
            )
    by_column: Any = {SERIES: renamed}
    return rows.replace(by_column) if renamed else rows


def _refuse_far_rows(spec: HistorySpec, rows: pd.DataFrame, end: int) -> None:
    """Raise if a few rows lie so far ahead that they would push all others out of the history."""
    ticks = np.unique(np.r_[end, rows[TICK][rows[TICK] > end]])
    gaps = np.diff(ticks) // spec.format.clock.step
    for at in np.flatnonzero(gaps > max(spec.steps, 2 * spec.last))[-1:]:
        if len(gaps) - at < spec.window:
            row = int(np.argmax(rows[TICK] == ticks[at + 1]))
            time = f", at {spec.format.clock.times(ticks[at + 1 :])[0]}," * bool(spec.format.times)
            raise ValueError(
                f"Row {row} of the new data{time} is {gaps[at]:,} steps after any earlier one. "
                f"Correct its time; or after a real pause, pass at least {spec.window} steps."
            )


def _within_future(origins: Origins) -> Origins:
    """Keep the series that have future rows, and forecast each as far as its rows go."""
    given = _ahead(origins)[1]
    reach = np.where(given.any(1), given.shape[1] - given[:, ::-1].argmax(1), 0)
    return replace(origins, reach=reach).only(reach > 0) if reach.any() else origins


def future_rows(spec: HistorySpec, history: History, x: Any, y: Any) -> pd.DataFrame:
    """Return the rows that `predict` needs covariates for, with any values already known."""
    origins, form = _lasts(spec, _past(spec, history, x, y)), spec.format
    if not form.times:
        origins = replace(origins, spec=replace(spec, first=1))
    series, _, times = origins.labels()
    places, inside = _ahead(origins)
    frame = origins.panel.frame[[column.name for column in _known(spec)]]
    frame = frame.reindex(np.where(inside, places, -1).reshape(-1)).reset_index(drop=True)
    if form.times:
        frame.insert(0, form.times[0].name, times)
    for column in form.times[1:]:  # the first column holds the whole time
        frame.insert(1, column.name, "00:00:00")
    for place, (name, labels) in enumerate(series.items()):
        frame.insert(place, name, labels)
    return frame


def for_scoring(
    spec: HistorySpec, history: History, rows: pd.DataFrame, name: str, *, follows: bool = False
) -> Origins:
    """Find every origin whose steps lie in `rows`. With `follows`, untimed rows come next."""
    form, stored = spec.format, _lasts(spec, history.rows)
    ends = pd.Series(stored.panel.ticks[stored.rows], stored.panel.keys)
    rows = _matched(rows, history.keys, name)
    if follows:
        rows = rows.copy()
        rows[TICK] += ends.iloc[0] + 1
    earlier = _leading_up_to(rows, stored) if form.times or follows else rows[:0]
    continuing = earlier[SERIES].unique()
    panel = spec.panel(pd.concat([earlier, rows]) if len(earlier) else rows, name)

    starts, continued = panel.starts[:-1], np.isin(panel.keys, continuing)
    seams = (
        ends.reindex(panel.keys).fillna(0).to_numpy("int64") - panel.ticks[starts]
    ) // form.clock.step
    lasts = panel.lasts - spec.last
    # A series that continues no history starts with a whole window, if it has enough rows.
    firsts = np.where(continued, starts + seams, np.clip(lasts, starts, starts + spec.window - 1))
    chosen = with_targets(
        spec, panel, spans(firsts, np.where(continued, np.maximum(lasts, firsts), lasts))
    )
    if not len(chosen):
        raise ValueError(
            f"Scoring a forecast of {spec.last} step(s) needs at least {spec.last + 1} rows of one "
            f"series with known targets, and {spec.window + spec.last} for a whole window, but "
            f"{name} has {panel.lengths.max()}. Start it earlier."
        )
    return Origins(spec, panel, chosen)


def with_targets(spec: HistorySpec, panel: Panel, rows: np.ndarray) -> np.ndarray:
    """Select the `rows` from which some step has a known target."""
    counts = np.r_[0, np.cumsum(~np.isnan(panel.targets).all(1))]
    ends = panel.starts[1:][panel.series[rows]]
    return rows[
        counts[np.minimum(rows + spec.last + 1, ends)] > counts[np.minimum(rows + spec.first, ends)]
    ]


def _leading_up_to(rows: pd.DataFrame, stored: Origins) -> pd.DataFrame:
    """Return the stored history of the series that `rows` continue."""
    step, frame = stored.spec.format.clock.step, stored.panel.frame
    ends = pd.Series(stored.panel.ticks[stored.rows], stored.panel.keys)
    begins = rows.groupby(SERIES)[TICK].min()
    distances = (begins - ends).dropna()
    # A series may lack a few rows at the seam, so long as the table as a whole goes straight on.
    seamless = begins.min() <= ends.max() + step
    reach = np.inf if stored.spec.ends_together else stored.spec.window
    near = distances <= step * (reach if seamless else 1)
    continuing = distances.index[(distances > 0) & near & (distances % step == 0)]
    return frame[frame[SERIES].isin(continuing) & (frame[TICK] <= frame[SERIES].map(ends))]


def _extended(spec: HistorySpec, history: History, rows: pd.DataFrame) -> pd.DataFrame:
    """Put `rows` after the stored history if they continue it, and otherwise in its place."""
    stored, rows = _lasts(spec, history.rows), _matched(rows, history.keys, "x")
    if spec.format.times and len(earlier := _leading_up_to(rows, stored)):
        rows = pd.concat([earlier, rows])
    given = _lasts(spec, rows).panel
    before = pd.Series(stored.panel.lengths, stored.panel.keys).reindex(given.keys).to_numpy()
    starts = pd.Series(stored.panel.ticks[stored.panel.starts[:-1]], stored.panel.keys)
    begins_later = given.ticks[given.starts[:-1]] > starts.reindex(given.keys).to_numpy()
    is_cut = (given.lengths < spec.window) | (begins_later & bool(spec.format.times))
    if (short := (given.lengths < before) & is_cut).any():
        at = short.argmax()
        _checks.warn(
            f"The forecast{f' of {given.keys[at]!r}' * bool(given.keys[at])} sees only the "
            f"{given.lengths[at]} row(s) that were passed, in place of the {before[at]:.0f} of the "
            "stored history. Pass earlier rows too"
            + (", start at the step after its end, or call update." if spec.format.times else ".")
        )
    return rows


def _past(spec: HistorySpec, history: History, x: Any, y: Any) -> pd.DataFrame:
    form = spec.format
    if x is None and y is None:
        return history.rows
    if y is not None:
        return _extended(spec, history, form.read(x, y))
    table = form.open(x if form.times else in_even_steps(form.index, x, None)[0], "x")
    assert table is not None
    if form.times:
        found = zip(form.targets, match(form.targets, list(table.frame.columns)), strict=True)
        if absent := [name for name, column in found if column is None]:
            raise ValueError(
                f"x takes the place of the stored history, but lacks the target {absent[0]!r}. "
                "Pass rows that lie ahead as future=."
            )
        return _extended(spec, history, form.read(table, None))
    rows, stored = form.rows(table, None), _lasts(spec, history.rows)
    kept = stored.panel.frame[: stored.rows[0] + 1]
    needed = kept[TICK].iloc[-1] + 1
    names = [column.name for column in form.covariates]
    if len(rows) < needed or not _same(rows.loc[kept[TICK], names], kept[names]):
        raise ValueError(
            f"x must start with the {needed:,} rows of the stored history, but its {len(rows):,} "
            "rows do not. Pass rows that lie ahead as future=, or other rows together with their y."
        )
    return pd.concat([kept, rows[needed : needed + spec.last]])


def _same(given: pd.DataFrame, stored: pd.DataFrame) -> bool:
    def alike(first: np.ndarray, second: np.ndarray) -> bool:
        equal = np.isclose(first, second, 1e-5, 0) if first.dtype.kind == "f" else first == second
        return bool((equal | (pd.isna(first) & pd.isna(second))).all())

    return all(alike(given[name].to_numpy(), stored[name].to_numpy()) for name in stored)


def _with_future(spec: HistorySpec, rows: pd.DataFrame, future: Any) -> pd.DataFrame:
    form, past = spec.format, _lasts(spec, rows)
    table = form.open(future, "future")
    assert table is not None
    # A series that is new has no other place for its static covariates.
    static = [c for c in _of(spec, "static") if c.name in table.frame.columns]
    added = form.rows(table, None, name="future", columns=[*_known(spec), *static])
    added = _matched(added, past.panel.keys, "future")
    ends = pd.Series(past.panel.ticks[past.rows], past.panel.keys)
    if not form.times:
        added[TICK] += ends.iloc[0] + 1
    rows = past.panel.frame
    steps = (added[TICK] - added[SERIES].map(ends)) / form.clock.step
    if not (steps.isna() | steps.between(1, spec.last)).any():
        first, last = form.clock.times(ends.max() + form.clock.step * np.array([1, spec.last]))
        raise ValueError(
            f"The forecast is for {first} to {last}, but future has no row in that time. To "
            "forecast from a later origin, pass the history up to it as x."
        )
    parts = {"x": rows[rows[TICK] <= rows[SERIES].map(ends)], "future": added[~(steps <= 0)]}
    if spec.known is not None:  # checked apart, or the history would hide a few odd future rows
        for name, part in parts.items():
            spec.known.check(part[[column.name for column in spec.known.columns]], name)
    return pd.concat(parts.values())


def _lasts(spec: HistorySpec, rows: pd.DataFrame, *, ahead: bool = False) -> Origins:
    """Start from each series' last known target. With `ahead`, each step after it has a row."""
    panel = spec.panel(rows, "x")
    if (blank := panel.lengths == 0).any():  # such a series starts from a row before its first
        before = panel.frame.take(panel.starts[:-1][blank])[[SERIES, TICK]]
        before[TICK] -= spec.format.clock.step
        panel = Panel.of(pd.concat([panel.frame, before]), spec.format.clock, "x")
    if ahead:
        step, ticks = (
            spec.format.clock.step,
            panel.ticks[np.maximum(panel.lasts, panel.starts[:-1])],
        )
        panel = panel.extended(ticks + spec.last * step, step)
    return Origins(spec, panel, np.maximum(panel.lasts, panel.starts[:-1]), is_open=True)


def _ahead(origins: Origins) -> tuple[np.ndarray, np.ndarray]:
    """Return each origin's steps as places in the panel, and whether a row was given there."""
    panel, places = origins.panel, origins.rows[:, None] + origins.spec.ahead
    inside = places < panel.starts[1:][panel.series[origins.rows], None]
    places = np.where(inside, places, 0)
    return places, inside & panel.frame[GIVEN].to_numpy()[places]


def _check_future(origins: Origins) -> None:
    spec, panel = origins.spec, origins.panel
    if not (names := [column.name for column in _known(spec)]):
        return
    places, given = _ahead(origins)
    lacks = {"rows": ~given}
    for name in (name for name in names if name not in spec.optional):
        lacks[f"values of {name!r}"] = panel.frame[name].isna().to_numpy()[places]
    for what, absent in lacks.items():
        if (lacking := absent & origins.covered).any():
            key = panel.keys[panel.series[origins.rows[lacking.any(1).argmax()]]]
            needed, whose = origins.covered.sum(), f"; the series {key!r} lacks some" * bool(key)
            raise ValueError(
                f"Steps {spec.first} to {spec.last} need {needed:,} future {what}, but "
                f"{needed - lacking.sum():,} were found{whose}. "
                f"The covariates {names[:5]} count as known in advance: fill in future_frame() and "
                "pass it as future=, or list them in past_columns."
            )


def _known(spec: HistorySpec) -> list[Column]:
    return _of(spec, "known")


def _of(spec: HistorySpec, role: str) -> list[Column]:
    names = {column.name for column in getattr(getattr(spec, role), "columns", ())}
    return [column for column in spec.format.covariates if column.name in names]
