"""A backtest's tables: every forecast beside what happened, or the scores of groups of them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fastak.data.series import ForecastSpec, History, Origins
from fastak.layers import unpack_targets
from fastak.training import Scorer

PARTS = ("series", "step", "seen")  # the groupings that `scores` takes


def rows(
    origins: Origins, history: History, spec: ForecastSpec, outputs: np.ndarray
) -> pd.DataFrame:
    """Tabulate the forecasts, with one row for each origin, step and target."""
    (values, quantiles), names = spec.split(spec.restore(outputs)), origins.spec.format.targets
    series, origin, time = _labels(origins)
    labels = {"series": series, "origin": origin, "time": time}
    columns = {name: found.repeat(len(names)) for name, found in labels.items()}
    columns["target"] = np.tile(np.array(names, object), values.size // len(names))
    columns["actual"] = origins.actual().reshape(-1)
    columns["forecast"] = values.reshape(-1)
    columns |= quantile_columns("forecast", quantiles, spec)
    columns["step"] = np.tile(origins.spec.ahead.repeat(len(names)), len(values))
    columns["seen"] = origins.were_seen(history).repeat(values[0].size)
    return pd.DataFrame(columns)


def scores(
    origins: Origins,
    history: History,
    spec: ForecastSpec,
    outputs: np.ndarray,
    scorer: Scorer,
    by: str,
) -> pd.DataFrame:
    """Score the forecasts by series, by step, or by whether `fit` saw their origin."""
    targets, found = origins.targets(spec, history), {}
    if by == "step":
        for place, step in enumerate(origins.spec.ahead):
            own = targets.copy()
            unpack_targets(own).actual[:, np.arange(spec.steps) != place] = np.nan
            if not np.isnan(own[:, place]).all():
                found[step] = scorer([own], [outputs])
    else:
        keys = origins.were_seen(history) if by == "seen" else _labels(origins)[0][:: spec.steps]
        codes, groups = pd.factorize(keys)
        for group, places in zip(
            groups, pd.Series(codes).groupby(codes).indices.values(), strict=True
        ):
            found[group] = scorer([targets[places]], [outputs[places]])
    index = pd.Index(list(found), name=by, tupleize_cols=False)
    return pd.DataFrame(list(found.values()), index)


def quantile_columns(stem: str, quantiles: np.ndarray, spec: ForecastSpec) -> dict[str, np.ndarray]:
    levels = enumerate(spec.quantiles)
    return {f"{stem}_q{level:g}": quantiles[..., index].reshape(-1) for index, level in levels}


def _labels(origins: Origins) -> tuple[np.ndarray, Any, Any]:
    """Return `Origins.labels` with one label per series: a tuple if several columns name it."""
    parts, origin, time = origins.labels()
    found = list(parts.values()) or [np.full(len(time), "", object)]
    return (
        found[0] if len(found) == 1 else pd.MultiIndex.from_arrays(found).to_numpy(),
        origin,
        time,
    )
