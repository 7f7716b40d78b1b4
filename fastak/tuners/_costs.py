"""Predicts a candidate's training time before it runs."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

from fastak._records import Trial
from fastak.backend import framework
from fastak.data import memory_budget
from fastak.training import CacheStatus, CandidateInfo, SearchProblem, cohort_work, rows_for
from fastak.tuners._history import TrialHistory


@dataclass(frozen=True)
class _Device:
    rate: float  # flops a second, as `CandidateInfo.flops` counts them
    step: float  # seconds of overhead for each step
    layer: float  # seconds to build and compile one layer
    efficiency: float  # `rate`, as a share of the measured rate of large matrix products


# Initial estimates. `_CPU` is about two cores. `_GPU` is a guess at a modest GPU, which only timed
# searches correct, with an H100's time to compile generic kernels. For `efficiency`: airbench
# reaches a third of an A100's rate.
_CPU = _Device(rate=120e9, step=4e-4, layer=0.06, efficiency=0.75)
_GPU = _Device(rate=3e12, step=5e-4, layer=0.13, efficiency=0.25)
# Untuned. A larger network runs nearer to the hardware's peak, so time grows by this power of size.
_ECONOMY = 0.85
_EPOCH_SECONDS = 5e-3  # untuned; for scoring and the checkpoint
# Folds are stacked if one fold's compute is at most this multiple of a step's overhead. On two
# cores, five table networks of 128 units are 2 to 3 times as quick stacked; 256 units gain nothing.
_STACKING_PAYS = 3
_MAX_WIDTH = 256  # untuned; it bounds the trials that one fault or kill loses
# An instance's bytes on the device: for each parameter, the weight, its gradient, average and two
# moments, in the step and in two snapshots; and activations, at 16 inputs a unit or more.
_BYTES_PER_PARAMETER, _BYTES_PER_FLOP = 52, 1 / 12


class CostModel:
    """Predicts seconds from flops at the device's rate, corrected by the most similar timed trial.

    Without `measured` the rate is assumed and not corrected, so every run has the same estimates.
    `cache_status` returns the cache status of the trainer that the next request would go to.
    """

    def __init__(
        self,
        problem: SearchProblem,
        history: TrialHistory,
        cache_status: Callable[[], CacheStatus],
        *,
        measured: bool,
    ) -> None:
        self._problem, self._history, self._measured = problem, history, measured
        self._cache_status = cache_status

    @property
    def rate(self) -> float:
        """The flops a second that training is expected to reach, before any trial is timed."""
        return self._device.rate

    def width(self, candidate: CandidateInfo, *, in_cohorts: bool) -> int:
        """Choose how many instances to stack.

        A program has one width, so even a lone trial pays for the whole stack. The stack is thus
        widened beyond one trial's folds only while compute per step stays below a step's overhead.
        """
        folds, batch = len(self._problem.dataset.folds), self._problem.batch_size
        if not candidate.can_stack or not (in_cohorts or folds > 1):
            return 1
        free = self._device.step * self._device.rate / (candidate.flops * batch)
        if free * _STACKING_PAYS < 1:
            return 1
        width = folds
        while in_cohorts and 2 * width <= min(free, _MAX_WIDTH):
            width *= 2
        each = (
            _BYTES_PER_PARAMETER * candidate.parameters + _BYTES_PER_FLOP * candidate.flops * batch
        )
        while width > 1 and width * each > self._memory:
            width = math.ceil(width / 2)
        return width

    def places(self, candidate: CandidateInfo) -> int:
        """Count the trials that one stack has room for."""
        return max(self.width(candidate, in_cohorts=True) // len(self._problem.dataset.folds), 1)

    def cohort(self, candidate: CandidateInfo, epochs: float, trials: int) -> float:
        """Estimate the seconds for a cohort of `trials` trials that is halved at each rung."""
        folds, width = len(self._problem.dataset.folds), self.width(candidate, in_cohorts=True)
        return self.seconds(candidate, epochs * cohort_work(trials, folds, width))

    def seconds(self, candidate: CandidateInfo, epochs: float) -> float:
        epochs = 1 if candidate.gradient_free else epochs
        return self._before(candidate) + epochs * self.epoch(candidate)

    def epochs_in(self, candidate: CandidateInfo, seconds: float) -> float:
        return (seconds - self._before(candidate)) / self.epoch(candidate)

    def epoch(self, candidate: CandidateInfo) -> float:
        """Estimate the seconds for one epoch on every fold."""
        seconds = self._assumed_epoch(candidate.flops)
        timed = [trial for trial in reversed(self._timed) if trial.row_seconds]
        others = [t for t in timed if not (t.gradient_free or candidate.gradient_free)]
        timed = [trial for trial in timed if trial.family == candidate.family] or others
        if timed:
            nearest = min(
                timed, key=lambda t: abs(math.log(self._assumed_epoch(t.flops) / seconds))
            )
            ratio = seconds / self._assumed_epoch(nearest.flops)
            ratio **= 1 if candidate.gradient_free else _ECONOMY
            seconds = ratio * nearest.row_seconds * self._problem.rows
        return seconds * len(self._problem.dataset.folds)

    def setup(self, candidate: CandidateInfo) -> float:
        if self._measured and candidate.program in self._cache_status().compiled:
            return 0.0
        alike = (trial for trial in self._timed if trial.gradient_free == candidate.gradient_free)
        compiled = [trial for trial in alike if trial.setup_seconds > 0.05]
        own = [t.setup_seconds / t.layers for t in compiled if t.family == candidate.family]
        # Compiling cannot be cut short, so the guess for a new family errs on the long side.
        slowest = max((t.setup_seconds / t.layers for t in compiled), default=self._device.layer)
        return candidate.layers * (statistics.median(own) if own else slowest)

    def frozen(self, candidate: CandidateInfo, *, afresh: bool = False) -> float:
        """Estimate the seconds to compute the uncached frozen features, or all with `afresh`."""
        ready, dataset = self._cache_status(), self._problem.dataset
        flops = sum(part.flops * rows_for(part, dataset) for part in candidate.frozen)
        if not self._measured:
            return flops / self._device.rate
        done = sum(part.flops * ready.features.get(part.name, 0) for part in candidate.frozen)
        return (flops if afresh else flops - done) / (ready.feature_rate or self._device.rate)

    def _before(self, candidate: CandidateInfo) -> float:
        return self.setup(candidate) + self.frozen(candidate)

    def _assumed_epoch(self, flops: float) -> float:
        row = flops / self._device.rate + self._device.step / self._problem.batch_size
        return row * self._problem.rows + _EPOCH_SECONDS

    @property
    def _timed(self) -> list[Trial]:
        return self._history.trials if self._measured else []

    @functools.cached_property
    def _device(self) -> _Device:
        kernels = self._problem.kernels
        assumed = _GPU if kernels.gpu else _CPU
        rate = self._measured and kernels.throughput() * assumed.efficiency
        return replace(assumed, rate=rate or assumed.rate)

    @functools.cached_property
    def _memory(self) -> int:
        return memory_budget(framework.device_bytes())
