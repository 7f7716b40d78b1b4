"""One model family's results so far, and the trials that its budget allows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fastak._records import HyperparameterValues, Status, Trial
from fastak.blocks import REGULARISERS, SIZES
from fastak.training import CandidateInfo, key_of
from fastak.tuners._history import uninterrupted
from fastak.tuners._state import SearchState
from fastak.tuners.strategies.greedy._policy import POLICY
from fastak.tuners.strategies.greedy._space import with_presets

START, FULL, SAMPLE = "start", "long", "sample"  # as `Trial.origin`, and stored


@dataclass(frozen=True)
class Move:
    """A possible next trial. A full trial is priced at `epochs`, and runs for up to `longest`."""

    origin: str
    candidate: CandidateInfo
    epochs: float
    longest: float = 0
    parent: str | None = None
    rows: int = 0
    companions: Sequence[tuple[str, HyperparameterValues]] = ()


@dataclass(eq=False)
class Family:
    """A family's trials so far, and its `share` of what is left of the budget.

    A *question* is a short trial that only tests whether a candidate deserves a full trial.

    Attributes:
        exploring: The largest part of `share` that one question may take.
        is_promoted: Whether its short trials are questions, whose winners then train for longer.
        leaders: Each short trial that was the best when it ran. Augmentation and larger sizes win
            near ties, since their gains come late in training.
        base: The last leader's candidate, with all the augmentation that has been `accepted`.
        seconds: The longest that its next trial may take. An untimed search uses estimated seconds.
        questions_left: How many more questions it may have, keeping one trial for the leader.
    """

    state: SearchState
    start: CandidateInfo
    share: float
    exploring: float = 1

    def __post_init__(self) -> None:
        state, history = self.state, self.state.history
        self.is_timed = state.budget.has_time_limit
        started = [trial for trial in uninterrupted(history.started) if trial.origin != SAMPLE]
        self._tried = {(key_of(trial.values or {}), trial.origin == FULL) for trial in started}
        self.trials = [trial for trial in started if trial.family == self.start.family]
        self.origins = [trial.origin for trial in self.trials]
        self.running = [trial.origin for trial in self.trials if trial.status == Status.RUNNING]
        self.ranked = history.ranked([trial for trial in self.trials if trial.scores])
        self.is_solved, self.lane = self.start.gradient_free, state.lane(self.start)
        self.short_epochs = 1 if self.is_solved else state.short_epochs
        self.is_promoted = not self.is_solved and state.full_epochs > self.short_epochs
        self.leaders: list[Trial] = []
        for trial in (t for t in self.trials if t.is_complete and t.origin != FULL):
            last, pays_late = self.leaders[-1:], trial.origin in REGULARISERS + SIZES
            is_near = any(trial.loss <= t.loss + self.tolerance(t.loss) for t in last)
            if (self.is_promoted and pays_late and is_near) or history.ranked([*last, trial])[
                0
            ] is trial:
                self.leaders.append(trial)
        self.accepted = [n for n in REGULARISERS if any(t.origin == n for t in self.leaders)]
        best = (state.describe(trial.values or {}) for trial in self.leaders[-1:] or self.ranked)
        self.base = with_presets(state, next(best, self.start), *self.accepted)
        self.spent = sum(trial.seconds if self.is_timed else 1 for trial in self.trials)
        self.seconds = state.budget.max_trial_seconds * (self.share if self.is_timed else 1)
        self.questions_left = max(state.trials_left * self.share, 1) - self.is_promoted

    def tolerance(self, loss: float) -> float:
        """Return the largest negligible difference in loss: at least a fold's standard error."""
        dataset, gain = self.state.problem.dataset, abs(self.state.history.baseline_loss - loss)
        noise = abs(loss) * math.sqrt(len(dataset.folds) / len(dataset.scored_rows))
        small = min(POLICY.tolerance_of_loss * abs(loss), POLICY.tolerance_of_gain * gain)
        return max(small, noise, math.ulp(1))

    @property
    def lag(self) -> float:
        """The family's distance from the best loss, in tolerances; the baseline's if no model."""
        history, own = self.state.history, (t.loss for t in self.ranked if t.is_complete)
        best = history.ranked()[0].loss
        return (next(own, history.baseline_loss) - best) / self.tolerance(best)

    @property
    def weight(self) -> float:
        """The family's claim on the budget. At a lag of one tolerance it is half the leader's."""
        if len(self.trials) > len(self.running):
            return 1 / (1 + self.lag * self.lag) + math.ulp(1)
        others = (t for t in self.state.history.started if t.family != self.start.family)
        is_later = not self.is_solved and not all(trial.gradient_free for trial in others)
        return POLICY.later_networks if is_later else 1

    def free_places(self, candidate: CandidateInfo) -> int:
        """Count the trials that train for the price of one. With `max_trials`, that is only one."""
        return 1 if self.state.budget.max_trials else self.state.costs.places(candidate)

    def price(self, move: Move) -> float:
        seconds = self.state.costs.cohort(move.candidate, move.epochs, 1 + len(move.companions))
        return seconds * (move.rows / self.state.problem.rows or 1)

    def is_question(self, move: Move) -> bool:
        return self.is_promoted and move.origin != FULL

    def affords(self, move: Move) -> bool:
        share = self.exploring if self.is_question(move) else 1
        has_time = self.price(move) <= self.seconds * (share if self.is_timed else 1)
        return has_time and (share == 1 or self.questions_left >= 1)

    def is_new(self, candidate: CandidateInfo, *, full: bool = False) -> bool:
        """Check whether a candidate may run and has had no trial, or with `full` no full trial."""
        key = key_of(candidate.values)
        return not {(key, True), (key, full)} & self._tried and self.state.fits(candidate)

    def moves_to(self, points: Iterable[tuple[str, HyperparameterValues]]) -> Iterator[Move]:
        """Yield a short trial for each (origin, values) pair that has not been tried."""
        for origin, values in points:
            if self.is_new(candidate := self.state.describe(values)):
                yield Move(origin, candidate, self.short_epochs)
