"""The default tuner's policy for one family of networks. docs/search.md describes it.

It keeps no state: each proposal follows from the ledger and from what is left of the budget. So a
search that is resumed, or given more, carries on as if it had never stopped.
"""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from fastak._records import RUNNING, Trial
from fastak.blocks import TRACED_HYPERPARAMETERS
from fastak.training import CandidateInfo
from fastak.tuners._state import FamilyBudget, Proposal
from fastak.tuners.strategies.greedy._portfolio import (
    REGULARISERS,
    SIZES,
    SMALLEST,
    apply_preset,
    neighbours,
)

START, FULL = "start", "long"

_PROBE_SHARE = 0.1  # the most of what is left that a regulariser's probe may take
_RACE_SHARE = 0.05  # sizes whose probes take less are all tried, from the smallest up
_LOCAL_TO_LONG = 0.5  # the most time on local moves for each second of long runs
_WORTHWHILE = 3.5  # a dearer candidate is tried only if it can then train for this many probes
_PROMOTED = 3  # how far down the ranking a probe earns a long run
_PROBES_TO_OVERFIT = 200
_MAX_BUILDS = 10  # to find one local move that is small and cheap enough
# How much worse a probe's loss may be for the move to be accepted; see `_loss_tolerance`.
_TOLERANCE = {**dict.fromkeys(REGULARISERS, 1.0), **dict.fromkeys(SIZES, 0.4)}


