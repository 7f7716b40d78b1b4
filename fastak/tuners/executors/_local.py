"""Runs trials in this process."""

from __future__ import annotations

from collections import deque

from fastak.backend import KernelManager
from fastak.training import CacheStatus, Progress, SearchProblem, Trainer, TrainRequest, TrainResult


class LocalExecutor:
    """An `Executor` that runs a request in this process, when its result is asked for."""

    problem: SearchProblem
    workers, place, closing_seconds = 1, "", 0.0

    def __init__(self, kernels: KernelManager) -> None:
        self.kernels = kernels
        self._waiting: deque[tuple[TrainRequest, Progress]] = deque()

    @property
    def pending(self) -> int:
        return len(self._waiting)

    def start(self, problem: SearchProblem) -> None:
        self.problem, self.trainer = problem, Trainer(problem)

    def cache_status(self) -> CacheStatus:
        return self.trainer.programs.status()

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
