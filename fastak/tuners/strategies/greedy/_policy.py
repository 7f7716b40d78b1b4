"""The default tuner's policy for one family of networks. docs/search.md describes it.

Short trials compare configurations, and full trials train the best of them on from their weights.
The policy keeps no state: each proposal follows from the trials so far and from what is left of the
budget. So a search that is resumed, or given more, carries on as if it had never stopped.
"""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from fastak._records import HyperparameterValues, Status, Trial
from fastak.blocks import REGULARISERS, SIZES, SMALLEST, TRACED_HYPERPARAMETERS
from fastak.training import CandidateInfo
from fastak.tuners._history import uninterrupted
from fastak.tuners._state import FamilyBudget, Proposal
from fastak.tuners.strategies.greedy._portfolio import apply_preset, neighbours

START, FULL = "start", "long"  # as `Trial.origin`, and stored

# These were set by hand while searching MNIST, Fashion-MNIST and CIFAR-10, the data sets that the
# benchmarks report. Their sensitivity has not been measured.
_REGULARISER_SHARE = 0.1  # the most of the time left that a regulariser's short trial may take
_RACE_SHARE = 0.05  # sizes whose short trials take less are all tried, from the smallest up
_LOCAL_TO_FULL = 0.5  # the most time on local search for each second of full trials
_WORTHWHILE = 3.5  # a more expensive candidate must leave time to train for this many short trials
_PROMOTED = 3  # how far down the ranking a short trial earns a full one
_MAX_BUILDS = 10  # to find one neighbour that is small and cheap enough
_TOLERANCE_OF_LOSS, _TOLERANCE_OF_GAIN = 0.25, 0.15  # see `_loss_tolerance`
# By how many of those tolerances a preset may raise the loss, and still be accepted.
_TOLERANCES = {**dict.fromkeys(REGULARISERS, 1.0), **dict.fromkeys(SIZES, 0.4)}
# Rotation and zoom pay only in a run that is long enough to overfit. If the budget is under so many
# short trials, they may cost only this share of the gain over the baseline.
_SHORT_TRIALS_TO_OVERFIT, _DISTORTION_TOLERANCE = 200, 0.015


