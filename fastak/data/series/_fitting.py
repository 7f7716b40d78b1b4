"""Reads the arguments of a forecaster's `fit` into a `Dataset` whose rows are origins."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data._dataset import Dataset, inputs_of
from fastak.data._leaks import warn_of_known_leaks
from fastak.data._splits import Fold, Splitting
from fastak.data.columns._precision import offsets_of
from fastak.data.columns._sources import Source
from fastak.data.series import _order
from fastak.data.series._clock import TimeGrid
from fastak.data.series._format import SeriesFormat, take_targets, times_of
from fastak.data.series._history import History
from fastak.data.series._origins import for_scoring, with_targets
from fastak.data.series._panel import GIVEN, Panel, spans
from fastak.data.series._request import Request, listed
from fastak.data.series._season import seasons_of
from fastak.data.series._specs import ForecastSpec, HistorySpec, fill
from fastak.data.series._splits import split, thinned, training_origins
from fastak.data.series._zones import zone_of
from fastak.data.specs._base import Specs
from fastak.data.specs._table import RawTable, TableSpec, cells_of
from fastak.data.tables import Column, ColumnConverter, select
from fastak.layers import MAX_COUNT_MEAN

# The longest lookback that is searched is so many seasons, up to so many rows. Both were set with
# hourly data in view (two weeks, and about three), and weigh a longer past against training time.
_WINDOW_SEASONS, _MAX_WINDOW = 14, 512
# A judgement: it is at least so many horizons and rows, for series with a short season or none.
_WINDOW_HORIZONS, _MIN_WINDOW = 6, 64
# Judgements. The other families see so many rows or seasons, if the series have them. A series is
# short under so many horizons or seasons, and sparse with this share of zeros.
_MIN_CONTEXT, _CONTEXT_SEASONS = 256, 32
_SHORT_HORIZONS, _SPARSE_SHARE = 10, 0.2
_SAMPLE_ROWS = 1_000_000  # which tell what kind of numbers the targets are
# Two judgements, which weigh a steady score against the time to compute it: the most numbers in a
# trial's predictions unless the user chose rows, and the most origins for a pretrained model.
_MAX_SCORED, _MAX_COSTLY_ORIGINS = 4_000_000, 600
_INDEXED = (pd.Series, pd.DataFrame)
_CYCLES = (1.0, 7.0, 365.25)  # the day, the week and the year, in days
_MIN_RELATIVE_STEP = 1e-6  # about ten of float32's smallest steps


def read_series(
    x: Any, y: Any, request: Request, *, splitting: Splitting | None, validation_data: Any = None
) -> Dataset:
    """Read series, and split their origins by time into those to train on and those to score."""
    form, rows = _infer_format(x, y, request)
    spec, panel = _infer_spec(form, rows, request)
    history = History.of(panel, spec)
    target = _infer_target(spec, panel.targets, request)
    train = everything = training_origins(spec, panel, panel.lasts)
    if not len(train):  # no series has a whole horizon
        train = everything = with_targets(spec, panel, spans(panel.starts[:-1], panel.lasts))
    scored, scales = train[:0], history.scales
    if not len(train):
        raise ValueError(f"No known target of y has {spec.first} row(s) of its series before it.")

    if validation_data is not None:
        if not isinstance(validation_data, list | tuple) or len(validation_data) != 2:
            raise ValueError("validation_data must be a pair, (x, y), in which either may be None.")
        where = "validation_data's "
        rows = form.read(validation_data[0], validation_data[1], where)
        short = not form.times and len(rows) < 2 * spec.window + spec.last
        later = for_scoring(spec, history, rows, f"{where}y", follows=short)
        scored, scales = (
            later.rows + len(panel.frame),
            np.r_[scales, history.scales_for(later.panel, spec)],
        )
        panel = panel.followed_by(later.panel)
        everything = np.r_[train, scored]
    elif splitting is not None:
        train, scored = split(spec, panel, splitting, everything)
        most = _MAX_COSTLY_ORIGINS / target.columns if request.is_costly else math.inf
        scored = thinned(scored, min(_MAX_SCORED / target.width, most), spec.season)

    specs = Specs((spec,), (target,))
    columns: dict[str, Any] = dict(
        zip(inputs_of(specs), spec.encode(panel, "x").values(), strict=True)
    )
    columns["y0"] = target.windows(panel, scales, spec.ahead)
    columns["weight"] = np.ones(len(panel.frame), "float32")
    return Dataset(specs, Source(columns), [Fold(train, scored)], everything, history.to_arrays())


def _infer_format(x: Any, y: Any, request: Request) -> tuple[SeriesFormat, pd.DataFrame]:
    cells = cells_of(request.missing_values, request.read_options)
    if x is None and (request.time_column or request.past_columns or request.static_columns):
        raise ValueError(
            "time_column, past_columns and static_columns name columns of x, which is None."
        )
    if request.time_column is None:
        _order.check_order(x=x, y=y)
        _order.warn_of_uneven_index(*((y, "y") if isinstance(y, _INDEXED) else (x, "x")))
    table = None if x is None else RawTable.read(x, "x", cells, column_names=request.column_names)
    names, targets = take_targets(table, y, cells)
    if request.output_dim not in (None, len(names)):
        raise ValueError(
            f"output_dim={request.output_dim}, but y has {len(names)} column(s). Leave it unset."
        )
    if (empty := np.isnan(targets).all(0)).any():
        raise ValueError(f"The target {names[empty.argmax()]!r} has no known value.")
    form = SeriesFormat(
        names, (), None, False, TimeGrid(), (), (), cells.missing_values, cells.read_options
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
        _order.warn_of_falling_dates(rows[[c.name for c in form.covariates if c.type == "date"]])
    return form, rows


def _with_times(form: SeriesFormat, table: RawTable, request: Request) -> SeriesFormat:
    found = select(table.frame, listed(request.time_column), "x")
    frame, cells = pd.concat(found, axis=1), ColumnConverter((), form.read_options)
    numeric = pd.to_numeric(found[0].dropna().astype(object), errors="coerce").notna().all()
    counted = len(found) == 1 and cells.infer(frame, "x")[0].type != "date" and bool(numeric)
    declared = (request.column_types or {}).get(str(found[0].name))
    if counted and declared != "numerical" and not isinstance(request.freq, int):
        counted = declared != "date" and not _are_dates(pd.to_numeric(found[0].dropna()))
    times = cells.infer(
        frame, "x", dict.fromkeys(frame.columns, "numerical" if counted else "date")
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
    """Whether all numbers are days such as 20240131, or over a year of months such as 202401."""
    days = numbers.unique()
    if len(days) > 12 and days.max() < 1e6:
        days = days * 100 + 1
    if not 19_000_000 < days.min() <= days.max() < 22_000_000:
        return False
    spelled = days.astype("int64").astype(str)
    return bool(pd.to_datetime(spelled, format="%Y%m%d", errors="coerce").notna().all())


def _infer_spec(
    form: SeriesFormat, rows: pd.DataFrame, request: Request
) -> tuple[HistorySpec, Panel]:
    filling = None
    if request.fill_gaps is not None:
        # Covariates get their usual values, or the model would learn to predict this from NaN.
        usual = {c.name: rows[c.name].mode() for c in form.covariates if c.type != "date"}
        filling = {
            "": float(request.fill_gaps),
            **{n: v.tolist()[0] for n, v in usual.items() if len(v)},
        }
    panel = fill(Panel.of(rows, form.clock, "x"), filling, len(form.targets))
    if form.times and request.freq is None:
        _order.warn_of_regular_gaps(panel, form.clock)
    longest = int(panel.lengths.max())
    if request.lookback and longest < (needed := request.lookback + request.last):
        where = "the longest series" if len(panel.keys) > 1 else "y"
        raise ValueError(
            f"lookback={request.lookback} and predict_until={request.last} need at least {needed} "
            f"rows, but {where} has {longest}. Lower lookback, or leave it unset."
        )
    targets, offsets = panel.targets, offsets_of(panel.targets)
    shifted = targets - (offsets or 0)
    _warn_if_blurred(shifted, panel.series)
    pieces = zip(panel.starts[:-1], panel.lasts + 1, strict=True)
    series = [values for start, end in pieces if end > start for values in shifted[start:end].T]
    seasons = sorted({int(season) for season in listed(request.season)} - {1})
    season, *others = (
        seasons_of(series, form.clock.days) if request.season is None else seasons
    ) or [1]
    wanted = max(_WINDOW_SEASONS * season, _WINDOW_HORIZONS * request.last, _MIN_WINDOW)
    wanted = min(wanted, max(_MAX_WINDOW, 2 * season))
    window = request.lookback or max(min(wanted, max((longest - 2 * request.last) // 3, season)), 1)
    reach = max(_MIN_CONTEXT, _CONTEXT_SEASONS * max([season, *others]))
    context = min(reach, max(_MAX_WINDOW, 2 * max([season, *others])), longest)

    given = RawTable(
        panel.frame.loc[panel.frame[GIVEN], [c.name for c in form.covariates]],
        ColumnConverter(),
        (),
    )
    past, static = (
        _matched(form, names) for names in (request.past_columns, request.static_columns)
    )
    known = [column for column in form.covariates if column not in (*past, *static)]
    warn_of_known_leaks(panel.frame[[column.name for column in known]], targets)
    days = form.clock.days or math.inf
    return HistorySpec(
        format=form,
        window=int(window),
        first=request.first,
        last=request.last,
        season=season,
        many=len(panel.keys) > 1,
        amounts=len(panel.keys) > 1 and not (targets < 0).any() and not offsets,
        known=_table(given, known),
        past=_table(given, past),
        static=_table(given, static),
        optional=tuple(column.name for column in known if rows[column.name].isna().any()),
        filling=filling,
        cycles=tuple(cycle for cycle in _CYCLES if 1.5 * days <= cycle <= days * longest / 2),
        offsets=offsets,
        context=int(request.lookback or max(context, window)),
        seasons=tuple(others),
        short=bool(np.median(panel.lengths) < _SHORT_HORIZONS * max(request.last, season)),
    ), panel


def _infer_target(spec: HistorySpec, targets: np.ndarray, request: Request) -> ForecastSpec:
    sample = targets[:: len(targets) // _SAMPLE_ROWS + 1]
    sample, is_amount = sample[~np.isnan(sample)], not (targets < 0).any()
    sparse = bool(is_amount and np.mean(sample == 0) >= _SPARSE_SHARE)
    is_whole = is_amount and not spec.offsets and not (sample % 1).any()
    point = request.point_of_loss
    if point is None:
        point = request.point if request.point not in (None, "auto") else "mean" * sparse
    return ForecastSpec(
        steps=len(spec.ahead),
        columns=len(spec.format.targets),
        quantiles=tuple(sorted({float(level) for level in listed(request.quantiles)})),
        many=spec.many,
        offsets=spec.offsets,
        non_negative=bool(is_amount if request.non_negative is None else request.non_negative),
        point=point or "",
        counts=bool(is_whole and np.median(sample) <= MAX_COUNT_MEAN),
        sparse=sparse,
    )


def _warn_if_blurred(targets: np.ndarray, series: np.ndarray) -> None:
    """Warn if float32 cannot hold the usual step of a target, as with series on distant levels."""
    within = np.diff(series) == 0
    for column in targets.T:
        steps, levels = np.abs(np.diff(column))[within], np.abs(column[1:])[within]
        moves = steps > 0
        if moves.any() and np.mean(steps[moves] < _MIN_RELATIVE_STEP * levels[moves]) > 0.5:
            _checks.warn(
                "The values of y are so far from zero, for their changes, that float32 loses their "
                "precision. Subtract each series' own level, and add it back to the forecast."
            )
            return


def _table(given: RawTable, columns: Sequence[Column]) -> TableSpec | None:
    if not columns:
        return None
    types = {column.name: column.type for column in columns}
    return TableSpec.infer(
        RawTable.read(given.frame[list(types)], "x", ColumnConverter()), "x", types
    )


def _names(table: RawTable, given: Any) -> list[str]:
    return [str(series.name) for series in select(table.frame, list(map(str, listed(given))), "x")]


def _matched(form: SeriesFormat, given: Any) -> list[Column]:
    header = pd.DataFrame(columns=[name for layout in form.layouts[:1] for name in layout])
    names = _names(RawTable(header, ColumnConverter(), ()), given)
    return [column for column in form.covariates if column.name in names]
