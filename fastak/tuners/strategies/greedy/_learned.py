"""The opening of a timed search: a learned portfolio's candidates, in their order."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping

from fastak.blocks import PORTFOLIO
from fastak.training import CandidateInfo
from fastak.tuners._history import gain_over_baseline, uninterrupted
from fastak.tuners._state import SAMPLE, Proposal, SearchState

# These are judgements.
_MAX_SHARE = 0.6  # of the time left, for one candidate
_SAMPLE_ROWS, _MIN_ROWS_TO_SAMPLE = 40_000, 200_000
_SAMPLE_SECONDS = 5.0
# By what share of the loss a candidate may trail on its first folds. Another family's errors differ
# more, so it can help a blend from further behind. Fewer rows tell too little.
_BEHIND_FAMILY, _BEHIND_LEADER, _MIN_ROWS_TO_RACE = 0.1, 0.25, 1500
# A network may also trail by this share of the best gain, since a small loss still falls fast.
_BEHIND_AT_HALF_TIME = 0.1


def portfolio(state: SearchState, families: Mapping[str, CandidateInfo]) -> Iterator[Proposal]:
    """Propose each untried candidate of these families."""
    started = uninterrupted(state.history.started)
    origins, tried = {t.origin for t in started}, [t.values for t in started if t.origin != SAMPLE]
    for name, values in state.describe({}).presets.items():
        if name.startswith(PORTFOLIO) and name not in origins:
            candidate = state.describe(values)
            if candidate.family in families and candidate.values not in tried:
                epochs = 1 if candidate.gradient_free else state.short_epochs
                yield from [Proposal(candidate.values, epochs, name)] * state.fits(candidate)


def opening(state: SearchState, starts: Mapping[str, CandidateInfo]) -> Proposal | None:
    """Propose the portfolio's next candidate that there is time for.

    Its order was learned for a clock, and without pretrained families. Networks by themselves do
    better in cohorts, which share their compilations.
    """
    kinds = starts.values()
    is_suited = any(c.gradient_free for c in kinds) and not any(c.frozen for c in kinds)
    if not (state.budget.has_time_limit and is_suited):
        return None
    for proposal in portfolio(state, starts):
        candidate = state.describe(proposal.values)
        if not state.history.started and state.problem.rows >= _MIN_ROWS_TO_SAMPLE:
            return Proposal(candidate.values, 1, SAMPLE, _SAMPLE_SECONDS, rows=_SAMPLE_ROWS)
        seconds = state.costs.seconds(candidate, state.short_epochs)
        is_first = not any(t.origin != SAMPLE for t in uninterrupted(state.history.started))
        if is_first or seconds <= _MAX_SHARE * state.budget.max_trial_seconds:
            # On many rows the first trees may be all there is time for. On few, others often win.
            is_free = is_first and state.problem.rows >= _MIN_ROWS_TO_RACE
            most = float("inf") if is_free else _MAX_SHARE * state.budget.max_trial_seconds
            limits = _prune_thresholds(state, candidate)
            return dataclasses.replace(proposal, seconds=most, prune_thresholds=limits)
    return None


def _prune_thresholds(state: SearchState, candidate: CandidateInfo) -> list[float]:
    """The losses above which a candidate stops: after each fold, or a network at half time."""
    if state.problem.rows < _MIN_ROWS_TO_RACE or not state.history.has_model:
        return []
    if not candidate.gradient_free:
        best = state.history.ranked()[0].loss
        gain = gain_over_baseline(best, state.history.baseline_loss)
        lag = max(_BEHIND_LEADER * abs(best), _BEHIND_AT_HALF_TIME * gain)
        return [best + lag] if candidate.is_swappable else []
    rivals = [t for t in state.history.ranked() if t.gradient_free and not t.is_baseline]
    kin = [trial for trial in rivals if trial.family == candidate.family]
    limits = [
        [loss + share * abs(loss) for loss in trials[0].intermediate_losses]
        for trials, share in ((rivals, _BEHIND_LEADER), (kin, _BEHIND_FAMILY))
        if trials
    ]
    return [min(pair) for pair in zip(*limits, strict=False)]
