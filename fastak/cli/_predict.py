"""`fastak predict`: a model's answers as a table."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from fastak.cli._output import write
from fastak.data import ImageSpec, LabelSpec, TableSpec, list_images
from fastak.data.tables import match, read_table, select
from fastak.tasks import TimeseriesForecaster, load


def predict(flags: Namespace) -> None:
    model = load(flags.model)
    if flags.proba and not hasattr(model, "predict_proba"):
        raise ValueError("--proba is for classes, and this model predicts numbers. Leave it out.")
    is_forecast = isinstance(model, TimeseriesForecaster)
    if flags.by and not is_forecast:
        raise ValueError("--by adds up forecasts, and this model makes none. Leave it out.")
    write(_forecast(model, flags) if is_forecast else _answers(model, flags), flags.output)


def _forecast(model: Any, flags: Namespace) -> pd.DataFrame:
    """Forecast from the data: as history if it has the targets, and else as future covariates."""
    form = model._spec.format
    if flags.keep or not form.times:
        raise ValueError("A forecast takes no --keep, and needs a model with a time column.")
    if flags.data is None:
        return model.predict(by=flags.by)
    table = form.open(flags.data, "The data")
    is_history = any(name is not None for name in match(form.targets, table.frame.columns))
    return model.predict(**{"x" if is_history else "future": table}, by=flags.by)


def _answers(model: Any, flags: Namespace) -> pd.DataFrame:
    specs = model._fitted.predictor.specs
    if len(specs.inputs) > 1 or len(specs.targets) > 1:
        raise ValueError("This model has several inputs or heads. Use it from Python.")
    if flags.data is None:
        raise ValueError("Name the data to predict, after the model.")
    (spec,), (target,) = specs.inputs, specs.targets
    if isinstance(spec, ImageSpec):
        if flags.keep:
            raise ValueError("--keep copies a table's column, and photos have none.")
        x: Any = list_images(flags.data) if flags.data.is_dir() else [str(flags.data)]
        kept = [pd.Series(x, name="file")]
    else:
        is_table = isinstance(spec, TableSpec)
        how: dict[str, Any] = {"identifiers": flags.keep or [], "every_row": True}
        x = (spec.open if is_table else read_table)(flags.data, "The data", **how)
        kept = select(x.frame if is_table else x, flags.keep or [], "the data")
    inputs, verbose = model._inputs(x), 0 if flags.output is None else None
    (outputs,) = model._outputs(inputs, None, verbose)
    (decided,) = model._decoder.decide([outputs])
    if not isinstance(target, LabelSpec):
        names = (target.names or range(target.width)) if target.width > 1 else ["prediction"]
        columns = dict(zip(names, target.restore(decided).T, strict=True))
        if levels := model._levels_fitted:
            for name, own in zip(
                names, model._quantiles(inputs, None, verbose).swapaxes(0, 1), strict=True
            ):
                columns |= {f"{name}_q{q:g}": x for q, x in zip(levels, own.T, strict=True)}
    elif target.form == "multi_label":
        columns = dict(zip(target.titles, decided.T.astype("int8"), strict=True))
    else:
        columns = {"prediction": np.array(target.titles, object)[decided]}
    if flags.proba:
        columns |= {f"p_{name}": own for name, own in zip(target.titles, outputs.T, strict=True)}
    parts: list[Any] = [*(series.reset_index(drop=True) for series in kept), pd.DataFrame(columns)]
    if twice := {series.name for series in kept} & columns.keys():
        raise ValueError(f"--keep names {twice.pop()!r}, which is also a column of the output.")
    return pd.concat(parts, axis=1)
