"""Where one family of networks stands: its best short trial, and what it can afford next."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

from fastak._records import HyperparameterValues, Trial
from fastak.blocks import REGULARISERS, SIZES
from fastak.training import CandidateInfo, key_of
from fastak.tuners._history import uninterrupted
from fastak.tuners._state import FamilyBudget, Proposal
from fastak.tuners.strategies.greedy._compilations import may_compile
from fastak.tuners.strategies.greedy._portfolio import apply_preset

START, FULL = "start", "long"  # as `Trial.origin`, and stored

# These were set by hand while searching MNIST, Fashion-MNIST and CIFAR-10, the data sets that the
# benchmarks report. Their sensitivity has not been measured.
_REGULARISER_SHARE = 0.1  # the most of the time left that a regulariser's short trial may take
_WORTHWHILE = 3.5  # a more expensive candidate must leave time to train for this many short trials
_TOLERANCE_OF_LOSS, _TOLERANCE_OF_GAIN = 0.25, 0.15  # see `loss_tolerance`
# By how many of those tolerances a preset may raise the loss, and still be accepted.
_TOLERANCES = {**dict.fromkeys(REGULARISERS, 1.0), **dict.fromkeys(SIZES, 0.4)}
# Rotation and zoom pay only in a run that is long enough to overfit. If the budget is under so many
# short trials, they may cost only this share of the gain over the baseline.
_SHORT_TRIALS_TO_OVERFIT, _DISTORTION_TOLERANCE = 200, 0.015


class Standing:
    """What follows from a family's trials so far, and from its budget.

    Attributes:
        incumbent: The short trial whose configuration is the most promising for a full one. That
            need not be the one with the best score, since augmentation and size pay only later.
        accepted: The origins of the short trials that became the incumbent.
        spare_trials: How many more may be short, before the last few, which are for full trials.
        is_sparing: New programs are rationed. That ends if there is nothing else to do.
    """

    def __init__(self, family: FamilyBudget, seed: int) -> None:
        state = family.state
        self.state, self.costs, self.history = state, state.costs, state.history
        self.start, self.trials, self.seconds = (
            family.start,
            family.trials,
            family.max_trial_seconds,
        )
        self.has_time_limit = state.budget.has_time_limit
        self.is_alone = family.fraction == 1  # no other family could use what this one leaves
        self.is_sparing = True
        self.short = state.short_epochs
        self.can_promote = state.full_epochs > self.short
        self.rng = random.Random(f"{seed} {len(self.trials)}")
        complete = (trial for trial in self.trials if trial.is_complete and trial.origin != FULL)
        self.short_trials = [trial for trial in complete if trial.epochs >= 0.75 * self.short]
        self.tried = {key_of(trial.values or {}) for trial in uninterrupted(self.trials)}
        self.accepted: list[str] = []
        self.incumbent = self._find_incumbent()
        self.spare_trials = family.trials_left
        if self.can_promote:
            self.spare_trials -= max(1, (state.budget.max_trials or 0) * family.fraction // 5)

    def loss_tolerance(self, loss: float) -> float:
        """A difference in loss that is small beside both the loss and the gain on the baseline."""
        gain = abs(self.history.baseline_loss - loss)
        return min(_TOLERANCE_OF_LOSS * abs(loss), _TOLERANCE_OF_GAIN * gain)

    def short_trial(
        self,
        candidate: CandidateInfo,
        origin: str,
        rival: Trial | None = None,
        tolerances: int = 0,
        trials: int = 1,
    ) -> Proposal:
        """Propose a short trial, which is pruned if it falls so many tolerances behind `rival`."""
        # Half time is no yardstick for a trial whose folds train one by one, nor the reverse.
        count = 1 if candidate.is_swappable else max(len(self.state.problem.dataset.folds) - 1, 1)
        losses = (
            rival.intermediate_losses if rival and len(rival.intermediate_losses) == count else []
        )
        thresholds = [loss + tolerances * self.loss_tolerance(loss) for loss in losses]
        # If the estimate is far off, the trial is cut short before it eats the budget.
        most = max(self.seconds / 4, 2 * self.costs.cohort(candidate, self.short, trials))
        seconds = most if self.has_time_limit and self.can_promote else float("inf")
        return Proposal(candidate.values, self.short, origin, seconds, thresholds)

    def untried(self, points: Any) -> Iterator[CandidateInfo]:
        for candidate in map(self.state.describe, points):
            if key_of(candidate.values) not in self.tried and self.state.fits(candidate):
                yield candidate

    def describe(self, trial: Trial) -> CandidateInfo:
        return self.state.describe(self.values(trial))

    def values(self, trial: Trial) -> HyperparameterValues:
        """A trial's values. The incumbent gathers what trials that ran side by side have found."""
        values = trial.values or {}
        if trial is self.incumbent and self.state.workers > 1:
            for preset in (preset for preset in REGULARISERS if preset in self.accepted):
                values = self.state.describe(
                    apply_preset(self.state.describe(values), preset)
                ).values
        return values

    def is_cheap(self, candidate: CandidateInfo) -> bool:
        """Whether a short trial of it takes little of the time. Without a limit, any does."""
        seconds = self.costs.seconds(candidate, self.short)
        return not self.has_time_limit or seconds <= _REGULARISER_SHARE * self.seconds

    def is_worthwhile(self, candidate: CandidateInfo) -> bool:
        return self.costs.seconds(candidate, self.worthwhile_epochs) <= self.seconds

    def may_compile(self, candidate: CandidateInfo, epochs: float, count: int = 1) -> bool:
        return not self.is_sparing or may_compile(self.state, self.trials, candidate, epochs, count)

    @property
    def worthwhile_epochs(self) -> float:
        """The fewest, in a short trial and a full one, for which it pays to take up a candidate."""
        return min(self.state.full_epochs, _WORTHWHILE * self.short) + self.short * self.can_promote

    def is_users(self, name: str) -> bool:
        """Whether a hyperparameter is in a block that the user wrote, who wants it searched."""
        return name.split("/")[0] in self.state.problem.graph.users_blocks

    def _find_incumbent(self) -> Trial | None:
        incumbent = next(iter(self.short_trials), None)
        for trial in self.short_trials[1:]:
            assert incumbent is not None
            tolerances = _TOLERANCES.get(trial.origin, 0.0) * self.can_promote
            allowed = tolerances * self.loss_tolerance(incumbent.loss)
            is_brief = self.state.budget.seconds < _SHORT_TRIALS_TO_OVERFIT * trial.seconds
            if trial.origin == REGULARISERS[-1] and is_brief:
                gain = abs(self.history.baseline_loss - incumbent.loss)
                allowed = min(allowed, _DISTORTION_TOLERANCE * gain)
            near = tolerances and trial.loss <= incumbent.loss + allowed
            if near or self.history.ranked([incumbent, trial])[0] is trial:
                incumbent = trial
                self.accepted.append(trial.origin)
        return incumbent
