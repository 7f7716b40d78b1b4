"""`fastak fit`: chooses a task from the data and the flags."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak import reporting, tasks
from fastak._flags import CLASSIFICATION, FORECASTING, REGRESSION
from fastak.data import cells_of
from fastak.data.tables import is_parquet_folder, read_table, select

_MAX_CLASSES = 10  # among whole numbers; more are taken for a quantity. A judgement.
_OF_FORECASTS = ("time_column", "series_column", "horizon", "holidays")
_OF_TABLES = ("target", "column_types", "read_options")


def fit(flags: Namespace) -> None:
    search = {name: getattr(flags, name) for name in ("time_limit", "max_trials", "seed")}
    if flags.data.is_dir() and not is_parquet_folder(flags.data):
        _refuse(flags, (*_OF_FORECASTS, *_OF_TABLES), "a folder of photos")
        if flags.task not in (None, CLASSIFICATION):
            raise ValueError(f"A folder of photos gives classes, so --task cannot be {flags.task}.")
        task, reason = CLASSIFICATION, "each folder of photos is a class"
        model: Any = tasks.ImageClassifier(**search)
    else:
        task, reason = _task(flags)
        search |= {"column_types": flags.column_types, "read_options": flags.read_options}
        model = _for_table(task, flags, search)
    reporting.Log().line(f"Task: {task} ({reason})")
    model.fit(flags.data, flags.target).save(flags.output)
    reporting.Log().line(f"Wrote {flags.output}")


def _task(flags: Namespace) -> tuple[str, str]:
    """The task for a table, and why."""
    if flags.target is None:
        names = list(read_table(flags.data, "The data", read_options=flags.read_options))
        raise ValueError(f"Name the column to predict with --target. The columns are {names[:30]}.")
    if flags.task:
        return flags.task, "as --task says"
    if any(getattr(flags, name) is not None for name in _OF_FORECASTS):
        return FORECASTING, "as the flags say"
    table = read_table(flags.data, "The data", read_options=flags.read_options)
    (target,), cells = select(table, [flags.target], "the data"), cells_of([], flags.read_options)
    labels = pd.Series(cells.targets(target, "the data", "labels")).dropna().unique()
    count = f"{target.name!r} has {len(labels):,} distinct"
    (column,) = cells.infer(target.to_frame(), "the data")
    if column.type == "numerical" or np.asarray(labels.tolist()).dtype.kind in "if":
        is_whole = all(not isinstance(x, str) and float(x).is_integer() for x in labels)
        if len(labels) > _MAX_CLASSES or not (is_whole or len(labels) == 2):
            return REGRESSION, f"{count} numbers; --task overrides this"
    return CLASSIFICATION, f"{count} values; --task overrides this"


def _for_table(task: str, flags: Namespace, arguments: dict[str, Any]) -> Any:
    if task != FORECASTING:
        _refuse(flags, _OF_FORECASTS, task)
        is_numbers = task == REGRESSION
        kind = tasks.StructuredDataRegressor if is_numbers else tasks.StructuredDataClassifier
        return kind(**arguments)
    if flags.time_column is None or flags.horizon is None or flags.horizon < 1:
        raise ValueError("A forecast needs --time-column, and a --horizon of at least 1.")
    names = {name: getattr(flags, name) for name in ("time_column", "series_column", "holidays")}
    return tasks.TimeseriesForecaster(predict_until=flags.horizon, **names, **arguments)


def _refuse(flags: Namespace, names: Sequence[str], what: str) -> None:
    for name in names:
        if getattr(flags, name) is not None:
            raise ValueError(f"--{name.replace('_', '-')} has no meaning for {what}. Leave it out.")
