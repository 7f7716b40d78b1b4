"""`fastak evaluate`: a model's scores as a table."""

from __future__ import annotations

from argparse import Namespace

import pandas as pd

from fastak.cli._output import write
from fastak.layers import single
from fastak.tasks import ImageClassifier, TimeseriesForecaster, load


def evaluate(flags: Namespace) -> None:
    model, target = load(flags.model), flags.target and single(flags.target)
    is_forecast = isinstance(model, TimeseriesForecaster)
    if target is None and not (is_forecast or isinstance(model, ImageClassifier)):
        raise ValueError("Name the column to compare with, with --target.")
    how = {"metrics": flags.metrics, "verbose": 0}
    if flags.by is None:
        table = pd.DataFrame([model.evaluate(flags.data, target, return_dict=True, **how)])
    elif not isinstance(model, TimeseriesForecaster):
        table = model.evaluate(flags.data, target, by=flags.by, **how).reset_index()
    elif flags.metrics:
        raise ValueError("A forecast is scored by group with its own metrics. Leave --metrics out.")
    else:
        table = model.backtest(flags.data, target, by=flags.by).reset_index()
    write(table, flags.output)
