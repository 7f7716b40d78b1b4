"""From a tuner's proposal to a job that fits the budget."""

from __future__ import annotations

import math

from fastak._records import Trial
from fastak.training import Description, Job
from fastak.tuners._state import Proposal, Situation

_SHARES = 6  # of a time limit, for tuners that do not say how long a trial is


def is_too_slow(situation: Situation, candidate: Description, proposal: Proposal) -> bool:
    """Whether even a probe of it would take more than its share."""
    budget, costs = situation.budget, situation.costs
    if not situation.ledger.has_model and budget.spent > budget.seconds / 4:
        return False
    epochs = min(proposal.epochs or math.inf, situation.probe_epochs)
    least = costs.seconds(situation.describe({}), epochs)
    room = min(max(_share(situation), 2 * least), max(budget.allowance, least))
    return costs.seconds(candidate, epochs) > room


def job_for(situation: Situation, trial: Trial, candidate: Description, proposal: Proposal) -> Job:
    ledger, budget, share = situation.ledger, situation.budget, _share(situation)
    weights = ledger.models[trial.parent].weights if trial.parent else None
    seconds = proposal.seconds or math.inf
    if candidate.solved:
        epochs, seconds = 1.0, seconds if proposal.step else 2 * share
        seconds = seconds if budget.timed else math.inf
    elif proposal.epochs:
        done = proposal.initial_epoch if weights else 0
        epochs = min(proposal.epochs - done, situation.epochs or math.inf)
    elif situation.epochs:
        epochs = situation.epochs
    else:
        reach = math.floor(situation.costs.epochs_in(candidate, share))
        epochs = min(max(reach, situation.probe_epochs), situation.long_epochs)
        if budget.timed:  # in case the estimate is far off
            seconds = 1.25 * max(share, situation.costs.seconds(candidate, epochs))
    return Job(
        candidate.values,
        situation.trainer.dataset.folds,
        epochs,
        seconds=min(seconds, budget.left),
        # Probes see the rows in the same order, so that they differ by their values alone.
        seed=situation.trainer.seed + (int(trial.name) if weights else 0),
        weights=weights,
        bars=proposal.bars,
        insist=not ledger.has_model and not ledger.running,
        overtime=max(budget.left - seconds, 0) if seconds < math.inf else 0,
        room=situation.room(candidate),
    )


def _share(situation: Situation) -> float:
    """Seconds for a trial of a tuner that does not plan its spending."""
    budget = situation.budget
    if not budget.timed:
        return budget.allowance
    rounds = (
        math.ceil(budget.max_trials / situation.executor.workers) if budget.max_trials else None
    )
    return budget.seconds / min(_SHARES, rounds or _SHARES)
