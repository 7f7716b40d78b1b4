"""The default tuner, which chooses among the moves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from fastak._records import Status
from fastak.tuners._state import Proposal, SearchState
from fastak.tuners.strategies._base import Tuner
from fastak.tuners.strategies.greedy._family import FULL, Family, Move
from fastak.tuners.strategies.greedy._moves import filled, moves, openings
from fastak.tuners.strategies.greedy._policy import POLICY
from fastak.tuners.strategies.greedy._space import starts


class Greedy(Tuner):
    """The default: short trials choose augmentation and size, and full ones get most time."""

    __module__ = "fastak"  # for pickles
    keeps_no_state = True

    def ask(self, state: SearchState) -> Proposal | None:
        """Propose the first move that has a free lane and fits the budget."""
        families = [Family(state, start, POLICY.opening) for start in starts(state)]
        is_owed = all(t.status == Status.FAILED for family in families for t in family.trials)
        for family, move in openings(families):
            if state.has_lane_for(move.candidate) and (is_owed or family.affords(move)):
                return _proposal(family, move)
        for lane in dict.fromkeys(f.lane for f in families if state.has_lane_for(f.start)):
            turns = list(_turns([family for family in families if family.lane == lane]))
            # If no family can use its share, offer each all the time; then let short trials use it.
            whole = (replace(f, share=1) for f in turns)
            last = (replace(f, share=1, exploring=1) for f in turns if not f.running)
            for family in chain(turns, whole, last):
                for move in moves(family):
                    if family.affords(move) or (is_owed and not family.is_question(move)):
                        return _proposal(family, move)
        return None


def _turns(waiting: list[Family]) -> Iterator[Family]:
    """Yield a lane's families with their shares of the lane, least time spent per weight first."""
    while waiting:
        untried = [family for family in waiting if not (family.trials or family.is_solved)]
        rivals = [family for family in waiting if family not in untried[1:]]  # one at a time
        waiting.remove(turn := min(rivals, key=lambda family: family.spent / family.weight))
        share = turn.weight / sum(family.weight for family in rivals)
        share = min(share * turn.state.executor.lanes[turn.lane], 1)
        yield replace(turn, share=share, exploring=POLICY.exploring)


def _proposal(family: Family, move: Move) -> Proposal:
    state, candidate, epochs = family.state, move.candidate, move.longest or move.epochs
    if move.longest and not (state.budget.has_time_limit or state.epochs):
        affordable = state.costs.epochs_in(candidate, family.seconds) // 1
        epochs = min(epochs, max(affordable, move.epochs))
    if not (move.parent or move.companions):
        move = filled(family, move, family.free_places(candidate))
    limits = () if move.origin == FULL or candidate.frozen else _thresholds(family, move)
    plan = move.origin, family.seconds, limits, move.parent, move.rows, move.companions
    return Proposal(candidate.values, epochs, *plan, in_cohorts=state.budget.max_trials != 1)


def _thresholds(family: Family, move: Move) -> Sequence[float]:
    """Return the losses that stop a trial: after each fold, or for a small network at half time."""
    history, folds = family.state.history, len(family.state.problem.dataset.folds)
    solved = [t for t in history.ranked(history.trials) if t.gradient_free and family.is_solved]
    rivals = [(trial, POLICY.stopping) for trial in solved[:1]]
    rivals += [(trial, 1 if solved else POLICY.stopping) for trial in family.leaders[-1:]]
    limits = [
        [loss + lag * family.tolerance(loss) for loss in rival.intermediate_losses]
        for rival, lag in rivals
        if len(rival.intermediate_losses) == (move.candidate.is_swappable or max(folds - 1, 1))
    ]
    return [min(losses) for losses in zip(*limits, strict=True)]
