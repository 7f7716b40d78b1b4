"""The tuners that KerasTuner's oracles drive."""

from __future__ import annotations

import math
from typing import Any

import keras_tuner
import numpy as np
from keras_tuner import oracles

from fastak import _checks
from fastak.tuners._state import SearchState
from fastak.tuners.strategies._oracle_tuner import OracleTuner


class RandomSearch(OracleTuner):
    """Tries random points of the search space, each with an even share of the budget."""

    __module__ = "fastak"  # for pickles

    def make_oracle(self, state: SearchState, **settings: Any) -> keras_tuner.Oracle:
        return oracles.RandomSearchOracle(max_trials=None, **settings)


class Hyperband(OracleTuner):
    """Trains many random points for a short time, and the best of them for longer."""

    __module__ = "fastak"  # for pickles

    def make_oracle(self, state: SearchState, **settings: Any) -> keras_tuner.Oracle:
        reach = state.costs.epochs_in(state.describe({}), state.budget.max_trial_seconds / 10)
        longest = state.epochs or math.ceil(min(max(reach, 3), state.full_epochs))
        return oracles.HyperbandOracle(max_epochs=longest, hyperband_iterations=10**6, **settings)


class BayesianOptimization(OracleTuner):
    """Tries a few random points, and then the points that a Gaussian process finds promising."""

    __module__ = "fastak"  # for pickles

    def make_oracle(self, state: SearchState, **settings: Any) -> keras_tuner.Oracle:
        return _BayesianOracle(max_trials=None, num_initial_points=4, **settings)


class _BayesianOracle(oracles.BayesianOptimizationOracle):
    """Picks the most promising of many random points, in milliseconds.

    KerasTuner's own 50 gradient searches take seconds, during which the time limit can pass, and
    in a space of choices they often end on a point that has been tried.
    """

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if sum(t.status == "COMPLETED" for t in self.trials.values()) < self.num_initial_points:
            return self._random_populate_space()
        seen, scores = self._vectorize_trials()
        # A length scale at its bound is expected on few points.
        with _checks.ignoring(module="sklearn|scipy|numpy"):
            self.gpr.set_params(n_restarts_optimizer=1).fit(seen, scores)
            rng = np.random.default_rng([self.seed, len(self.trials)])
            fresh = rng.random((1000, seen.shape[1]))
            kept = rng.random(fresh.shape) < rng.random((len(fresh), 1))
            points = np.where(kept, seen[scores.argmin()], fresh)
            mean, deviation = self.gpr.predict(points, return_std=True)
        for point in points[np.argsort(mean - self.beta * deviation, kind="stable")[:50]]:
            if not self._duplicate(values := self._vector_to_values(point)):
                return {"status": "RUNNING", "values": values}
        return self._random_populate_space()
