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

# The kinds of lane. A lane runs one request at a time, and one of the device's can run any.
DEVICE, CORES = "device", "cores"


def lane_for(candidate: CandidateInfo, lanes: Mapping[str, int]) -> str:
    """Choose a candidate's kind of lane. Frozen features are computed and kept on the device's."""
    return CORES if CORES in lanes and candidate.gradient_free and not candidate.frozen else DEVICE


class NoWorkers(RuntimeError):
    """Nothing is left to run requests on."""


class Executor(Protocol):
    """Runs the requests of one search.

    Attributes:
        kernels: The kernels to build candidates with in this process.
        problem: The search problem that was given to `start`.
        lanes: How many there are of each kind. A request is submitted only if its lane is free.
        compiles_ahead: Whether `compile_ahead` does anything.
        place: What to tell the user of where they run, if that is not here.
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
        """The cache status of the trainer that the next request will go to."""

    def compile_ahead(self, requests: Sequence[TrainRequest]) -> None:
        """Compile in the background for requests that are likely to come, the soonest first."""

    def submit(self, request: TrainRequest, progress: Progress) -> None: ...

    def next_result(self, *, in_order: bool) -> tuple[TrainRequest, TrainResult]:
        """Wait for any of the pending requests to end, or with `in_order` for the oldest."""

    def interrupt(self) -> None:
        """Have the pending requests end as soon as they can, with what they have so far."""

    def close(self) -> None:
        """Release the workers and what they hold. A second call does nothing."""
