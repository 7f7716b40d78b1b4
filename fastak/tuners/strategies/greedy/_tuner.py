"""The default tuner."""

from __future__ import annotations

import dataclasses

from fastak.tuners._state import Proposal, SearchState
from fastak.tuners.strategies._base import Tuner
from fastak.tuners.strategies.greedy._families import propose


class Greedy(Tuner):
    """The default: short trials choose augmentation and size, and full ones get most time."""

    __module__ = "fastak"  # for pickles

    def ask(self, state: SearchState) -> Proposal | None:
        found = propose(state, state.problem.seed + 1)
        return found and dataclasses.replace(found, in_cohorts=state.budget.max_trials != 1)
