"""`fastak explain`: each row's Shapley values as a table."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import pandas as pd

from fastak.cli._output import write
from fastak.data.tables import select
from fastak.tasks import load


def explain(flags: Namespace) -> None:
    model: Any = load(flags.model)
    if not hasattr(model, "explain"):
        raise ValueError("Only a table's classifier or regressor has explanations.")
    (spec,), keep = model._fitted.predictor.specs.inputs, flags.keep or []
    table = spec.open(flags.data, "The data", identifiers=keep, every_row=True)
    kept = [series.reset_index(drop=True) for series in select(table.frame, keep, "the data")]
    found = model.set_params(verbose=0).explain(table, flags.background)
    if isinstance(found, list):
        raise ValueError("This model has several targets or labels. Explain it from Python.")
    # A kept column may also be a feature, so its effect needs another name.
    found = found.rename(columns={series.name: f"{series.name}_effect" for series in kept})
    write(pd.concat([*kept, found], axis=1), flags.output)