class GreedyPolicy:
    """Decides one family's next trial.

    Attributes:
        incumbent: The short trial whose configuration is the most promising for a full one. That
            need not be the one with the best score, since augmentation and size pay only later.
        accepted: The origins of the short trials that became the incumbent.
        spare_trials: How many more may be short, before the last few, which are for full trials.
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
        self.short = state.short_epochs
        self.can_promote = state.full_epochs > self.short
        self.rng = random.Random(f"{seed} {len(self.trials)}")
        complete = (trial for trial in self.trials if trial.is_complete and trial.origin != FULL)
        self.short_trials = [trial for trial in complete if trial.epochs >= 0.75 * self.short]
        self.accepted: list[str] = []
        self.incumbent = self._find_incumbent()
        self.spare_trials = family.trials_left
        if self.can_promote:
            self.spare_trials -= max(1, (state.budget.max_trials or 0) * family.fraction // 5)

    def propose(self) -> Proposal | None:
        running = [t for t in self.trials if t.status == Status.RUNNING and t.origin != FULL]
        if running and self.spare_trials <= 0:
            return None  # the last trials wait to learn what deserves them
        if not any(trial.is_complete for trial in self.trials):
            beside = running and (self._next_preset(running[0]) or self._local_search(running[0]))
            return beside or self._first_trial()
        full, best = self._promotion(), self.incumbent
        if full and self.spare_trials <= 0:
            return full
        if best is None:
            found = self._first_short_trial(full) or full
        else:
            found = self._next_preset(best) or self._local_search(best, full) or full
        return found or (self._promotion(overfitted=True) if self.is_alone else None)

    def _find_incumbent(self) -> Trial | None:
        incumbent = next(iter(self.short_trials), None)
        for trial in self.short_trials[1:]:
            assert incumbent is not None
            tolerances = _TOLERANCES.get(trial.origin, 0.0) * self.can_promote
            allowed = tolerances * self._loss_tolerance(incumbent.loss)
            is_brief = self.state.budget.seconds < _SHORT_TRIALS_TO_OVERFIT * trial.seconds
            if trial.origin == REGULARISERS[-1] and is_brief:
                gain = abs(self.history.baseline_loss - incumbent.loss)
                allowed = min(allowed, _DISTORTION_TOLERANCE * gain)
            near = tolerances and trial.loss <= incumbent.loss + allowed
            if near or self.history.ranked([incumbent, trial])[0] is trial:
                incumbent = trial
                self.accepted.append(trial.origin)
        return incumbent

    def _loss_tolerance(self, loss: float) -> float:
        """A difference in loss that is small beside both the loss and the gain on the baseline."""
        gain = abs(self.history.baseline_loss - loss)
        return min(_TOLERANCE_OF_LOSS * abs(loss), _TOLERANCE_OF_GAIN * gain)

    def _first_trial(self) -> Proposal | None:
        """Propose the cheap first candidate. With no time to compare, it gets the whole budget."""
        candidate = next(self._untried(self._first_candidates()), None)
        if candidate is None:
            return None
        seconds = self.costs.seconds(candidate, self.short)
        if self.history.has_model and seconds > self.seconds:
            return None
        if self.spare_trials > 0 and not (self.has_time_limit and seconds > self.seconds / 4):
            return self._short_trial(candidate, START)
        epochs = self.state.epochs or max(6, 2 * self.short)
        if not self.state.epochs and not self.has_time_limit:
            epochs = min(epochs, max(self.short, self._epochs_for(candidate)))
        return Proposal(candidate.values, epochs, origin=FULL)

    def _first_candidates(self) -> Iterator[HyperparameterValues]:
        """The default, and then what is most likely to avoid whatever made it fail."""
        default = self.start
        yield default.values
        near = sorted(neighbours(default), key=lambda n: not self._is_users(n[0]))
        yield from (values for name, values in near if self._is_users(name))
        rates = [min(hp.values) for hp in default.hp.space if hp.name == "learning_rate"]
        for values in (default.values, apply_preset(default, SMALLEST)):
            yield from ({**values, "learning_rate": rate} for rate in rates)
            yield values
        yield from (values for _, values in reversed(near))
        for trial in self.trials:
            yield from (values for _, values in neighbours(self._describe(trial)))

    def _first_short_trial(self, full: Proposal | None) -> Proposal | None:
        """Start comparing, if the search began with a full trial and there is time after all."""
        candidate = self._describe(self.history.ranked(self.trials)[0])
        again = sum(trial.origin == START for trial in self.trials) < 2
        affordable = self._is_cheap(candidate) if full else self._is_worthwhile(candidate)
        return self._short_trial(candidate, START) if again and affordable else None

    def _next_preset(self, incumbent: Trial) -> Proposal | None:
        base, tried = self._describe(incumbent), {trial.origin for trial in self.trials}
        regulariser = self._regulariser(base, tried)
        # Size gains the most, so the last short trial is kept for it.
        size = self._size(base, tried) if not regulariser or self.spare_trials <= 1 else None
        found = size or regulariser
        return found and self._short_trial(*found, incumbent, tolerances=2)

    def _regulariser(
        self, base: CandidateInfo, tried: set[str]
    ) -> tuple[CandidateInfo, str] | None:
        for preset in REGULARISERS if self._is_cheap(base) else ():
            if preset not in tried:
                for candidate in self._untried([apply_preset(base, preset)]):
                    return candidate, preset
        return None

    def _size(self, base: CandidateInfo, tried: set[str]) -> tuple[CandidateInfo, str] | None:
        larger = list(itertools.takewhile(lambda preset: preset not in tried, reversed(SIZES)))
        found = None
        for preset in reversed(larger):
            for candidate in self._untried([apply_preset(base, preset)]):
                if not self._is_worthwhile(candidate):
                    return found
                found = candidate, preset
                quick = self.costs.seconds(candidate, self.short) <= _RACE_SHARE * self.seconds
                if quick and self.spare_trials > 1:
                    return found
        return found

    def _local_search(self, incumbent: Trial, full: Proposal | None = None) -> Proposal | None:
        """Propose a short trial of a neighbour, which differs in one hyperparameter."""
        base = self._describe(incumbent)
        if self.has_time_limit and not self._has_time_for_neighbour(base, full):
            return None
        # Short trials cannot show what augmentation gains, so they would vote it out again.
        settled = {n for p in REGULARISERS if p in self.accepted for n in base.presets.get(p, {})}
        uses = Counter(trial.origin for trial in self.trials)

        def order(neighbour: tuple[str, Any]) -> tuple[Any, ...]:
            name = neighbour[0]
            first = 0 if self._is_users(name) else 1 if name in TRACED_HYPERPARAMETERS else 2
            return name in settled, uses[name], first, self.rng.random()

        tried = [trial.values for trial in self.trials]
        near = (
            neighbour
            for start in (incumbent, *self.history.ranked(self.short_trials))
            for neighbour in sorted(neighbours(self._describe(start)), key=order)
            if neighbour[1] not in tried
        )
        for name, values in itertools.islice(near, _MAX_BUILDS if self.has_time_limit else None):
            for candidate in self._untried([values]):
                if candidate.flops <= base.flops or self._is_worthwhile(candidate):
                    return self._short_trial(candidate, name, incumbent, tolerances=1)
        return None

    def _has_time_for_neighbour(self, base: CandidateInfo, full: Proposal | None) -> bool:
        if full is None:  # a better short trial is of use only if it can be trained on
            lengths = 3 if self.can_promote else 1.2
            return self.seconds >= self.costs.seconds(base, lengths * self.short)
        cost = self.costs.seconds(base, self.short)
        planned = self.costs.seconds(self.state.describe(full.values), full.epochs or 0)
        others = (START, FULL, *_TOLERANCES)
        on_local = cost + sum(t.seconds for t in self.trials if t.origin not in others)
        on_full = planned + sum(t.seconds for t in self.trials if t.origin == FULL)
        return self.seconds >= cost + planned and on_local <= _LOCAL_TO_FULL * on_full

    def _promotion(self, *, overfitted: bool = False) -> Proposal | None:
        """Propose a full trial, from the weights of the most deserving trial that has had none.

        One that was at its best in its first half has `overfitted`, and is a last resort.
        """
        best = self.history.ranked(self.trials)[0]
        promoted = [trial.values for trial in uninterrupted(self.trials) if trial.origin == FULL]
        leaders = [self.incumbent, *self.history.ranked(self.short_trials)[:_PROMOTED]]
        deserving = [t for t in leaders if t and self._values(t) not in promoted]
        if all(t.parent != best.name for t in self.trials) and best not in deserving:
            # Behind the incumbent's own full trial, but ahead of those of the runners-up.
            deserving.insert(self.incumbent in deserving, best)
        for trial in (t for t in deserving if overfitted or t.total_epochs >= t.epochs / 2):
            candidate, wanted = self._describe(trial), self._next_length(trial)
            affordable = min(wanted, self._epochs_for(candidate))
            least = max(trial.epochs, self.short) if promoted else trial.epochs / 2
            if wanted and affordable >= least:
                planned = wanted if self.has_time_limit or self.state.epochs else affordable
                return Proposal(candidate.values, planned, trial_id=trial.oracle_id, origin=FULL)
        return None

    def _next_length(self, trial: Trial) -> float:
        """The epochs of a trial that goes on from this one; 0 if it has had all that it can use."""
        if trial.epochs < 0.9 * self.state.full_epochs:
            return self.state.full_epochs
        parents = (t.loss for t in self.trials if t.name == trial.parent)
        gained = all(trial.loss < loss - 0.2 * self._loss_tolerance(loss) for loss in parents)
        return 2 * trial.epochs if gained and not self.state.epochs else 0

    def _epochs_for(self, candidate: CandidateInfo) -> float:
        if not self.has_time_limit and self.state.epochs:
            return math.inf
        epochs = self.costs.epochs_in(candidate, self.seconds)
        return epochs if self.has_time_limit or epochs < 1 else math.floor(epochs)

    def _short_trial(
        self, candidate: CandidateInfo, origin: str, rival: Trial | None = None, tolerances: int = 0
    ) -> Proposal:
        """Propose a short trial, which is pruned if it falls so many tolerances behind `rival`."""
        losses = rival.intermediate_losses if rival else []
        thresholds = [loss + tolerances * self._loss_tolerance(loss) for loss in losses]
        # If the estimate is far off, the trial is cut short before it eats the budget.
        most = max(self.seconds / 4, 2 * self.costs.seconds(candidate, self.short))
        seconds = most if self.has_time_limit and self.can_promote else None
        return Proposal(candidate.values, self.short, origin, seconds, thresholds)

    def _untried(self, points: Any) -> Iterator[CandidateInfo]:
        tried = [trial.values for trial in uninterrupted(self.trials)]
        for candidate in map(self.state.describe, points):
            if candidate.values not in tried and self.state.fits(candidate):
                yield candidate

    def _describe(self, trial: Trial) -> CandidateInfo:
        return self.state.describe(self._values(trial))

    def _values(self, trial: Trial) -> HyperparameterValues:
        """A trial's values. The incumbent gathers what trials that ran side by side have found."""
        values = trial.values or {}
        if trial is self.incumbent and self.state.executor.workers > 1:
            for preset in (preset for preset in REGULARISERS if preset in self.accepted):
                values = self.state.describe(
                    apply_preset(self.state.describe(values), preset)
                ).values
        return values

    def _is_cheap(self, candidate: CandidateInfo) -> bool:
        """Whether a short trial of it takes little of the time. Without a limit, any does."""
        seconds = self.costs.seconds(candidate, self.short)
        return not self.has_time_limit or seconds <= _REGULARISER_SHARE * self.seconds

    def _is_worthwhile(self, candidate: CandidateInfo) -> bool:
        epochs = min(self.state.full_epochs, _WORTHWHILE * self.short)
        return self.costs.seconds(candidate, epochs + self.short * self.can_promote) <= self.seconds

    def _is_users(self, name: str) -> bool:
        """Whether a hyperparameter is in a block that the user wrote, who wants it searched."""
        return name.split("/")[0] in self.state.problem.graph.users_blocks
