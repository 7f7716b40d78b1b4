"""The default tuner, as a KerasTuner oracle."""

from __future__ import annotations

import weakref
from typing import Any

import keras_tuner

from fastak.tuners._state import Proposal, SearchState
from fastak.tuners.strategies._base import Tuner
from fastak.tuners.strategies.greedy._families import propose


class Greedy(Tuner):
    """The default: short trials choose augmentation and size, and full ones get most time."""

    __module__ = "fastak"  # for pickles
    _plans_budget = True

    def _make_oracle(self, state: SearchState, **settings: Any) -> keras_tuner.Oracle:
        return _GreedyOracle(state, **settings)

    def _foresee(self, state: SearchState) -> Proposal | None:
        return self.oracle and propose(state, self.oracle.seed)


class _GreedyOracle(keras_tuner.Oracle):
    def __init__(self, state: SearchState, **settings: Any) -> None:
        super().__init__(**settings)
        # The oracle outlives the search, and the data must not.
        self._state = weakref.ref(state)
        self._queue: list[Proposal] = []

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if not self._queue and (state := self._state()) and (found := propose(state, self.seed)):
            self._queue = found.unpacked()
        if not self._queue:
            return {"status": "STOPPED"}
        return {"status": "RUNNING", "values": self._queue.pop(0).to_values()}
