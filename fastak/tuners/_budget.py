"""The time and trials that a search may spend, and what is left of them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fastak import _checks, _clock
from fastak._records import Trial
from fastak.tuners._history import gain_over_baseline, uninterrupted

_DEFAULT_SECONDS = 290.0  # with room to spare under the promised 300
# Untuned. With neither limit set, the search ends after `_PATIENCE` trials in a row, for each lane,
# that have not lowered the best loss by `_MIN_GAIN` of its gain over the baseline.
_PATIENCE = 8
_MIN_GAIN = 0.002


class Budget:
    """A search's limits on time and trials. The clock starts when the budget is created.

    Attributes:
        seconds: The limit for the whole `fit`. Infinite if only trials are counted; nothing is
            then decided by the clock, so that a seed repeats the search.
        resumed_seconds: Seconds that earlier calls spent on the same search.
        reserved: Seconds kept back for the work after the trials, such as blending and saving.
        merging: Further seconds kept back to merge folds, estimated from the trials so far.
    """

    def __init__(self, time_limit: float | None, max_trials: int | None) -> None:
        _checks.between("time_limit", time_limit, 0)
        _checks.integer("max_trials", max_trials)
        self._start = _clock.now()
        self.max_trials = max_trials
        self._open_ended = time_limit is None and max_trials is None
        self.seconds = _DEFAULT_SECONDS if self._open_ended else time_limit or math.inf
        self.has_time_limit = self.seconds < math.inf
        self.resumed_seconds = self.reserved = self.merging = self._aside = 0.0

    def set_aside(self, share: float) -> float:
        """Reserve a share of the time limit for work after the search, and return its seconds."""
        if not self.has_time_limit:
            return math.inf
        self._aside += share * self.seconds
        return share * self.seconds

    def exclude(self, seconds: float) -> None:
        """Exclude some elapsed seconds from the time spent."""
        self._start += seconds

    @property
    def elapsed(self) -> float:
        """The seconds spent in this call, without those of earlier calls."""
        return _clock.now() - self._start

    @property
    def spent(self) -> float:
        return self.resumed_seconds + self.elapsed

    @property
    def left(self) -> float:
        return self.seconds - self._aside - self.reserved - self.merging - self.spent

    @property
    def left_to_finish(self) -> float:
        """Seconds that this call has left for what follows the trials."""
        return self.seconds - self._aside - self.elapsed

    @property
    def max_trial_seconds(self) -> float:
        """The longest expected duration that the next trial may have, by the `CostModel`."""
        return (
            self.left
            if self.has_time_limit
            else min(max(30.0 * (self.max_trials or 1), 60.0), 300.0)
        )

    def trials_left(self, trials: Sequence[Trial], baseline_loss: float, lanes: int) -> float:
        finished = uninterrupted(trials)
        if not self._open_ended:
            return (self.max_trials or math.inf) - len(finished)
        best, stale = math.inf, 0
        for trial in finished:
            stale += best < math.inf
            if trial.is_complete:
                gain = abs(gain_over_baseline(trial.loss, baseline_loss))
                if trial.loss < best - _MIN_GAIN * gain:
                    best, stale = trial.loss, 0
        return _PATIENCE * lanes - stale
