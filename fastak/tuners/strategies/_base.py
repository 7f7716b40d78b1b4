"""The base class of tuners, with KerasTuner's methods for a search that has ended."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import keras_tuner
from sklearn.exceptions import NotFittedError

from fastak import _checks
from fastak._records import Trial
from fastak.tuners._state import Proposal, SearchState
from fastak.tuners.strategies._oracle_adapter import OracleAdapter


@dataclass(frozen=True)
class SearchResults:
    """The trials and the models of a search that has ended.

    Attributes:
        rows: The leaderboard's rows, best first.
        models: Functions that each build a model: the delivered one, then the other kept trials.
    """

    rows: Sequence[Trial]
    objective: keras_tuner.Objective
    models: Sequence[Callable[[], keras.Model]]


class _Record(keras_tuner.Oracle):
    """An oracle that chooses nothing, and only lists the trials that it is told of."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        return {"status": "RUNNING", "values": {}}


class Tuner:
    """An estimator's `.tuner`. Pass a subclass as `tuner=`, without instantiating it.

    Attributes:
        oracle: The KerasTuner oracle of the running or the last search; None before the first.
        keeps_no_state: Whether `ask` depends on its argument alone. If so, it may be asked about
            imagined searches, to find out what to compile ahead.
    """

    oracle: keras_tuner.Oracle | None = None
    keeps_no_state = False
    _adapter: OracleAdapter
    _results: SearchResults | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args or kwargs:
            raise TypeError(
                f"{type(self).__name__} takes no arguments: pass the class as tuner=, and give the "
                "estimator its objective, max_trials and seed. For other settings, pass a "
                "KerasTuner oracle as tuner=."
            )

    def make_oracle(self, state: SearchState, **settings: Any) -> keras_tuner.Oracle:
        """Make the oracle for one search. `settings` are `objective` and `seed`."""
        return _Record(**settings)

    def ask(self, state: SearchState) -> Proposal | None:
        """Propose what to run on one of the free lanes, or None if there is nothing for now."""
        raise NotImplementedError

    def _start(self, state: SearchState, stored: Mapping[str, Any] | None) -> OracleAdapter:
        """Make the oracle, in its `stored` state if the search is resumed."""
        scorer = state.problem.scorer
        objective = keras_tuner.Objective(f"val_{scorer.objective}", scorer.direction)
        # KerasTuner treats a seed of 0 as no seed.
        self.oracle = self.make_oracle(state, objective=objective, seed=state.problem.seed + 1)
        self._adapter = OracleAdapter(self.oracle, objective, state.describe({}).hp)
        if stored is not None:
            self._adapter.restore(stored)
        return self._adapter

    @_checks.strict
    def get_best_hyperparameters(self, num_trials: int = 1) -> list[keras_tuner.HyperParameters]:
        """Return the best trials' hyperparameters, best first. Blends and baselines have none."""
        found = []
        for trial in self._best(num_trials):
            found.append(keras_tuner.HyperParameters())
            for name, value in (trial.values or {}).items():
                found[-1].Fixed(name, value)
        return found

    @_checks.strict
    def get_best_models(self, num_models: int = 1) -> list[keras.Model]:
        """Return the model that `export_model` gives, then those of the next best trials.

        A search keeps the weights of about six trials. A loaded estimator has only the first model.
        """
        _checks.integer("num_models", num_models)
        return [make() for make in self._found.models[:num_models]]

    @_checks.strict
    def results_summary(self, num_trials: int = 10) -> None:
        """Print the best trials' scores and hyperparameters."""
        trials, objective = self._best(num_trials), self._found.objective
        print(
            f"Results summary: the best {len(trials)} by {objective.name} ({objective.direction})"
        )
        for trial in trials:
            print(f"\nTrial {trial.name}: {trial.scores[objective.name.removeprefix('val_')]:.6g}")
            for name, value in (trial.values or {}).items():
                print(f"  {name}: {value}")

    @_checks.strict
    def search_space_summary(self, extended: bool = False) -> None:
        """Print the hyperparameters that the search has met; `extended` adds their conditions."""
        if self.oracle is None:
            raise NotFittedError("The space depends on the data. Call fit in this process first.")
        space = [hp for hp in self.oracle.get_space().space if not hp.name.startswith("tuner/")]
        print(f"Search space summary: {len(space)} hyperparameter(s)")
        for hp in space:
            hidden = ("name", "ordered") if extended else ("name", "ordered", "conditions")
            config = {key: v for key, v in hp.get_config().items() if key not in hidden}
            print(f"  {hp.name} ({type(hp).__name__}): {config}")

    def __getstate__(self) -> dict[str, Any]:
        """Pickle nothing, since the oracle refers to its search, which refers to the data."""
        return {}

    def _best(self, count: int) -> list[Trial]:
        _checks.integer("num_trials", count)
        return [t for t in self._found.rows if t.values is not None and t.scores][:count]

    @property
    def _found(self) -> SearchResults:
        if self._results is None:
            raise NotFittedError("No search has ended yet. Call fit first.")
        return self._results
