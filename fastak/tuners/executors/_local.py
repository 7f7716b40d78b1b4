"""Runs trials in this process."""

from __future__ import annotations

from collections import deque

from fastak.backend import Kernels
from fastak.training import Job, Progress, Readiness, Result, Trainer


class Serial:
    """In this process, one job after the other."""

    trainer: Trainer
    workers, place, closing_seconds = 1, "", 0.0

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels
        self._waiting: deque[tuple[Job, Progress]] = deque()

    @property
    def pending(self) -> int:
        return len(self._waiting)

    def start(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def readiness(self) -> Readiness:
        return self.trainer.readiness()

    def submit(self, job: Job, progress: Progress) -> None:
        self._waiting.append((job, progress))

    def next_result(self, *, in_order: bool) -> tuple[Job, Result]:
        job, progress = self._waiting.popleft()
        return job, self.trainer.run(job, progress)

    def interrupt(self) -> None:
        self._waiting.clear()

    def close(self) -> None:
        if hasattr(self, "trainer"):
            self.trainer.close()
