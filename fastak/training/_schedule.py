"""Time in training: the deadline, the speed of steps, and the learning-rate schedule."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fastak import _clock

LR_FACTOR_SCALE = 1 << 24  # a step's factor is sent to the device as an integer, times this
_WARM_UP = 0.15  # untuned; the share of a run, near the 10 to 30% that one-cycle schedules use
_CALL_SECONDS = 0.25  # long enough to hide Python's overhead, short enough to notice Ctrl-C
_MEMORY_SECONDS = 3.0  # untuned; the step timer's window, for machines whose speed drifts
RUNGS = (0.25, 0.5)  # untuned; the shares of a run at which a cohort is halved


def survivors(trials: int, folds: int, width: int) -> int:
    """Count the trials that survive a rung: half, and any more that their stacks have room for."""
    stacks = math.ceil(math.ceil(trials / 2) * folds / width)
    return min(stacks * width // folds, trials)


def cohort_work(trials: int, folds: int, width: int) -> float:
    """Return the work of a cohort that is halved at every rung, relative to a lone trial's."""
    work = 0.0
    for start, end in itertools.pairwise((0, *RUNGS, 1)):
        work += (end - start) * math.ceil(trials * folds / width)
        trials = survivors(trials, folds, width)
    return work / math.ceil(folds / width)


class Deadline:
    """When a request has to end, on `time.monotonic`'s clock. All its folds share one."""

    def __init__(self, end: float, compile_allowance: float = 0.0) -> None:
        self._planned = self._end = end
        self._compile_allowance = compile_allowance

    @property
    def seconds_left(self) -> float:
        return self._end - _clock.now()

    def after(self, share: float) -> float:
        """Return the time at which `share` of the remaining time will have passed."""
        return _clock.now() + share * self.seconds_left

    def leave_at_least(self, seconds: float) -> None:
        self._end = max(self._end, _clock.now() + seconds)

    def begin_compiling(self) -> None:
        """Extend the deadline by the compile allowance. Only the first call has an effect."""
        self._end, self._compile_allowance = self._end + self._compile_allowance, 0.0

    def end_compiling(self, seconds: float) -> None:
        """Take back the allowance that a compilation of `seconds` has not used."""
        self._end = min(self._end, self._planned + seconds)


class StepTimer:
    """A moving average of one compiled model's step time."""

    def __init__(self) -> None:
        self._seconds = self._steps = 0.0
        self.scoring = 0.0  # the device's seconds at the end of an epoch
        self.between_epochs = 0.0  # the host's seconds for the snapshot, scores and callbacks

    @property
    def epoch_overhead(self) -> float:
        return self.scoring + self.between_epochs

    @property
    def step(self) -> float:
        """The seconds for one step; 0 until a call has been measured."""
        return self._seconds / self._steps if self._steps else 0.0

    def record(self, seconds: float, steps: int, epochs: int) -> None:
        """Record a call that took `seconds` for `steps` steps and for scoring `epochs` epochs."""
        seconds = max(seconds - epochs * self.scoring, seconds / 4)
        kept = math.exp(-seconds / _MEMORY_SECONDS)
        self._seconds = self._seconds * kept + seconds
        self._steps = self._steps * kept + steps


class DeadlineSchedule:
    """A linear warm-up and decay that ends at `epochs`, or at the deadline if that comes first.

    Positions are in epochs. Without a deadline the schedule depends on the position alone, so the
    clock, which sizes the calls, does not change the result. `runs` of the same length, this
    one included, have to fit in before the deadline.
    """

    def __init__(self, epochs: float, deadline: Deadline, runs: int = 1) -> None:
        self._deadline, self._runs = deadline, runs
        self.epochs = self.end = epochs
        self._anchor = (0.0, 0.0)  # the position and the progress when `end` last moved

    def next(
        self,
        epoch: int,
        step: int,
        steps: int,
        timer: StepTimer,
        most: int,
        *,
        block: int = 1,
        stacks: int = 1,
        stops: Sequence[float] = (),
    ) -> np.ndarray:
        """Return the next call's factors, from `step` of the `steps` in `epoch`; none at the end.

        A call that passes the end of an epoch goes on to the end of another, or of the schedule.

        Args:
            block: The number of factors is a multiple of this, as `steps` and `most` are.
            stacks: The number of stacks, which all take the same steps. The factors are planned
                when the first stack runs.
            stops: Shares of the run. No call passes the end of an epoch that reaches one.
        """
        position = epoch + step / steps
        if timer.step and self._deadline.seconds_left < math.inf:
            owed = self._runs * stacks * timer.epoch_overhead + (stacks - 1) * step * timer.step
            each = stacks * (timer.step * steps + timer.epoch_overhead)
            reachable = position + (self._deadline.seconds_left - owed) / each
            self._move_end(position, reachable / self._runs)
        to_go = max(self.steps_left(position, steps, block), block * (position == 0))
        seconds = timer.step + timer.epoch_overhead / steps
        count = max(int(_CALL_SECONDS / seconds) // block, 1) * block if timer.step else block
        halts = [math.ceil(share * self.end) - epoch for share in stops]
        count = min(count, most, *(n * steps - step for n in halts if n > 0))
        if count < to_go and step + count > steps:
            count -= (step + count) % steps
        middles = epoch + (step + np.arange(min(count, to_go)) + 0.5) / steps
        progress = self._progress(middles)
        factor = np.minimum(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        return (np.clip(factor, 0, 1) * LR_FACTOR_SCALE).astype("int32")

    def steps_left(self, position: float, steps: int, block: int) -> int:
        return max(round((self.end - position) * steps / block), 0) * block

    def _move_end(self, position: float, reachable: float) -> None:
        end = max(min(self.epochs, reachable), position)
        if end != self.end:
            self._anchor = position, min(float(self._progress(np.float64(position))), 1.0)
            self.end = end

    def _progress(self, position: np.ndarray | np.float64) -> np.ndarray:
        start, progress = self._anchor
        return np.asarray(
            progress + (1 - progress) * (position - start) / max(self.end - start, 1e-9)
        )
