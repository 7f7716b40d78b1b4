"""The interface between the search loop and where trials run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from fastak.backend import KernelManager
from fastak.training import (
    CacheStatus,
    CandidateInfo,
    Progress,
    SearchProblem,
    TrainRequest,
    TrainResult,
)

# The kinds of lane. A lane runs one request at a time, and a device lane can run any request.
DEVICE, CORES = "device", "cores"


def lane_for(candidate: CandidateInfo, lanes: Mapping[str, int]) -> str:
    """Choose a candidate's kind of lane. Frozen features need the device lane, which holds them."""
    return CORES if CORES in lanes and candidate.gradient_free and not candidate.frozen else DEVICE


class NoWorkers(RuntimeError):
    """No worker is left to run requests."""


class Executor(Protocol):
    """Runs the requests of one search.

    Attributes:
        kernels: The kernels to build candidates with in this process.
        problem: The search problem that was given to `start`.
        lanes: The number of lanes of each kind. A request is submitted only if its lane is free.
        compiles_ahead: Whether `compile_ahead` does anything.
        place: A description for the user of where trials run; empty for this process.
        closing_seconds: The time to keep back from a time limit for `close`.
    """

    kernels: KernelManager
    problem: SearchProblem
    lanes: Mapping[str, int]
    compiles_ahead: bool
    place: str
    closing_seconds: float

    @property
    def pending(self) -> int:
        """The number of requests whose results have not been taken yet."""

    def start(self, problem: SearchProblem) -> None: ...

    def cache_status(self) -> CacheStatus:
        """Return the cache status of the trainer that the next request will go to."""

    def compile_ahead(self, requests: Sequence[TrainRequest]) -> None:
        """Compile in the background for requests that are likely to come, the soonest first."""

    def submit(self, request: TrainRequest, progress: Progress) -> None: ...

    def next_result(self, *, in_order: bool) -> tuple[TrainRequest, TrainResult]:
        """Wait for any of the pending requests to end, or with `in_order` for the oldest."""

    def interrupt(self) -> None:
        """Ask the pending requests to end as soon as they can, with their results so far."""

    def close(self) -> None:
        """Release the workers and what they hold. A second call does nothing."""