class GreedyPolicy:
    """One decision.

    Attributes:
        incumbent: The probe whose configuration is the most promising for a long run. That need not be
            the one with the best score, since augmentation and size pay only later.
    """

    def __init__(self, share: FamilyBudget, seed: int) -> None:
        state = share.state
        self.state, self.costs, self.history = state, state.costs, state.history
        self.start, self.trials, self.max_trial_seconds = (
            share.start,
            share.trials,
            share.max_trial_seconds,
        )
        self.is_alone = share.fraction == 1  # no other family could use what this one leaves
        self.short = state.short_epochs
        self.rng = random.Random(f"{seed} {len(self.trials)}")
        self.probes = [
            t
            for t in self.trials
            if t.is_complete and t.origin != FULL and t.epochs >= 0.75 * self.short
        ]
        self.accepted: list[str] = []
        self.incumbent = self._find_incumbent()
        # Trials that may go on probes, before the last few, which are for long runs.
        self.spare_trials = share.trials_left
        if state.full_epochs > self.short:
            self.spare_trials -= max(1, (state.budget.max_trials or 0) * share.fraction // 5)

    def propose(self) -> Proposal | None:
        probing = [t for t in self.trials if t.status == RUNNING and t.origin != FULL]
        if probing and self.spare_trials <= 0:
            return None  # the last trials wait to learn what deserves them
        if not any(trial.is_complete for trial in self.trials):
            beside = probing and (self._portfolio_move(probing[0]) or self._local_move(probing[0]))
            return beside or self._opening()
        long = self._promotion()
        if long and self.spare_trials <= 0:
            return long
        if self.incumbent is None:
            found = self._first_probe(long) or long
        else:
            found = (
                self._portfolio_move(self.incumbent)
                or self._local_move(self.incumbent, long)
                or long
            )
        return found or (self._promotion(overfitted=True) if self.is_alone else None)

    def _find_incumbent(self) -> Trial | None:
        incumbent = next(iter(self.probes), None)
        for trial in self.probes[1:]:
            assert incumbent is not None
            tolerance = _TOLERANCE.get(trial.origin, 0.0) * (self.state.full_epochs > self.short)
            room = tolerance * self._loss_tolerance(incumbent.loss)
            if trial.origin == REGULARISERS[-1] and self._is_brief(trial):
                room = min(room, 0.015 * abs(self.history.baseline_loss - incumbent.loss))
            near = tolerance and trial.loss <= incumbent.loss + room
            if near or self.history.ranked([incumbent, trial])[0] is trial:
                incumbent = trial
                self.accepted.append(trial.origin)
        return incumbent

    def _is_brief(self, probe: Trial) -> bool:
        """Whether the budget is too small for a model that still has much to learn to overfit."""
        return self.state.budget.seconds < _PROBES_TO_OVERFIT * probe.seconds

    def _loss_tolerance(self, loss: float) -> float:
        """A difference in loss that is small beside both the loss and what has been learned."""
        return min(0.25 * abs(loss), 0.15 * abs(self.history.baseline_loss - loss))

    def _opening(self) -> Proposal | None:
        """The cheap first candidate. If there is no time to compare, it gets the whole budget."""
        candidate = next(self._untried(self._openings()), None)
        if candidate is None:
            return None
        if (
            self.history.has_model
            and self.costs.seconds(candidate, self.short) > self.max_trial_seconds
        ):
            return None
        alone = self.costs.seconds(candidate, self.short) > self.max_trial_seconds / 4
        if self.spare_trials > 0 and not (alone and self.state.budget.has_time_limit):
            return self._probe(candidate, START)
        epochs = self.state.epochs or max(6, 2 * self.short)
        if not self.state.epochs and not self.state.budget.has_time_limit:
            epochs = min(epochs, max(self.short, self._epochs_for(candidate)))
        return Proposal(candidate.values, epochs, origin=FULL)

    def _openings(self) -> Iterator[Mapping[str, Any]]:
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

    def _first_probe(self, long: Proposal | None) -> Proposal | None:
        """The search began with a long run, and there turns out to be time to compare."""
        candidate = self._describe(self.history.ranked(self.trials)[0])
        again = sum(trial.origin == START for trial in self.trials) < 2
        affordable = self._is_cheap(candidate) if long else self._is_worthwhile(candidate)
        return self._probe(candidate, START) if again and affordable else None

    def _portfolio_move(self, incumbent: Trial) -> Proposal | None:
        origin = self._describe(incumbent)
        tried = {trial.origin for trial in self.trials}
        regulariser = self._regulariser(origin, tried)
        # Size gains the most, so the last probe is kept for it.
        size = self._size(origin, tried) if not regulariser or self.spare_trials <= 1 else None
        found = size or regulariser
        return found and self._probe(*found, incumbent, tolerance=2)

    def _regulariser(
        self, origin: CandidateInfo, tried: set[str]
    ) -> tuple[CandidateInfo, str] | None:
        for preset in REGULARISERS if self._is_cheap(origin) else ():
            if preset not in tried:
                for candidate in self._untried([apply_preset(origin, preset)]):
                    return candidate, preset
        return None

    def _size(self, origin: CandidateInfo, tried: set[str]) -> tuple[CandidateInfo, str] | None:
        larger = list(itertools.takewhile(lambda preset: preset not in tried, reversed(SIZES)))
        found = None
        for preset in reversed(larger):
            for candidate in self._untried([apply_preset(origin, preset)]):
                if not self._is_worthwhile(candidate):
                    return found
                found = candidate, preset
                if self._is_cheap(candidate, _RACE_SHARE) and self.spare_trials > 1:
                    return found
        return found

    def _local_move(self, incumbent: Trial, long: Proposal | None = None) -> Proposal | None:
        origin = self._describe(incumbent)
        if not self._has_time_for_local_move(origin, long):
            return None
        # Probes are too short to show what augmentation gains, so they would vote it out again.
        settled = {n for m in REGULARISERS if m in self.accepted for n in origin.presets.get(m, {})}
        uses = Counter(trial.origin for trial in self.trials)

        def order(neighbour: tuple[str, Any]) -> tuple[Any, ...]:
            name = neighbour[0]
            first = 0 if self._is_users(name) else 1 if name in TRACED_HYPERPARAMETERS else 2
            return name in settled, uses[name], first, self.rng.random()

        tried = [trial.values for trial in self.trials]
        near = (
            neighbour
            for start in (incumbent, *self.history.ranked(self.probes))
            for neighbour in sorted(neighbours(self._describe(start)), key=order)
            if neighbour[1] not in tried
        )
        for name, values in itertools.islice(
            near, _MAX_BUILDS if self.state.budget.has_time_limit else None
        ):
            for candidate in self._untried([values]):
                if candidate.flops <= origin.flops or self._is_worthwhile(candidate):
                    return self._probe(candidate, name, incumbent, tolerance=1)
        return None

    def _has_time_for_local_move(self, origin: CandidateInfo, long: Proposal | None) -> bool:
        if not self.state.budget.has_time_limit:
            return True
        if long is None:  # a better probe is of use only if it can be trained on
            lengths = 3 if self.state.full_epochs > self.short else 1.2
            return self.max_trial_seconds >= self.costs.seconds(origin, lengths * self.short)
        cost = self.costs.seconds(origin, self.short)
        planned = self.costs.seconds(self.state.describe(long.values), long.epochs or 0)
        known = (START, FULL, *_TOLERANCE)
        local = cost + sum(t.seconds for t in self.trials if t.origin not in known)
        longs = planned + sum(t.seconds for t in self.trials if t.origin == FULL)
        return self.max_trial_seconds >= cost + planned and local <= _LOCAL_TO_LONG * longs

    def _promotion(self, *, overfitted: bool = False) -> Proposal | None:
        """A long run from the weights of the most deserving trial that has not had one.

        One that was at its best in its first half has `overfitted`, and is a last resort.
        """
        best = self.history.ranked(self.trials)[0]
        promoted = [t.values for t in self.trials if t.origin == FULL and t.status != "interrupted"]
        probes = [self.incumbent, *self.history.ranked(self.probes)[:_PROMOTED]]
        deserving = [t for t in probes if t and self._values(t) not in promoted]
        if all(t.parent != best.name for t in self.trials) and best not in deserving:
            # Behind the lead's own long run, but ahead of those of the runners-up.
            deserving.insert(self.incumbent in deserving, best)
        for trial in (t for t in deserving if overfitted or t.total_epochs >= t.epochs / 2):
            candidate, wanted = self._describe(trial), self._next_length(trial)
            reach = min(wanted, self._epochs_for(candidate))
            if wanted and reach >= (
                max(trial.epochs, self.short) if promoted else trial.epochs / 2
            ):
                planned = wanted if self.state.budget.has_time_limit or self.state.epochs else reach
                return Proposal(candidate.values, planned, trial_id=trial.oracle_id, origin=FULL)
        return None

    def _next_length(self, trial: Trial) -> float:
        """0 if the trial has had all that it can use."""
        if trial.epochs < 0.9 * self.state.full_epochs:
            return self.state.full_epochs
        parent = next((t for t in self.trials if t.name == trial.parent), None)
        gained = parent is None or trial.loss < parent.loss - 0.2 * self._loss_tolerance(
            parent.loss
        )
        return 2 * trial.epochs if gained and not self.state.epochs else 0

    def _epochs_for(self, candidate: CandidateInfo) -> float:
        budget = self.state.budget
        if not budget.has_time_limit and self.state.epochs:
            return math.inf
        epochs = self.costs.epochs_in(candidate, self.max_trial_seconds)
        return epochs if budget.has_time_limit or epochs < 1 else math.floor(epochs)

    def _probe(
        self, candidate: CandidateInfo, step: str, rival: Trial | None = None, tolerance: float = 0
    ) -> Proposal:
        prune_thresholds = (
            [c + tolerance * self._loss_tolerance(c) for c in rival.intermediate_losses]
            if rival
            else []
        )
        # If the estimate is far off, the probe is cut short before it eats the budget.
        most = max(self.max_trial_seconds / 4, 2 * self.costs.seconds(candidate, self.short))
        capped = self.state.budget.has_time_limit and self.state.full_epochs > self.short
        return Proposal(
            candidate.values,
            self.short,
            seconds=most if capped else None,
            prune_thresholds=prune_thresholds,
            origin=step,
        )

    def _untried(self, points: Any) -> Iterator[CandidateInfo]:
        tried = [trial.values for trial in self.trials if trial.status != "interrupted"]
        for values in points:
            candidate = self.state.describe(values)
            if candidate.values not in tried and self.state.fits(candidate):
                yield candidate

    def _describe(self, trial: Trial) -> CandidateInfo:
        return self.state.describe(self._values(trial))

    def _values(self, trial: Trial) -> Mapping[str, Any]:
        """Probes that ran side by side could not build on each other, so the lead gathers them."""
        values = trial.values or {}
        if trial is self.incumbent and self.state.executor.workers > 1:
            for preset in (preset for preset in REGULARISERS if preset in self.accepted):
                origin = self.state.describe(values)
                values = self.state.describe(apply_preset(origin, preset)).values
        return values

    def _is_cheap(self, candidate: CandidateInfo, share: float = _PROBE_SHARE) -> bool:
        if share == _PROBE_SHARE and not self.state.budget.has_time_limit:
            return True  # trials are the currency
        return self.costs.seconds(candidate, self.short) <= share * self.max_trial_seconds

    def _is_worthwhile(self, candidate: CandidateInfo) -> bool:
        epochs = min(self.state.full_epochs, _WORTHWHILE * self.short)
        epochs += self.short * (self.state.full_epochs > self.short)
        return self.costs.seconds(candidate, epochs) <= self.max_trial_seconds

    def _is_users(self, name: str) -> bool:
        """Whether a hyperparameter is in a block that the user wrote, who wants it searched."""
        return name.split("/")[0] in self.state.trainer.graph.users_blocks
