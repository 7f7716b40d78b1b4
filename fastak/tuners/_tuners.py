"""The values of `tuner=`. Each makes an oracle; one loop runs them all."""

from __future__ import annotations

import inspect
import math
import warnings
import weakref
from typing import Any

import keras_tuner
import numpy as np
from keras_tuner import oracles

from fastak import _checks
from fastak.tuners._families import propose
from fastak.tuners._findings import Summaries
from fastak.tuners._situation import Situation


class Tuner(Summaries):
    """An estimator's `.tuner`. Pass a subclass as `tuner=`; there is no need to make one.

    Attributes:
        oracle: The KerasTuner oracle of the running or the last search; None before the first.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args or kwargs:
            raise TypeError(
                f"{type(self).__name__} takes no arguments: pass the class as tuner=, and give the "
                "estimator its objective, max_trials and seed. For other settings, pass a "
                "KerasTuner oracle as tuner=."
            )

    def _make_oracle(self, situation: Situation, **settings: Any) -> keras_tuner.Oracle:
        """`settings` are `objective` and `seed`."""
        raise NotImplementedError


class Greedy(Tuner):
    """The default: short runs choose augmentation and size, and long runs get most of the time."""

    def _make_oracle(self, situation: Situation, **settings: Any) -> keras_tuner.Oracle:
        return _GreedyOracle(situation, **settings)


class RandomSearch(Tuner):
    """Random points of the space, each with an even share of the budget."""

    def _make_oracle(self, situation: Situation, **settings: Any) -> keras_tuner.Oracle:
        return oracles.RandomSearchOracle(max_trials=None, **settings)


class Hyperband(Tuner):
    """Many random points for a short time, and the best of them for longer."""

    def _make_oracle(self, situation: Situation, **settings: Any) -> keras_tuner.Oracle:
        reach = situation.costs.epochs_in(situation.describe({}), situation.budget.allowance / 10)
        longest = situation.epochs or math.ceil(min(max(reach, 3), situation.long_epochs))
        return oracles.HyperbandOracle(max_epochs=longest, hyperband_iterations=10**6, **settings)


class BayesianOptimization(Tuner):
    """A few random points, and then those that a Gaussian process expects the most from."""

    def _make_oracle(self, situation: Situation, **settings: Any) -> keras_tuner.Oracle:
        return _BayesianOracle(max_trials=None, num_initial_points=4, **settings)


class _UsersOracle(Tuner):
    def __init__(self, given: Any) -> None:
        super().__init__()
        self._given = given

    def _make_oracle(self, situation: Situation, **settings: Any) -> keras_tuner.Oracle:
        if isinstance(self._given, keras_tuner.Oracle):
            return self._given
        taken = inspect.signature(self._given).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in taken.values())
        settings |= {"max_trials": None} if "max_trials" in taken else {}
        return self._given(**{k: v for k, v in settings.items() if takes_any or k in taken})


_BY_NAME = {
    "greedy": Greedy,
    "random": RandomSearch,
    "hyperband": Hyperband,
    "bayesian": BayesianOptimization,
}


def make_tuner(choice: Any) -> Tuner:
    if choice is None or isinstance(choice, str):
        _checks.one_of("tuner", "greedy" if choice is None else choice, _BY_NAME)
        return _BY_NAME[choice or "greedy"]()
    kind = choice if isinstance(choice, type) else type(choice)
    if issubclass(kind, keras_tuner.Oracle):
        return _UsersOracle(choice)
    if kind is choice and issubclass(kind, Tuner):
        return kind()
    raise TypeError(
        f"tuner must be one of {list(_BY_NAME)}, one of fastak's tuner classes, or a "
        f"keras_tuner.Oracle or its class, but is {choice!r}."
    )


class _GreedyOracle(keras_tuner.Oracle):
    def __init__(self, situation: Situation, **settings: Any) -> None:
        super().__init__(**settings)
        # The oracle outlives the search, and the data must not.
        self._situation = weakref.ref(situation)

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        situation = self._situation()
        proposal = situation and propose(situation, self.seed)
        if not proposal:
            return {"status": "STOPPED"}
        return {"status": "RUNNING", "values": proposal.to_values()}


class _BayesianOracle(oracles.BayesianOptimizationOracle):
    """Picks the most promising of many random points, in milliseconds.

    KerasTuner's own 50 gradient searches take seconds, during which the time limit can pass, and
    in a space of choices they often end on a point that has been tried.
    """

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if sum(t.status == "COMPLETED" for t in self.trials.values()) < self.num_initial_points:
            return self._random_populate_space()
        seen, scores = self._vectorize_trials()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a length scale at its bound is expected on few points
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
