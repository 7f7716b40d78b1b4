"""Runs trials in this process, one at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence

from fastak.backend import KernelManager
from fastak.training import CacheStatus, Progress, SearchProblem, Trainer, TrainRequest, TrainResult
from fastak.tuners.executors._base import DEVICE


class LocalExecutor:
    """An `Executor` that runs each request in this process when its result is asked for."""

    problem: SearchProblem
    place, closing_seconds, compiles_ahead = "", 0.0, False

    def __init__(self, kernels: KernelManager) -> None:
        self.kernels = kernels
        self.lanes: Mapping[str, int] = {DEVICE: 1}
        self._waiting: deque[tuple[TrainRequest, Progress]] = deque()

    @property
    def pending(self) -> int:
        return len(self._waiting)

    def start(self, problem: SearchProblem) -> None:
        self.problem, self.trainer = problem, Trainer(problem)

    def cache_status(self) -> CacheStatus:
        return self.trainer.programs.status()

    def compile_ahead(self, requests: Sequence[TrainRequest]) -> None:
        pass

    def submit(self, request: TrainRequest, progress: Progress) -> None:
        self._waiting.append((request, progress))

    def next_result(self, *, in_order: bool) -> tuple[TrainRequest, TrainResult]:
        request, progress = self._waiting.popleft()
        return request, self.trainer.run(request, progress)

    def interrupt(self) -> None:
        self._waiting.clear()

    def close(self) -> None:
        if hasattr(self, "trainer"):
            self.trainer.programs.close()
