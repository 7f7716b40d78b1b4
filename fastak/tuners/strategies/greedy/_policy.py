"""The default tuner's policy for one family of networks.

Short trials compare configurations, and full trials train the best of them on from their weights.
A cheap candidate goes first. Then come flips, shifts, and rotation with zoom, each of which is kept
unless it clearly hurts; on small data, cohorts of rates and dropout; larger sizes; and values near
the best, those of the user's own blocks first. The leader gets a full trial before the runners-up.

The policy keeps no state: each proposal follows from the trials so far and from what is left of the
budget. So a search that is resumed, or given more, carries on as if it had never stopped.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from fastak._records import HyperparameterValues, Status, Trial
from fastak.blocks import REGULARISERS, SIZES, SMALLEST
from fastak.training import CandidateInfo
from fastak.tuners._history import uninterrupted
from fastak.tuners._state import Proposal
from fastak.tuners.strategies.greedy._local_search import LocalSearch
from fastak.tuners.strategies.greedy._portfolio import apply_preset, neighbours
from fastak.tuners.strategies.greedy._standing import FULL, START, Standing

# These were set by hand while searching the benchmarks' images. Their sensitivity is not known.
_RACE_SHARE = 0.05  # sizes whose short trials take less are all tried, from the smallest up
_PROMOTED = 3  # how far down the ranking a short trial earns a full one


class GreedyPolicy(Standing):
    """Decides one family's next trial."""

    def propose(self) -> Proposal | None:
        running = [t for t in self.trials if t.status == Status.RUNNING and t.origin != FULL]
        if running and self.spare_trials <= 0:
            return None  # the last trials wait to learn what deserves them
        if not any(trial.is_complete for trial in self.trials):
            beside = running and (
                self._next_preset(running[0]) or LocalSearch(self).propose(running[0])
            )
            return beside or self._first_trial()
        full, best = self._promotion(), self.incumbent
        if full and self.spare_trials <= 0:
            return full
        if best is None:
            found = self._first_short_trial(full) or full
        else:
            found = self._next_preset(best) or LocalSearch(self).propose(best, full) or full
        if found or not self.is_alone:
            return found
        self.is_sparing = False
        found = (self._next_preset(best) or LocalSearch(self).propose(best)) if best else None
        return found or self._promotion(overfitted=True)

    def _first_trial(self) -> Proposal | None:
        """Propose the cheap first candidate. With no time to compare, it gets the whole budget."""
        candidate = next(self.untried(self._first_candidates()), None)
        if candidate is None:
            return None
        seconds = self.costs.seconds(candidate, self.short)
        if self.history.has_model and seconds > self.seconds:
            return None
        if self.spare_trials > 0 and not (self.has_time_limit and seconds > self.seconds / 4):
            return self.short_trial(candidate, START)
        epochs = self.state.epochs or max(6, 2 * self.short)
        if not self.state.epochs and not self.has_time_limit:
            epochs = min(epochs, max(self.short, self._epochs_for(candidate)))
        return Proposal(candidate.values, epochs, origin=FULL)

    def _first_candidates(self) -> Iterator[HyperparameterValues]:
        """The default, and then what is most likely to avoid whatever made it fail."""
        default = self.start
        yield default.values
        near = sorted(neighbours(default), key=lambda n: not self.is_users(n[0]))
        yield from (values for name, values in near if self.is_users(name))
        rates = [min(hp.values) for hp in default.hp.space if hp.name == "learning_rate"]
        for values in (default.values, apply_preset(default, SMALLEST)):
            yield from ({**values, "learning_rate": rate} for rate in rates)
            yield values
        yield from (values for _, values in reversed(near))
        for trial in self.trials:
            yield from (values for _, values in neighbours(self.describe(trial)))

    def _first_short_trial(self, full: Proposal | None) -> Proposal | None:
        """Start comparing, if the search began with a full trial and there is time after all."""
        candidate = self.describe(self.history.ranked(self.trials)[0])
        again = sum(trial.origin == START for trial in self.trials) < 2
        affordable = self.is_cheap(candidate) if full else self.is_worthwhile(candidate)
        return self.short_trial(candidate, START) if again and affordable else None

    def _next_preset(self, incumbent: Trial) -> Proposal | None:
        base, tried = self.describe(incumbent), {trial.origin for trial in self.trials}
        regulariser = self._regulariser(base, tried)
        if not regulariser and (cohort := LocalSearch(self).before_sizes(incumbent)):
            return cohort
        # Size gains the most, so the last short trial is kept for it.
        size = self._size(base, tried) if not regulariser or self.spare_trials <= 1 else None
        found = size or regulariser
        return found and self.short_trial(*found, incumbent, tolerances=2)

    def _regulariser(
        self, base: CandidateInfo, tried: set[str]
    ) -> tuple[CandidateInfo, str] | None:
        for preset in REGULARISERS if self.is_cheap(base) else ():
            if preset not in tried:
                for candidate in self.untried([apply_preset(base, preset)]):
                    return candidate, preset
        return None

    def _size(self, base: CandidateInfo, tried: set[str]) -> tuple[CandidateInfo, str] | None:
        larger = list(itertools.takewhile(lambda preset: preset not in tried, reversed(SIZES)))
        found = None
        for preset in reversed(larger):
            for candidate in self.untried([apply_preset(base, preset)]):
                if not self.is_worthwhile(candidate):
                    return found
                if candidate.flops < base.flops:
                    continue
                if self.may_compile(candidate, self.worthwhile_epochs):
                    found = candidate, preset
                quick = self.costs.seconds(candidate, self.short) <= _RACE_SHARE * self.seconds
                if quick and self.spare_trials > 1 and self.may_compile(candidate, self.short, 2):
                    return found
        return found

    def _promotion(self, *, overfitted: bool = False) -> Proposal | None:
        """Propose a full trial, from the weights of the most deserving trial that has had none.

        One that was at its best in its first half has `overfitted`, and is a last resort.
        """
        best = self.history.ranked(self.trials)[0]
        promoted = [trial.values for trial in uninterrupted(self.trials) if trial.origin == FULL]
        leaders = [self.incumbent, *self.history.ranked(self.short_trials)[:_PROMOTED]]
        deserving = [t for t in leaders if t and self.values(t) not in promoted]
        if all(t.parent != best.name for t in self.trials) and best not in deserving:
            # Behind the incumbent's own full trial, but ahead of those of the runners-up.
            deserving.insert(self.incumbent in deserving, best)
        for trial in (t for t in deserving if overfitted or t.total_epochs >= t.epochs / 2):
            candidate, wanted = self.describe(trial), self._next_length(trial)
            affordable = min(wanted, self._epochs_for(candidate))
            least = max(trial.epochs, self.short) if promoted else trial.epochs / 2
            if wanted and affordable >= least:
                planned = wanted if self.has_time_limit or self.state.epochs else affordable
                return Proposal(
                    candidate.values,
                    planned,
                    parent=trial.name if trial.name in self.history.models else None,
                    origin=FULL,
                )
        return None

    def _next_length(self, trial: Trial) -> float:
        """The epochs of a trial that goes on from this one; 0 if it has had all that it can use."""
        if trial.epochs < 0.9 * self.state.full_epochs:
            return self.state.full_epochs
        parents = (t.loss for t in self.trials if t.name == trial.parent)
        gained = all(trial.loss < loss - 0.2 * self.loss_tolerance(loss) for loss in parents)
        return 2 * trial.epochs if gained and not self.state.epochs else 0

    def _epochs_for(self, candidate: CandidateInfo) -> float:
        if not self.has_time_limit and self.state.epochs:
            return math.inf
        epochs = self.costs.epochs_in(candidate, self.seconds)
        return epochs if self.has_time_limit or epochs < 1 else math.floor(epochs)
