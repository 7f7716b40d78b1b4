"""The base class of tuners whose trials a KerasTuner oracle chooses."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from fastak.training import CandidateInfo
from fastak.tuners._state import MAX_SKIPS, Proposal, SearchState
from fastak.tuners.strategies._base import Tuner

_SHARES = 6  # untuned; a trial gets the time limit divided by this


class OracleTuner(Tuner):
    """Gives each of an oracle's trials an even share of the budget, and skips slow candidates."""

    _waiting: tuple[str, Mapping[str, Any]] | None = None  # a trial whose lane is busy

    def ask(self, state: SearchState) -> Proposal | None:
        for skips in range(MAX_SKIPS + 1):
            asked, self._waiting = self._waiting or self._adapter.ask(), None
            if asked is None:
                break
            oracle_id, values = asked
            candidate = state.describe(
                {n: v for n, v in values.items() if not n.startswith("tuner/")}
            )
            if not state.has_lane_for(candidate):
                self._waiting = asked
                break
            # After many candidates that were too slow, something has to be run.
            if candidate.error or skips == MAX_SKIPS or not _is_too_slow(state, candidate, values):
                proposal = _proposal(state, candidate, values)
                return dataclasses.replace(proposal, oracle_id=oracle_id)
            self._adapter.skip(oracle_id, candidate.hp, state.worst_score)
        return None


def _proposal(state: SearchState, candidate: CandidateInfo, values: Mapping[str, Any]) -> Proposal:
    """Decide a trial's length. Hyperband's `values` give it, and may name a trial to continue."""
    share, history = _share(state), state.history
    if candidate.gradient_free:
        return Proposal(candidate.values, 1, seconds=2 * share)
    earlier = (t.name for t in history.trials if t.oracle_id == values.get("tuner/trial_id", ""))
    parent = next((name for name in earlier if name in history.models), None)
    if epochs := values.get("tuner/epochs"):
        epochs -= values.get("tuner/initial_epoch", 0) if parent else 0
        return Proposal(candidate.values, min(epochs, state.epochs or math.inf), parent=parent)
    if state.epochs or candidate.error:
        return Proposal(candidate.values, state.epochs or 0, parent=parent)
    reach = math.floor(state.costs.epochs_in(candidate, share))
    epochs = min(max(reach, state.short_epochs), state.full_epochs)
    seconds = 1.25 * max(share, state.costs.seconds(candidate, epochs))  # if the estimate is off
    return Proposal(candidate.values, epochs, seconds=seconds, parent=parent)


def _is_too_slow(state: SearchState, candidate: CandidateInfo, values: Mapping[str, Any]) -> bool:
    """Check whether even a short trial of `candidate` would exceed its share of the time."""
    budget, costs = state.budget, state.costs
    if not state.history.has_model and budget.spent > budget.seconds / 4:
        return False
    epochs = min(values.get("tuner/epochs") or math.inf, state.short_epochs)
    least = costs.seconds(state.describe({}), epochs)
    allowed = min(max(_share(state), 2 * least), max(budget.max_trial_seconds, least))
    return costs.seconds(candidate, epochs) > allowed


def _share(state: SearchState) -> float:
    """Return the seconds allotted to one trial."""
    budget = state.budget
    if not budget.has_time_limit:
        return budget.max_trial_seconds
    rounds = math.ceil(budget.max_trials / state.workers) if budget.max_trials else _SHARES
    return budget.seconds / min(_SHARES, rounds)
