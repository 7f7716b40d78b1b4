"""Temperature scaling (Guo et al., 2017) of the probabilities that a search delivers.

Penalties, early stopping and averaging all leave a model underconfident.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from fastak._records import BLEND, Trial
from fastak.data import UNSEEN, labelled
from fastak.layers import MIN_PROBABILITY
from fastak.tuners._ensemble import MIN_ROWS, blend_row
from fastak.tuners._state import SearchState

# All are untuned. Without bounds, a few rows with no mistake would push probabilities to 0 and 1.
_LOWEST, _HIGHEST = 0.5, 2.0
_MIN_MISTAKES = 10  # needed to sharpen, since only mistakes show what more confidence costs
_MAX_NUMBERS = 200_000  # probabilities used to fit a temperature, which bounds the time
_MIN_GAIN_ALONE = 0.01  # the share of its loss that a lone trial must gain to get a temperature


def with_temperatures(
    state: SearchState, rows: list[Trial], predictions: Sequence[np.ndarray]
) -> tuple[list[Trial], list[np.ndarray], list[float]]:
    """Return the leaderboard's rows, the winner's scaled predictions and each head's temperature.

    If scaling gains nothing, the temperatures are 1, and rows and predictions are unchanged.
    """
    problem, best = state.problem, rows[0]
    targets = problem.dataset.targets(problem.dataset.scored_rows)
    unchanged = rows, list(predictions), [1.0] * len(predictions)
    trials = sum(not trial.is_baseline and trial.name in state.history.models for trial in rows)
    if best.is_baseline or trials < 2 or len(targets[0]) < MIN_ROWS:
        return unchanged
    heads = zip(problem.graph.heads, problem.dataset.specs.targets, strict=True)
    temperatures = [
        fit_temperature(classes, own) if head._takes_temperature(spec) else 1.0
        for (head, spec), classes, own in zip(heads, targets, predictions, strict=True)
    ]
    if not (used := [f"{t:g}" for t in temperatures if t != 1]):
        return unchanged
    scaled = list(map(tempered, predictions, temperatures))
    row = dataclasses.replace(best, scores=problem.scorer(targets, scaled))
    if problem.scorer.rank(row.scores) >= problem.scorer.rank(best.scores):
        return unchanged
    if best.name != BLEND:
        if row.loss > best.loss - _MIN_GAIN_ALONE * abs(best.loss):
            return unchanged
        row = blend_row(state, {best.name: 1.0}, row.scores)
    row = dataclasses.replace(row, reason=f"{row.reason}, at temperature {' and '.join(used)}")
    return [row, *(trial for trial in rows if trial.name != BLEND)], scaled, temperatures


def fit_temperature(classes: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the temperature of least log loss, to two decimals. `classes` has each row's id."""
    known = np.flatnonzero(labelled(classes) & (classes != UNSEEN))
    if not len(known):
        return 1.0
    known = known[:: math.ceil(len(known) * probabilities.shape[1] / _MAX_NUMBERS)]
    ids, logits = classes[known].astype("int64"), _logits(probabilities[known])

    def loss(temperature: float) -> float:
        return -special.log_softmax(logits / temperature, axis=1)[np.arange(len(ids)), ids].sum()

    found = optimize.minimize_scalar(loss, bounds=(_LOWEST, _HIGHEST), options={"xatol": 0.005})
    may_sharpen = np.sum(logits.argmax(axis=1) != ids) >= _MIN_MISTAKES
    return round(float(found.x), 2) if found.x > 1 or may_sharpen else 1.0


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Scale probabilities by a temperature, as `WeightedMean` does."""
    if temperature == 1:
        return probabilities
    return special.softmax(_logits(probabilities) / temperature, axis=1)


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, MIN_PROBABILITY))
