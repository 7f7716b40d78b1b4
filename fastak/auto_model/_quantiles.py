"""A regressor's quantiles: its prediction, plus the quantiles of its errors on rows like it.

A second model learns how large a row's error tends to be, from the validation rows. Errors are
measured in that spread, and grouped by their predictions, since large values tend to err more.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from fastak._records import Member
from fastak.auto_model._validation import Validation
from fastak.backend import KernelManager, reapply
from fastak.blocks import SMALLEST, Graph
from fastak.data import Dataset, Source, Splitting, ValueSpec
from fastak.layers import Quantiles, seeded
from fastak.training import Scorer, SearchProblem, Trainer, TrainRequest, assemble

Factory = Callable[[], keras.Model]
# All are untuned.
_GROUP_ROWS, _MAX_GROUPS = 150, 10  # a tail of a tenth then has 15 rows
_MAX_SPREAD_ROWS = 20_000
_MIN_GAIN = 0.02  # the share of the pinball loss that a model of the spread must save
_MIN_SPREAD = 0.02  # of the mean error


def fit(
    levels: Sequence[float],
    validation: Validation,
    graph: Graph,
    dataset: Dataset,
    kernels: KernelManager,
    seconds: float,
) -> tuple[list[dict[str, Any]], Factory | None]:
    """Return the tables and spread model for `with_quantiles`. `graph` builds the spread model."""
    actual, predicted = validation.targets[0], validation.outputs[0].astype("float64")
    errors, spec = actual - predicted, dataset.specs.targets[0]
    found = [_table(levels, *own) for own in zip(predicted.T, errors.T, strict=True)]
    factory = None
    if learned := _spreads(np.abs(errors), validation.rows, graph, dataset, kernels, seconds):
        rows, spreads = learned[1], np.maximum(learned[2], _MIN_SPREAD)
        pairs = zip(predicted[rows].T, (errors[rows] / spreads).T, strict=True)
        scaled, scored = [_table(levels, *own) for own in pairs], (predicted[rows], errors[rows])
        plain = _pinball(levels, found, *scored, np.ones_like(spreads))
        if _pinball(levels, scaled, *scored, spreads) < (1 - _MIN_GAIN) * plain:
            found, factory = scaled, learned[0]
    bounds = getattr(spec, "lowest", ()) or [-3e38] * len(found)
    return [own | {"floor": low} for own, low in zip(found, bounds, strict=True)], factory


@seeded()
def with_quantiles(
    values: Factory, spread: Factory | None, fitted: Sequence[Mapping[str, Any]]
) -> keras.Model:
    """Build a model that gives the values, and then their quantiles."""
    model, spreads = values(), []
    if spread is not None:
        for step in (other := spread()).operations:
            step.name = f"spread_{step.name}"
        spreads = [keras.ops.maximum(reapply(other, model.inputs)[0], _MIN_SPREAD)]
    layer = Quantiles(
        [own["centres"] for own in fitted],
        [np.sort(own["errors"], axis=0).tolist() for own in fitted],
        [own.get("floor", -3e38) for own in fitted],
        name="quantiles",
    )
    return keras.Model(model.input, [model.outputs[0], layer([model.outputs[0], *spreads])])


def _table(levels: Sequence[float], predicted: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
    """Group one target's rows, and return each group's median prediction and error quantiles."""
    count = np.clip(len(predicted) // _GROUP_ROWS, 1, _MAX_GROUPS)
    groups = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    masks = [groups == number for number in np.unique(groups)]
    # With this method, a new row falls below a quantile with exactly that level's probability.
    found = [np.quantile(errors[rows], levels, method="weibull") for rows in masks]
    centres = [float(np.median(predicted[rows])) for rows in masks]
    return {"centres": centres, "errors": np.transpose(found).tolist()}


def _pinball(levels: Sequence[float], tables: Sequence[Any], *columns: np.ndarray) -> float:
    """Sum the pinball loss over the targets, each in units of its mean error."""
    total = 0.0
    for table, predicted, errors, spreads in zip(tables, *(x.T for x in columns), strict=True):
        for level, own in zip(levels, table["errors"], strict=True):
            miss = errors - spreads * np.interp(predicted, table["centres"], own)
            total += np.maximum(level * miss, (level - 1) * miss).mean() / _unit(errors)
    return total


def _unit(errors: np.ndarray) -> Any:
    return np.maximum(np.abs(errors).mean(axis=0), 1e-30)


def _spreads(
    sizes: np.ndarray,
    rows: np.ndarray,
    graph: Graph,
    dataset: Dataset,
    kernels: KernelManager,
    seconds: float,
) -> tuple[Factory, np.ndarray, np.ndarray] | None:
    """Learn the `sizes` of the errors on the validation `rows`, if the graph has a quick model.

    Returns the model's factory, the positions in `rows` that it scored, and its predictions there.
    """
    if len(rows) < _GROUP_ROWS:
        return None
    targets = np.zeros((len(dataset.source), sizes.shape[1]), "float32")
    targets[rows] = sizes / _unit(sizes)
    is_used = np.zeros(len(targets), bool)
    is_used[rows[:: len(rows) // _MAX_SPREAD_ROWS + 1]] = True
    columns = dataset.source.columns | {"y0": targets, "weight": np.ones(len(targets), "float32")}
    specs = replace(dataset.specs, targets=(ValueSpec(sizes.shape[1]),))
    folds = Splitting(related=dataset.units).folds(is_used, None, 0, _MAX_SPREAD_ROWS // 4)
    own = Dataset(specs, Source(columns), folds, units=dataset.units)
    problem = SearchProblem(graph, own, Scorer(graph.heads, specs), kernels, seed=0)
    candidate = problem.describe({})
    candidate = problem.describe({**candidate.values, **candidate.presets.get(SMALLEST, {})})
    if not candidate.gradient_free or any(need.downloads for need in candidate.requirements):
        return None
    trainer = Trainer(problem)
    result = trainer.run(TrainRequest(candidate.values, folds, 1, seconds))
    trainer.programs.close()
    if not result.weights:
        return None
    members = [Member(candidate.values, 1.0, 1.0, result.weights)]
    factory = functools.partial(assemble, graph, specs, members)
    return factory, np.searchsorted(rows, own.scored_rows), result.predictions[0]
