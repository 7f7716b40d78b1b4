"""Reads the arguments of a forecaster's `fit` into a `Dataset` whose rows are origins."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastak.data._dataset import Dataset, inputs_of
from fastak.data._leaks import warn_of_known_leaks
from fastak.data._splits import Fold, Splitting
from fastak.data.columns._precision import offsets_of
from fastak.data.columns._sources import Source
from fastak.data.series import _order
from fastak.data.series._format import SeriesFormat
from fastak.data.series._history import History, scales_of
from fastak.data.series._origins import for_scoring, with_targets
from fastak.data.series._panel import GIVEN, Panel, spans
from fastak.data.series._request import UNKNOWN, Request, listed
from fastak.data.series._roles import infer_format, matched
from fastak.data.series._season import seasons_of
from fastak.data.series._specs import ForecastSpec, HistorySpec, fill
from fastak.data.series._splits import split, thinned, training_origins
from fastak.data.series._totals import sums_of
from fastak.data.series.dates import DateEffects, Holidays
from fastak.data.specs._base import Specs
from fastak.data.specs._table import RawTable, TableSpec
from fastak.data.tables import Column, ColumnConverter
from fastak.layers import MAX_COUNT_MEAN

# The longest lookback that is searched, in seasons, and its cap in rows. Both were set for hourly
# data (two weeks, and about three), and weigh a longer past against training time.
_WINDOW_SEASONS, _MAX_WINDOW = 14, 512
# Untuned. That lookback's floor in horizons and in rows, for series with a short season or none.
_WINDOW_HORIZONS, _MIN_WINDOW = 6, 64
# Untuned. The context of the other families, in rows or seasons, if the series are long enough.
# Then the horizons or seasons under which a series is short, and a sparse series' share of zeros.
_MIN_CONTEXT, _CONTEXT_SEASONS = 256, 32
_SHORT_HORIZONS, _SPARSE_SHARE = 10, 0.2
_SAMPLE_ROWS = 1_000_000  # enough to tell what kind of numbers the targets are
# Untuned, weighing a steady score against its cost. Unless the user chose the rows: the most
# numbers in a trial's predictions, the most origins, and the most for a pretrained model.
_MAX_SCORED, _MAX_ORIGINS, _MAX_COSTLY_ORIGINS = 4_000_000, 25_000, 600
_ORIGINS_PER_SECOND = 50_000  # untuned; training origins for each second of the time limit
_MIN_ABSENT_SHARE, _MIN_ABSENT_ROWS = 0.1, 10  # untuned; more than a few outages
_CYCLES = (1.0, 7.0, 365.25)  # the day, the week and the year, in days
_MAX_DATED_DAYS = 7  # in a step; with longer steps, the year is an ordinary season
_MIN_RELATIVE_STEP = 1e-6  # about ten of float32's smallest steps


def read_series(
    x: Any, y: Any, request: Request, *, splitting: Splitting | None, validation_data: Any = None
) -> Dataset:
    """Read series, and split their origins by time into training and validation origins."""
    form, rows = infer_format(x, y, request)
    spec, panel = _infer_spec(form, rows, request)
    del rows
    scales = scales_of(panel, spec, np.arange(len(panel.keys)))
    spec = _with_dates(spec, panel, scales, request)
    history = History.of(panel, spec, scales)
    effects = history.effects(panel, spec, is_open=False)
    target = _infer_target(spec, panel.targets, request)
    train = everything = training_origins(spec, panel, panel.lasts)
    if not len(train):  # no series has a whole horizon
        train = everything = with_targets(spec, panel, spans(panel.starts[:-1], panel.lasts))
    scored = train[:0]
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
        if effects is not None:
            effects = np.r_[effects, history.effects(later.panel, spec, is_open=False)]
        panel = panel.followed_by(later.panel)
        everything = np.r_[train, scored]
    elif splitting is not None:
        train, scored = split(spec, panel, splitting, everything)
        # Origins within a horizon of each other score much the same, so thinning loses little.
        few = _MAX_COSTLY_ORIGINS / target.columns
        thins = request.is_costly or (request.may_be_costly and len(scored) <= few * spec.last)
        most = few if thins else _MAX_ORIGINS
        scored = thinned(spec, panel, scored, min(_MAX_SCORED / target.width, most))

    if len(everything) > (most := max(_ORIGINS_PER_SECOND * request.seconds, _SAMPLE_ROWS)):
        is_kept = np.random.default_rng(0).random(len(panel.frame), "float32") < most / len(
            everything
        )
        train, everything = train[is_kept[train]], everything[is_kept[everything]]
    if spec.dates and effects is not None:
        # The first year has no precedent, and its peaks would look like noise to train on.
        is_unscored = ~_within(scored - spec.dates.margin, scored + spec.last, len(effects))
        effects[is_unscored] = np.tile(effects[is_unscored, :, 2:4], spec.dates.channels // 2)
    specs, inputs = Specs((spec,), (target,)), spec.encode(panel, "x", effects=effects)
    columns: dict[str, Any] = dict(zip(inputs_of(specs), inputs.values(), strict=True))
    columns["y0"] = target.windows(panel, scales, spec.ahead)
    columns["weight"] = np.ones(len(panel.frame), "float32")
    folds, sums = [Fold(train, scored)], sums_of(spec, panel, scored)
    return Dataset(specs, Source(columns), folds, everything, history.to_arrays(), sums=sums)


def _within(firsts: np.ndarray, lasts: np.ndarray, count: int) -> np.ndarray:
    """Mark which of `count` rows lie between an entry of `firsts` and its entry of `lasts`."""
    opened, closed = (
        np.bincount(x.clip(0, count), minlength=count + 1) for x in (firsts, lasts + 1)
    )
    return np.cumsum(opened - closed)[:count] > 0


def _with_dates(
    spec: HistorySpec, panel: Panel, scales: np.ndarray, request: Request
) -> HistorySpec:
    """Add the holidays, and the effects of dates if there are holidays or a year of rows."""
    days = spec.format.days
    if request.holidays is not None:
        if days is None:
            raise ValueError(
                f"holidays needs dates, but the times in {spec.format.times[0].name!r} are "
                "numbers or durations. If they are dates, say so in column_types."
            )
        spec = replace(spec, holidays=Holidays.read(request.holidays, spec.format.cells))
    if days is None or days > _MAX_DATED_DAYS:
        return spec
    relative = not (spec.offsets or (panel.targets < 0).any())
    dates = DateEffects.of(panel, days, spec.last, relative)
    has_year = panel.lengths.max() + spec.last > dates.year and listed(request.season) != [1]
    has_year &= 2 * panel.lengths.max() > dates.year
    if not (has_year or spec.holidays):
        return spec
    how = {"has_year": bool(has_year), "has_covariates": spec.known is not None}
    dates = dates.fitted(spec.dated_rows(panel, scales), **how)
    spec = replace(spec, dates=dates) if dates.strengths else spec
    if spec.all_seasons and not (
        spec.seasons_left or request.lookback
    ):  # the year was the only season
        spec = replace(
            spec, window=min(spec.window, max(_WINDOW_HORIZONS * spec.last, _MIN_WINDOW))
        )
    return spec


def _infer_spec(
    form: SeriesFormat, rows: pd.DataFrame, request: Request
) -> tuple[HistorySpec, Panel]:
    filling = None
    if request.fill_gaps not in (None, UNKNOWN):
        # Covariates get their usual values, or the model would learn the fill value from NaN.
        usual = {c.name: rows[c.name].mode() for c in form.covariates if c.type != "date"}
        filling = {
            "": float(request.fill_gaps or 0),
            **{n: v.tolist()[0] for n, v in usual.items() if len(v)},
        }
    panel = fill(Panel.of(rows, form.clock, "x"), filling, form, together=True)
    if form.times and request.fill_gaps is None:
        _refuse_absent_zeros(panel)
        if request.freq is None:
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
    _refuse_blurred(shifted, panel.series)
    pieces = zip(panel.starts[:-1], panel.lasts + 1, strict=True)
    series = [values for start, end in pieces if end > start for values in shifted[start:end].T]
    seasons = sorted({int(season) for season in listed(request.season)} - {1})
    season, *others = (
        seasons_of(series, form.days or form.clock.days) if request.season is None else seasons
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
        matched(form, names) for names in (request.past_columns, request.static_columns)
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
        ends_together=filling is not None,
    ), panel


def _infer_target(spec: HistorySpec, targets: np.ndarray, request: Request) -> ForecastSpec:
    sample = targets[:: len(targets) // _SAMPLE_ROWS + 1]
    sample, is_amount = sample[~np.isnan(sample)], not (targets < 0).any()
    sparse = bool(is_amount and np.mean(sample == 0) >= _SPARSE_SHARE)
    is_whole = is_amount and not spec.offsets and not (sample % 1).any()
    counts = bool(is_whole and np.median(sample) <= MAX_COUNT_MEAN)
    point, adds_up = request.point_of_loss, sparse or (counts and spec.many)
    if point is None:
        point = request.point if request.point not in (None, "auto") else "mean" * adds_up
    return ForecastSpec(
        steps=len(spec.ahead),
        columns=len(spec.format.targets),
        quantiles=tuple(sorted({float(level) for level in listed(request.quantiles)})),
        many=spec.many,
        offsets=spec.offsets,
        non_negative=bool(is_amount if request.non_negative is None else request.non_negative),
        point=point or "",
        counts=counts,
        sparse=sparse,
    )


def _refuse_blurred(targets: np.ndarray, series: np.ndarray) -> None:
    """Raise if float32 cannot hold the usual step of a target, as with series on distant levels."""
    within = np.diff(series) == 0
    for column in targets.T:
        steps, levels = np.abs(np.diff(column))[within], np.abs(column[1:])[within]
        moves = steps > 0
        if moves.any() and np.mean(steps[moves] < _MIN_RELATIVE_STEP * levels[moves]) > 0.5:
            raise ValueError(
                "The values of y are so far from zero, for their changes, that float32 loses their "
                "precision. Subtract each series' own level, and add it back to the forecast."
            )


def _refuse_absent_zeros(panel: Panel) -> None:
    """Raise if counts are never 0 and many times have no row, as in the records of a till."""
    absent, targets = ~panel.frame[GIVEN].to_numpy(), panel.targets
    known = targets[~np.isnan(targets)]
    is_many = absent.sum() >= max(_MIN_ABSENT_SHARE * len(absent), _MIN_ABSENT_ROWS)
    if is_many and 0 < known.min() <= MAX_COUNT_MEAN and not (known % 1).any():
        raise ValueError(
            f"The targets are counts that are never 0, and {absent.mean():.0%} of the times have "
            "no row. If the count was 0 then, pass fill_gaps=0. If it is not known, pass "
            'fill_gaps="unknown".'
        )


def _table(given: RawTable, columns: Sequence[Column]) -> TableSpec | None:
    if not columns:
        return None
    types = {column.name: column.type for column in columns}
    return TableSpec.infer(
        RawTable.read(given.frame[list(types)], "x", ColumnConverter()), "x", types
    )
