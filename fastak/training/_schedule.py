"""The learning-rate schedule, and how many steps go into the next dispatch."""

from __future__ import annotations

import math
import time

import numpy as np

# The schedule's factor travels to the device as a whole number of these parts.
LR_FACTOR_SCALE = 1 << 24
_WARM_UP = 0.15
# Long enough to hide Python's overhead; short enough to notice the clock and Ctrl-C.
_DISPATCH_SECONDS = 0.25


class StepTimer:
    """How fast one compiled model has been going. Recent measurements count most."""

    def __init__(self) -> None:
        self._seconds = self._steps = 0.0
        self.epoch_overhead = 0.0  # between epochs: validation, scoring, the snapshot and callbacks

    @property
    def step(self) -> float:
        """Seconds; 0 until something has been measured."""
        return self._seconds / self._steps if self._steps else 0.0

    def record(self, seconds: float, steps: int) -> None:
        kept = math.exp(-seconds / 3)
        self._seconds = self._seconds * kept + seconds
        self._steps = self._steps * kept + steps


class DeadlineSchedule:
    """A linear warm-up and decay that ends at `epochs`, or at the deadline if that comes first.

    Positions are in epochs. Without a deadline the schedule depends on the position alone, so the
    clock, which sizes the dispatches, does not change the result. `later_runs` more of the same
    length have to fit in before the deadline.
    """

    def __init__(self, epochs: float, deadline: float, later_runs: int = 0) -> None:
        self._later_runs = later_runs
        self.epochs = self.end = epochs
        self.deadline = deadline
        self._anchor = (0.0, 0.0)  # the position and the progress when `end` last moved

    def next(
        self, epoch: int, step: int, steps: int, timer: StepTimer, capacity: int
    ) -> np.ndarray:
        """The next dispatch's ticks, from `step` of the `steps` in `epoch`; none at the end."""
        position = epoch + step / steps
        if timer.step and self.deadline < math.inf:
            runs = 1 + self._later_runs
            left = self.deadline - time.monotonic() - runs * timer.epoch_overhead
            self._move_end(
                position, (position + left / (timer.step * steps + timer.epoch_overhead)) / runs
            )
        to_go = max(round((self.end - position) * steps), position == 0)
        count = max(1, int(_DISPATCH_SECONDS / timer.step)) if timer.step else 1
        middles = (
            epoch + (step + np.arange(min(count, capacity, steps - step, to_go)) + 0.5) / steps
        )
        progress = self._progress(middles)
        factor = np.minimum(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        return (np.clip(factor, 0, 1) * LR_FACTOR_SCALE).astype("int32")

    def own_deadline(self, share: float) -> float:
        """When `share` of the time that this run has left will have passed."""
        now = time.monotonic()
        return now + share * (self.deadline - now) / (1 + self._later_runs)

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
