"""The limit on new programs, which keeps compiling a small share of a search."""

from __future__ import annotations

from collections.abc import Sequence

from fastak._records import Trial
from fastak.blocks import REGULARISERS
from fastak.training import CandidateInfo
from fastak.tuners._state import SearchState

# Under the aim of 15% of a search, since building candidates and the final model come on top.
_COMPILE_SHARE = 0.12
_FREE_PROGRAMS = 2  # of a family: its start and one size; a judgement


def may_compile(
    state: SearchState, trials: Sequence[Trial], candidate: CandidateInfo, epochs: float, count: int
) -> bool:
    """Whether a candidate has a program already, or the search can afford `count` like it.

    It can if compiling stays a small share of the search, or of this candidate's `epochs`. `trials`
    are those of its family.
    """
    costs, budget = state.costs, state.budget
    setup, own = costs.setup(candidate), epochs * costs.epoch(candidate)
    ran = [(state.describe(trial.values or {}), trial) for trial in trials]
    firsts = {other.program: (other, trial) for other, trial in reversed(ran)}
    is_known = candidate.program in firsts  # though a timed search sees if it has been evicted
    rationed = sum(trial.origin not in REGULARISERS for _, trial in firsts.values())
    if setup <= _COMPILE_SHARE * own or rationed + count - is_known <= _FREE_PROGRAMS:
        return True
    if budget.has_time_limit:
        spent = sum(trial.setup_seconds for trial in state.history.trials)
        return spent + count * setup <= _COMPILE_SHARE * budget.seconds * state.workers
    spent = sum(costs.setup(other) for other, _ in firsts.values())
    work = own + sum(trial.epochs * costs.epoch(other) for other, trial in ran)
    return is_known or spent + count * setup <= _COMPILE_SHARE * work
