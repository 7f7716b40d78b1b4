"""Where trials run."""

from __future__ import annotations

from collections import deque
from typing import Protocol

from fastak.training import Job, Progress, Result, Trainer


class Executor(Protocol):
    def submit(self, job: Job, progress: Progress) -> None: ...

    def next_result(self) -> tuple[Job, Result]:
        """Wait for one of the submitted jobs to end."""

    def close(self) -> None: ...


class Serial:
    """In this process, one job after the other."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._waiting: deque[tuple[Job, Progress]] = deque()

    def submit(self, job: Job, progress: Progress) -> None:
        self._waiting.append((job, progress))

    def next_result(self) -> tuple[Job, Result]:
        job, progress = self._waiting.popleft()
        return job, self._trainer.run(job, progress)

    def close(self) -> None:
        self._waiting.clear()
        self._trainer.close()
