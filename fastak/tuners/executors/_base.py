"""The interface between the search loop and where trials run."""

from __future__ import annotations

from typing import Protocol

from fastak.backend import KernelManager
from fastak.training import CacheStatus, Progress, SearchProblem, TrainRequest, TrainResult


class NoWorkers(RuntimeError):
    """Nothing is left to run requests on."""


class Executor(Protocol):
    """Runs the requests of one search.

    Attributes:
        kernels: The kernels to build candidates with in this process.
        problem: The search problem that was given to `start`.
        workers: How many requests it is worth having submitted at a time.
        place: What to tell the user of where they run, if that is not here.
        closing_seconds: The time to keep back from a time limit for `close`.
    """

    kernels: KernelManager
    problem: SearchProblem
    workers: int
    place: str
    closing_seconds: float

    @property
    def pending(self) -> int:
        """The number of requests whose results have not been taken yet."""

    def start(self, problem: SearchProblem) -> None: ...

    def cache_status(self) -> CacheStatus:
        """The cache status of the trainer that the next request will go to."""

    def submit(self, request: TrainRequest, progress: Progress) -> None: ...

    def next_result(self, *, in_order: bool) -> tuple[TrainRequest, TrainResult]:
        """Wait for any of the pending requests to end, or with `in_order` for the oldest."""

    def interrupt(self) -> None:
        """Have the pending requests end as soon as they can, with what they have so far."""

    def close(self) -> None:
        """Release the workers and what they hold. A second call does nothing."""
