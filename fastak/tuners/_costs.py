"""Tells what a candidate will cost before it runs."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from fastak._records import Trial
from fastak.training import CacheStatus, CandidateInfo, SearchProblem, program_key
from fastak.tuners._history import TrialHistory


@dataclass(frozen=True)
class _Device:
    rate: float  # of `CandidateInfo.flops`, a second
    step: float  # seconds on top of that, for each step
    layer: float  # seconds to build and compile one layer


# Where estimates start. The first is about two CPU cores; the second is a guess at a modest GPU,
# which only timed searches correct.
_CPU = _Device(rate=120e9, step=4e-4, layer=0.06)
_GPU = _Device(rate=3e12, step=5e-4, layer=0.3)
# A larger network runs nearer to the hardware's peak: its time grows by this power. A judgement.
_ECONOMY = 0.85
_EPOCH_SECONDS = 5e-3  # for scoring and the checkpoint; a judgement


class CostModel:
    """Predicts seconds: flops at an assumed rate, corrected by the nearest timed trial.

    Without `measured` there is no correction, so the estimates are the same in every run.
    `cache_status` is that of the trainer that the next request would go to.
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

    def seconds(self, candidate: CandidateInfo, epochs: float) -> float:
        epochs = 1 if candidate.gradient_free else epochs
        return self._before(candidate) + epochs * self.epoch(candidate)

    def epochs_in(self, candidate: CandidateInfo, seconds: float) -> float:
        return (seconds - self._before(candidate)) / self.epoch(candidate)

    def epoch(self, candidate: CandidateInfo) -> float:
        """Seconds for one epoch on every fold."""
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
        if self._measured and program_key(candidate.values) in self._cache_status().compiled:
            return 0.0
        alike = (trial for trial in self._timed if trial.gradient_free == candidate.gradient_free)
        compiled = [trial for trial in alike if trial.setup_seconds > 0.05]
        own = [t.setup_seconds / t.layers for t in compiled if t.family == candidate.family]
        # Compiling cannot be cut short, so the guess for a new family errs on the long side.
        slowest = max((t.setup_seconds / t.layers for t in compiled), default=self._device.layer)
        return candidate.layers * (statistics.median(own) if own else slowest)

    def frozen(self, candidate: CandidateInfo, *, afresh: bool = False) -> float:
        """Seconds for those of its frozen features that are still to be computed."""
        ready, rows = self._cache_status(), len(self._problem.dataset.source)
        flops = sum(part.flops for part in candidate.frozen) * rows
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

    @property
    def _device(self) -> _Device:
        return _GPU if self._problem.kernels.gpu else _CPU
