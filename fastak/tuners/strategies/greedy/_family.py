"""Where one family of model stands, and what it can afford."""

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
    """A trial that could come next. A full one is priced at `epochs`, and wants `longest`."""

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

    Attributes:
        exploring: The most of that share that a question may have.
        is_promoted: Its short trials are only questions, whose winners then train for longer.
        leaders: Each short trial that has led. Augmentation and size win near ties: they pay late.
        base: The last leader's candidate, with all the augmentation that has been `accepted`.
        seconds: The most that its next trial may take. An untimed search spends modelled seconds.
        questions_left: How many more short trials it may have, which leaves one for the leader.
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
        """Return a difference in loss that says little. It is at least a fold's standard error."""
        dataset, gain = self.state.problem.dataset, abs(self.state.history.baseline_loss - loss)
        noise = abs(loss) * math.sqrt(len(dataset.folds) / len(dataset.scored_rows))
        small = min(POLICY.tolerance_of_loss * abs(loss), POLICY.tolerance_of_gain * gain)
        return max(small, noise, math.ulp(1))

    @property
    def lag(self) -> float:
        """The tolerances by which it trails the best trial. Without a model, it is the baseline."""
        history, own = self.state.history, (t.loss for t in self.ranked if t.is_complete)
        best = history.ranked()[0].loss
        return (next(own, history.baseline_loss) - best) / self.tolerance(best)

    @property
    def weight(self) -> float:
        """Its claim on the budget, which is half the best family's at a lag of one tolerance."""
        if len(self.trials) > len(self.running):
            return 1 / (1 + self.lag * self.lag) + math.ulp(1)
        others = (t for t in self.state.history.started if t.family != self.start.family)
        is_later = not self.is_solved and not all(trial.gradient_free for trial in others)
        return POLICY.later_networks if is_later else 1

    def free_places(self, candidate: CandidateInfo) -> int:
        """Count the trials that train for the price of one. If trials are counted, none is free."""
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
        """Whether a candidate may be run, and has had no trial, or with `full` no full one."""
        key = key_of(candidate.values)
        return not {(key, True), (key, full)} & self._tried and self.state.fits(candidate)

    def moves_to(self, points: Iterable[tuple[str, HyperparameterValues]]) -> Iterator[Move]:
        """Yield a short trial for each of these origins and values that is new."""
        for origin, values in points:
            if self.is_new(candidate := self.state.describe(values)):
                yield Move(origin, candidate, self.short_epochs)
