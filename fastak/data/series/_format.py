"""How the user's `x` and `y` hold series, and how to read them into rows; see `_panel`."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastak.data._pairing import paired, without_left_out
from fastak.data._target_selection import TargetSelector
from fastak.data.columns._arrays import as_array
from fastak.data.series._clock import TimeGrid
from fastak.data.series._order import IndexGrid, in_even_steps
from fastak.data.series._panel import GIVEN, SERIES, TICK
from fastak.data.specs._column_names import order_of
from fastak.data.specs._table import RawTable
from fastak.data.tables import Column, ColumnConverter, match, read_table, select

_MIN_TIMES_TO_JUDGE = 20  # untuned; among fewer times, one long gap may be no mistake
_MAX_LONE_TIMES = 3  # untuned; the most stray times at one end
_WHOLE = re.compile(r"-?(?:0|[1-9]\d{0,17})")


@dataclass(frozen=True)
class SeriesFormat:
    """The roles of the user's columns, and how to read them into a frame of rows.

    Attributes:
        targets: The names of the columns to forecast.
        times: The columns that add up to a row's time. With none, rows are counted.
        series: The column that labels each row's series, or the columns that do so together.
        numbered: Whether the series' labels were whole numbers, or a flag for each column.
        clock: The grid that the times lie on.
        covariates: The known, past and static covariates together.
        layouts: The orders that columns without names may come in.
        index: The steps of the dates in the index, if the index stands in for `times`.
    """

    targets: tuple[str, ...]
    times: tuple[Column, ...]
    series: str | tuple[str, ...] | None
    numbered: bool | tuple[bool, ...]
    clock: TimeGrid
    covariates: tuple[Column, ...]
    layouts: tuple[tuple[str, ...], ...]
    missing_values: tuple[Any, ...]
    read_options: Mapping[str, Any] | None
    index: IndexGrid | None = None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> SeriesFormat:
        columns = {
            name: tuple(Column(**c) for c in fields[name]) for name in ("times", "covariates")
        }
        plain = {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
        nested = {
            "clock": TimeGrid(**fields["clock"]),
            "layouts": tuple(map(tuple, fields["layouts"])),
        }
        merged: dict[str, Any] = plain | columns | nested
        if index := fields.get("index"):
            merged["index"] = IndexGrid(TimeGrid(**index["clock"]), index["start"])
        return cls(**merged)

    @property
    def cells(self) -> ColumnConverter:
        return ColumnConverter(self.missing_values, self.read_options)

    @property
    def series_columns(self) -> tuple[str, ...]:
        return (self.series,) if isinstance(self.series, str) else self.series or ()

    @property
    def days(self) -> float | None:
        """About how long a step is, if the rows have dates, in a column or in their index."""
        clock = self.index.clock if self.index else self.clock
        return None if clock.unit == "duration" else clock.days

    def dates(self, ticks: np.ndarray) -> np.ndarray:
        """Convert ticks to local times, if the rows have dates."""
        clock = self.index.clock if self.index else self.clock
        ticks = self.index.start + ticks * clock.step if self.index else ticks
        return clock.times(ticks).tz_localize(None).to_numpy("datetime64[us]")

    def open(self, x: Any, name: str) -> RawTable | None:
        placing = [*(column.name for column in self.times), *self.series_columns]
        how = {"expected": self.layouts, "identifiers": self.series_columns}
        return None if x is None else open_table(x, name, self.cells, placing, **how)

    def read(self, x: Any, y: Any, where: str = "", after: int | None = None) -> pd.DataFrame:
        """Read rows with their targets, which are in `x` under their names if `y` is None.

        Rows without times follow the row numbered `after`, unless their index says otherwise.
        """
        x, y, first = *paired({"x": x, "y": y}).values(), None
        if not self.times:
            x, y, first = in_even_steps(self.index, x, y)
        table = self.open(x, f"{where}x")
        if table is None and (self.times or self.covariates):
            needed = [column.name for column in (*self.times, *self.covariates)]
            raise ValueError(f"{where}x is needed beside y, with the columns {needed[:10]}.")
        if y is None and table is not None:
            spelled = match(self.targets, list(table.frame.columns))
            y = [own or name for own, name in zip(spelled, self.targets, strict=True)]
        names, targets = take_targets(table, y, self.cells, where)
        if len(names) > 1 and _unnamed(len(names)) not in (names, self.targets):
            targets = targets[:, order_of(names, self.targets, f"{where}y")]
        rows = self.rows(table, targets, where)
        if after is not None and not self.times:
            rows[TICK] += after + 1 if first is None else first
        return rows

    def rows(
        self,
        table: RawTable | None,
        targets: np.ndarray | None,
        where: str = "",
        *,
        name: str = "x",
        columns: Sequence[Column] | None = None,
    ) -> pd.DataFrame:
        """Join a table and targets, NaN past their end. `columns` selects among the covariates."""
        name, width = where + name, len(self.targets)
        targets = np.empty((0, width)) if targets is None else targets
        count = len(targets) if table is None else len(table.frame)
        if targets.shape[1] != width:
            raise ValueError(
                f"There were {width} target(s) in fit, but {where}y has {targets.shape[1]}."
            )
        if count < len(targets):
            raise ValueError(f"{where}y has {len(targets)} rows, but {name} has only {count}.")
        padded = np.pad(targets, ((0, count - len(targets)), (0, 0)), constant_values=np.nan)
        found: dict[Any, Any] = dict(enumerate(padded.T))
        found |= {SERIES: np.full(count, "", object), TICK: np.arange(count), GIVEN: True}
        if table is not None:
            if self.times:
                found[TICK] = self.clock.ticks(times_of(table, self.times, name), name)
                self._refuse_lone_time(found[TICK][: len(targets)], name)
            found[SERIES] = self.keys_of(table, name)
            columns = self.covariates if columns is None else columns
            for column, values in zip(columns, table.values(columns, name), strict=True):
                found[column.name] = _spelled(*values) if column.type == "categorical" else values
        return pd.DataFrame(
            {k: pd.Series(v, range(count), getattr(v, "dtype", None)) for k, v in found.items()}
        )

    def _refuse_lone_time(self, ticks: np.ndarray, name: str) -> None:
        """Raise if the first or last few times are further from the rest than the rest span."""
        ticks = np.unique(ticks)
        if len(ticks) < _MIN_TIMES_TO_JUDGE:
            return
        for count, side in itertools.product(range(_MAX_LONE_TIMES), (ticks, ticks[::-1])):
            lone, near, far = side[[count, count + 1, -1]]
            if abs(lone - near) > abs(near - far):
                time, nearest = self.clock.times(np.array([lone, near]))
                raise ValueError(
                    f"{name} has the time {time}, and hardly any other nearer than {nearest}. "
                    "Check for a wrong time: correct it, or leave its row out."
                )

    def keys_of(self, table: RawTable, name: str) -> np.ndarray:
        """Return each row's series, as one string."""
        parts = [_labels_of(table, column, name) for column in self.series_columns]
        if len(parts) < 2:
            return parts[0] if parts else np.full(len(table.frame), "", object)
        codes, found = pd.MultiIndex.from_arrays(parts).factorize()
        return _spelled(codes, [self.key(labels) for labels in found])

    def key(self, label: Any) -> str:
        """Return the string for a series' label, which is a tuple if several columns make it."""
        if isinstance(self.series, tuple) and isinstance(label, tuple | list):
            return json.dumps([str(part) for part in label], ensure_ascii=False)
        return str(label)

    def labels(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        """Return the series' labels by column, in the types that the user gave."""
        parts, numbered = [keys], [bool(self.numbered)]
        if isinstance(self.numbered, tuple):
            parts = list(np.array([json.loads(key) for key in keys], object).T)
            numbered = list(self.numbered)
        return {
            column: part.astype("int64") if whole and all(map(_WHOLE.fullmatch, part)) else part
            for column, part, whole in zip(self.series_columns, parts, numbered, strict=False)
        }


def open_table(
    x: Any, name: str, cells: ColumnConverter, placing: Sequence[Any], **how: Any
) -> RawTable:
    """Read a table. The time and series columns, `placing`, may be levels of its index."""
    if isinstance(x, pd.DataFrame | pd.Series):
        levels = [n for n in placing if n in x.index.names and n not in getattr(x, "columns", ())]
        x = x.reset_index(levels) if levels else x
    table = RawTable.read(x, name, cells, **how)
    if table.frame.shape[1] == 1 and not placing:  # an empty cell is then a step, not a spacer
        table.frame = table.frame.reindex(range(table.frame.index[-1] + 1))
    return table


def take_targets(
    table: RawTable | None, y: Any, cells: ColumnConverter, where: str = ""
) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the targets' names and values. Columns that `y` names are taken out of `table`."""
    name = f"{where}y"
    if table is not None and TargetSelector({"x": table}).is_names(y):
        found = select(table.frame, [y] if isinstance(y, str) else y, f"{where}x")
        table.frame = table.frame.drop(columns=[series.name for series in found])
        names = tuple(str(series.name) for series in found)
    else:
        y = without_left_out({"x": table, "y": y})[0]["y"]
        if not isinstance(y, pd.DataFrame | pd.Series) and (y := as_array(y, name)).ndim > 2:
            raise ValueError(f"{name} must have shape (rows,) or (rows, targets), not {y.shape}.")
        frame = read_table(y, name, every_row=True)
        found, names = select(frame, list(frame.columns), name), tuple(frame.columns)
        if names == tuple(map(str, range(len(names)))):
            names = _unnamed(len(names))
    values = np.stack([cells.targets(series, name, "numbers") for series in found], axis=1)
    if (endless := np.abs(values) > np.finfo("float32").max).any():
        raise ValueError(
            f"{name} holds infinity (or a number beyond float32), first in row "
            f"{endless.any(1).argmax()}. Replace it, with NaN if it is not known."
        )
    return names, values


def times_of(table: RawTable, columns: Sequence[Column], name: str) -> np.ndarray:
    """Return each row's time, as a whole number or as datetime64[us] in UTC."""
    found = select(table.frame, [column.name for column in columns], name)
    # Without the user's missing_values, since a marker such as -200 is a valid time.
    cells = ColumnConverter((), table.cells.read_options)
    if columns[0].type == "date":
        first, *others = (cells.dates(*pair, name) for pair in zip(found, columns, strict=True))
        times = sum((other - np.datetime64(0, "us") for other in others), first)
        wrong = np.isnat(times)
    else:
        times = cells.numbers(found[0], columns[0], name)
        wrong = ~np.isfinite(times) | (times != np.round(times))
    if wrong.any():
        raise ValueError(
            f"{name} has no usable time in row {wrong.argmax()} of {columns[0].name!r}. Give every "
            "row a date or a whole number."
        )
    return times if columns[0].type == "date" else times.astype("int64")


def _unnamed(count: int) -> tuple[str, ...]:
    return ("y",) if count == 1 else tuple(f"y{number}" for number in range(count))


def _labels_of(table: RawTable, column: str, name: str) -> np.ndarray:
    (series,) = select(table.frame, [column], name)
    labels = ColumnConverter().identifiers(series, name)
    if (blank := pd.isna(labels)).any():
        raise ValueError(f"{name} names no series in row {blank.argmax()} of {column!r}.")
    return labels


def _spelled(codes: np.ndarray, values: Sequence[str]) -> np.ndarray:
    return np.array([*values, None], object)[codes]
