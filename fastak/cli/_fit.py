"""`fastak fit`: chooses a task from the data and the flags."""

from __future__ import annotations

import inspect
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from fastak import reporting, tasks
from fastak._flags import CLASSIFICATION, FORECASTING, REGRESSION, flag, plain_arguments
from fastak.data import cells_of
from fastak.data.tables import is_parquet_folder, read_table, select
from fastak.layers import single

_MAX_CLASSES = 10  # Untuned. A target with more distinct whole numbers is taken for a quantity.
_OF_FORECASTS = {"time_column", "series_column", "predict_until", "holidays"}
_FOR_TABLES = {
    CLASSIFICATION: tasks.StructuredDataClassifier,
    REGRESSION: tasks.StructuredDataRegressor,
    FORECASTING: tasks.TimeseriesForecaster,
}


def fit(flags: Namespace) -> None:
    given = {name: value for name, value in vars(flags).items() if name in plain_arguments()}
    kind: Any
    if flags.data.is_dir() and not is_parquet_folder(flags.data):
        if flags.target or flags.task not in (None, CLASSIFICATION):
            raise ValueError("A folder of photos gives classes, so leave --target and --task out.")
        task, reason = CLASSIFICATION, "each folder of photos is a class"
        kind, what = tasks.ImageClassifier, "a folder of photos"
    else:
        task, reason = _task(flags, given)
        kind, what = _FOR_TABLES[task], task
    own, of_fit = (inspect.signature(method).parameters for method in (kind.__init__, kind.fit))
    for name in (name for name in given if name not in own and name not in of_fit):
        raise ValueError(f"{flag(name)} has no meaning for {what}. Leave it out.")
    if task == FORECASTING and not {"time_column", "predict_until"} <= given.keys():
        raise ValueError("A forecast needs --time-column and --horizon.")
    model = kind(**{name: given.pop(name) for name in own if name in given})
    target = flags.target and single(flags.target)
    if flags.validation_data:
        given["validation_data"] = flags.validation_data, target
    if model.verbose:
        reporting.Log().line(f"Task: {task} ({reason})")
    model.fit(flags.data, target, **given).save(flags.output)
    if model.verbose:
        reporting.Log().line(f"Wrote {flags.output}")


def _task(flags: Namespace, given: dict[str, Any]) -> tuple[str, str]:
    """Choose the task for a table, and return it with the reason."""
    if flags.target and flags.task:
        return flags.task, "as --task says"
    if flags.target and _OF_FORECASTS & given.keys():
        return FORECASTING, "as the flags say"
    how: dict[str, Any] = {name: given.get(name) for name in ("read_options", "column_names")}
    table = read_table(flags.data, "The data", **how)
    if not flags.target:
        names = list(table)[:30]
        raise ValueError(f"Name the column to predict with --target. The columns are {names}.")
    if len(flags.target) > 1:
        raise ValueError("With several targets, say what to do with --task.")
    (target,), cells = (
        select(table, flags.target, "the data"),
        cells_of(given.get("missing_values"), how["read_options"]),
    )
    labels = pd.Series(cells.targets(target, "the data", "labels")).dropna().unique()
    count = f"{target.name!r} has {len(labels):,} distinct"
    (column,) = cells.infer(target.to_frame(), "the data")
    if column.type == "numerical" or np.asarray(labels.tolist()).dtype.kind in "if":
        is_whole = all(not isinstance(x, str) and float(x).is_integer() for x in labels)
        if len(labels) > _MAX_CLASSES or not (is_whole or len(labels) == 2):
            return REGRESSION, f"{count} numbers; --task overrides this"
    return CLASSIFICATION, f"{count} values; --task overrides this"
