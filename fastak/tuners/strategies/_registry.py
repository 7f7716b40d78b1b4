"""Makes a tuner from the argument `tuner=`."""

from __future__ import annotations

import inspect
from typing import Any

import keras_tuner

from fastak import _checks
from fastak.tuners._state import SearchState
from fastak.tuners.strategies._base import Tuner
from fastak.tuners.strategies._keras_tuner import BayesianOptimization, Hyperband, RandomSearch
from fastak.tuners.strategies._oracle_tuner import OracleTuner
from fastak.tuners.strategies.greedy._choose import Greedy


class _UsersOracle(OracleTuner):
    def __init__(self, given: Any) -> None:
        super().__init__()
        self._given = given

    def make_oracle(self, state: SearchState, **settings: Any) -> keras_tuner.Oracle:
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
