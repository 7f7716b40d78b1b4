"""Finds the roles of the columns that a forecaster is fitted on, and reads its rows."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

import numpy as np
import pandas as pd

from fastak.data._pairing import paired
from fastak.data.series import _order
from fastak.data.series._clock import TimeGrid
from fastak.data.series._format import SeriesFormat, open_table, take_targets, times_of
from fastak.data.series._recent import is_too_long, recent_rows
from fastak.data.series._request import Request, listed
from fastak.data.series._zones import zone_of
from fastak.data.specs._table import RawTable, cells_of
from fastak.data.tables import Column, ColumnConverter, select


def infer_format(x: Any, y: Any, request: Request) -> tuple[SeriesFormat, pd.DataFrame]:
    cells = cells_of(request.missing_values, request.read_options)
    x, y = paired({"x": x, "y": y}).values()
    if x is None and (request.time_column or request.past_columns or request.static_columns):
        raise ValueError(
            "time_column, past_columns and static_columns name columns of x, which is None. If "
            "they are in the index of y, pass y.reset_index() as x, and the target's name as y."
        )
    index = _order.IndexGrid.infer(x, y) if request.time_column is None else None
    if request.time_column is None:
        x, y, _ = _order.in_even_steps(index, x, y)
    series_columns = listed(request.series_column)
    placing = [*listed(request.time_column), *series_columns]
    how = {"column_names": request.column_names, "identifiers": list(map(str, series_columns))}
    table = None if x is None else open_table(x, "x", cells, placing, **how)
    names, targets = take_targets(table, y, cells)
    if request.output_dim not in (None, len(names)):
        raise ValueError(
            f"output_dim={request.output_dim}, but y has {len(names)} column(s). Leave it unset."
        )
    if (empty := np.isnan(targets).all(0)).any():
        raise ValueError(f"The target {names[empty.argmax()]!r} has no known value.")
    if table is not None and request.time_column and is_too_long(len(targets), request):
        kept = _recent(table, targets, request)
        table.frame = table.frame[kept].reset_index(drop=True)
        targets = targets[kept[: len(targets)]]
    form = SeriesFormat(
        names, (), None, False, TimeGrid(), (), (), cells.missing_values, cells.read_options, index
    )
    if table is not None:
        form = _with_times(form, table, request) if request.time_column is not None else form
        placing = [column.name for column in form.times] + list(form.series_columns)
        rest = table.frame.drop(columns=placing)
        types = {
            k: v for k, v in (request.column_types or {}).items() if k not in (*placing, *names)
        }
        columns = (
            RawTable(rest, cells, table.layout).typed("x", types, in_time=True)
            if rest.shape[1]
            else ()
        )
        used = tuple(column for column in columns if column.type != "ignore")
        unknown = _names(table, request.past_columns) + _names(table, request.static_columns)
        if twice := [n for n in unknown if unknown.count(n) > 1 or n in placing]:
            raise ValueError(f"The column {twice[0]!r} is given two roles. It can have one.")
        ahead = tuple(name for name in table.frame.columns if name not in unknown)
        layouts = tuple(dict.fromkeys((table.layout, tuple(table.frame.columns), ahead)))
        form = dataclasses.replace(form, covariates=used, layouts=tuple(filter(None, layouts)))
    rows = form.rows(table, targets)
    if not form.times:
        dates = {c.name for c in form.covariates if c.type == "date"} - {
            *(request.column_types or ())
        }
        _order.refuse_falling_dates(rows[sorted(dates)])
    return form, rows


def _recent(table: RawTable, targets: np.ndarray, request: Request) -> np.ndarray:
    series, moments = (
        table.frame.groupby(_names(table, columns), sort=False, dropna=False, observed=True)
        for columns in (request.series_column, request.time_column)
    )
    distinct = RawTable(moments.head(1), table.cells, ())
    times = times_of(distinct, _time_columns(distinct, request), "x")
    numbers = [groups.ngroup().to_numpy("int32") for groups in (series, moments)]
    del series, moments
    return recent_rows(numbers[0], numbers[1], times, ~np.isnan(targets).all(1), request)


def _time_columns(table: RawTable, request: Request) -> tuple[Column, ...]:
    """Return the columns that add up to a row's time, as whole numbers or as dates."""
    found = select(table.frame, listed(request.time_column), "x")
    frame, cells = pd.concat(found, axis=1), ColumnConverter((), table.cells.read_options)
    distinct = found[0].dropna().drop_duplicates()
    numeric = pd.to_numeric(distinct.astype(object), errors="coerce").notna().all()
    counted = len(found) == 1 and cells.infer(frame, "x")[0].type != "date" and bool(numeric)
    declared = (request.column_types or {}).get(str(found[0].name))
    if counted and declared != "numerical" and not isinstance(request.freq, int):
        counted = declared != "date" and not _are_dates(pd.to_numeric(distinct))
    return cells.infer(frame, "x", dict.fromkeys(frame.columns, "numerical" if counted else "date"))


def _with_times(form: SeriesFormat, table: RawTable, request: Request) -> SeriesFormat:
    found, times = (
        select(table.frame, listed(request.time_column), "x"),
        _time_columns(table, request),
    )
    labels = select(table.frame, listed(request.series_column), "x")
    names = tuple(str(series.name) for series in labels)
    whole = tuple(ColumnConverter().targets(s, "x", "labels").dtype.kind in "iuf" for s in labels)
    if len(labels) > 1:
        form = dataclasses.replace(form, series=names, numbered=whole)
    elif labels:
        form = dataclasses.replace(form, series=names[0], numbered=whole[0])
    codes = pd.factorize(form.keys_of(table, "x"))[0]
    moments = times_of(table, times, "x")
    clock = TimeGrid.infer(moments, codes, request.freq, zone_of(found[0], moments))
    if found[0].dtype.kind == "m" or re.match(r"\d+ days?,? ", str(found[0].iloc[-1])):
        step = (
            clock.step
            if request.freq
            else TimeGrid.infer(moments.view("int64"), codes, None, None).step
        )
        clock = TimeGrid("duration", step)
    return dataclasses.replace(form, times=times, clock=clock)


def _are_dates(numbers: pd.Series) -> bool:
    """Check whether the numbers are days like 20240131, or over a year of months like 202401."""
    days = numbers.unique()
    if len(days) > 12 and days.max() < 1e6:
        days = days * 100 + 1
    if not 19_000_000 < days.min() <= days.max() < 22_000_000:
        return False
    spelled = days.astype("int64").astype(str)
    return bool(pd.to_datetime(spelled, format="%Y%m%d", errors="coerce").notna().all())


def _names(table: RawTable, given: Any) -> list[str]:
    return [str(series.name) for series in select(table.frame, list(map(str, listed(given))), "x")]


def matched(form: SeriesFormat, given: Any) -> list[Column]:
    header = pd.DataFrame(columns=[name for layout in form.layouts[:1] for name in layout])
    names = _names(RawTable(header, ColumnConverter(), ()), given)
    return [column for column in form.covariates if column.name in names]
