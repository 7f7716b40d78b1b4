"""Choosing among forecasts, whose validation rows are few and may lack the coming peak."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastak._records import Trial
from fastak.layers import unpack_targets
from fastak.tuners._state import SearchState

# Untuned. In standard errors of a score: how far a family may trail and still join an equal-weight
# blend, and how far that blend may trail the fitted blend and still be delivered.
_JOINING, _PREFERENCE = 1.0, 0.3
# Two forecasts are compared on the values where they differ most: the share of such values, their
# minimum count, and the largest allowed ratio of the two forecasts' errors there.
_DISPUTED, _MIN_DISPUTED, _MAX_MISS = 0.03, 8, 2.0


def with_a_trial_first(state: SearchState, rows: list[Trial]) -> list[Trial]:
    """Put the best trial first if the data has dates and a baseline leads only within the noise."""
    dataset, name = state.problem.dataset, state.problem.scorer.objective
    trial = next((t for t in rows if not t.is_baseline and t.name in state.history.models), None)
    if trial is None or not getattr(dataset.specs.inputs[0], "dates", None):
        return rows
    best = rows[0].scores[name]
    is_near = abs(trial.scores[name] - best) <= _JOINING * _error(best, dataset.independent_rows)
    return sorted(rows, key=lambda row: row is not trial) if is_near else rows


def miss_peaks(state: SearchState, names: Sequence[str], targets: np.ndarray) -> set[str]:
    """Return the trials that are far worse than the best where their forecasts differ most from it.

    They miss a peak that the best trial sees, and would dilute a blend. `names` are best first.
    """
    spec: Any = state.problem.dataset.specs.targets[0]
    actual, scale, _ = unpack_targets(targets)
    known, predictions = ~np.isnan(actual), state.history.models
    errors = [
        ((spec.split(predictions[n].predictions[0])[0] - actual) / scale)[known] for n in names
    ]
    count, missing = max(round(_DISPUTED * known.sum()), _MIN_DISPUTED), set()
    for name, own in zip(names[1:], errors[1:], strict=True):
        disputed = np.argsort(np.abs(own - errors[0]))[-count:]
        if np.abs(own[disputed]).sum() > _MAX_MISS * np.abs(errors[0][disputed]).sum():
            missing.add(name)
    return missing


def even_shares(
    pool: dict[str, Trial],
    score: Callable[[Mapping[str, float]], float],
    chosen: Mapping[str, float],
    independent_rows: int,
    most: int,
) -> dict[str, float]:
    """Return equal weights for one trial of each competitive family; none if `chosen` is better.

    Weights that are fitted on a few origins lose to equal ones (Smith and Wallis, 2009). For the
    same reason, a later trial represents its family only if it clearly beats an earlier one.
    """
    scores = {name: score({name: 1.0}) for name in pool}
    best = min(scores.values())
    error = _error(best, independent_rows)
    picks: dict[str, str] = {}
    for name in sorted(pool, key=lambda name: (len(name), name)):
        earlier = picks.setdefault(pool[name].family, name)
        if scores[name] < scores[earlier] - _PREFERENCE * error:
            picks[pool[name].family] = name
    near = [n for n in pool if n in picks.values() and scores[n] <= best + _JOINING * error]
    near = near[:most]
    even = dict.fromkeys(near, 1 / len(near))
    return even if score(even) <= score(chosen) + _PREFERENCE * error else {}


def _error(score: float, independent_rows: int) -> float:
    return abs(score) / math.sqrt(independent_rows)
