"""Runs trials in this process, on lanes that work at the same time."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field

import joblib

from fastak.backend import SINGLE_DEVICE, KernelManager, check_interrupt, in_background, in_lane
from fastak.layers import useful_threads
from fastak.training import CacheStatus, Progress, SearchProblem, Trainer, TrainRequest, TrainResult
from fastak.tuners.executors._base import CORES, DEVICE, lane_for

_CORES_FOR_LANES = 3  # the minimum without a GPU. On two, a step uses 1.5-1.9, the compiler 1.4.
# Untuned. The device lane gets the cores divided by `_DEVICE_CORES_DIVISOR`, for steps and for
# compiling. Lanes are threads, so more than `_MAX_CORE_LANES` would only wait for Python's lock.
_DEVICE_CORES_DIVISOR, _MAX_CORE_LANES = 4, 8
_POLL_SECONDS = 0.1


def has_spare_cores(kernels: KernelManager, replicas: object) -> bool:
    """Check whether the cores can do other work while the device trains."""
    least = 2 if kernels.gpu else _CORES_FOR_LANES
    return replicas is SINGLE_DEVICE and joblib.cpu_count() >= least


def divide_cores(problem: SearchProblem, cores: int) -> tuple[dict[str, int], dict[str, int]]:
    """Return the number of lanes of each kind, and the cores of each such lane.

    A lane gets as many cores as trees can use on this data, so large data is held only once.
    """
    for_device = max(cores // _DEVICE_CORES_DIVISOR, 1)
    cells = problem.dataset.source.nbytes // 4
    count = max(min((cores - for_device) // useful_threads(cells), _MAX_CORE_LANES), 1)
    return {DEVICE: 1, CORES: count}, {DEVICE: for_device, CORES: (cores - for_device) // count}


@dataclass(eq=False)
class _Task:
    request: TrainRequest
    progress: Progress
    trainer: Trainer
    future: futures.Future[TrainResult] = field(init=False)
    position: tuple[float, float, str] | None = None  # the arguments of `progress`


class LaneExecutor:
    """An `Executor` that trains networks on the device while the cores fit other models.

    Each lane has a trainer of its own, and runs a request on a thread. Progress is reported on the
    caller's thread.
    """

    problem: SearchProblem
    lanes: Mapping[str, int]
    place, closing_seconds, compiles_ahead = "", 0.0, True

    def __init__(self, kernels: KernelManager) -> None:
        self.kernels = kernels
        self._trainers: dict[str, list[Trainer]] = {}
        self._tasks: list[_Task] = []  # oldest first
        self._stop = threading.Event()

    @property
    def pending(self) -> int:
        return len(self._tasks)

    def start(self, problem: SearchProblem) -> None:
        self.problem, (self.lanes, self._cores) = problem, divide_cores(problem, joblib.cpu_count())
        self._trainers = {k: [Trainer(problem) for _ in range(n)] for k, n in self.lanes.items()}

    def cache_status(self) -> CacheStatus:
        return self._trainers[DEVICE][0].programs.status()

    def compile_ahead(self, requests: Sequence[TrainRequest]) -> None:
        self._trainers[DEVICE][0].programs.compile_ahead(requests, self._cores[DEVICE])

    def submit(self, request: TrainRequest, progress: Progress) -> None:
        kind = lane_for(self.problem.describe(request.values), self.lanes)
        taken = [task.trainer for task in self._tasks]
        task = _Task(request, progress, next(t for t in self._trainers[kind] if t not in taken))

        def progressed(done: float, planned: float, unit: str = "epochs") -> None:
            task.position = done, planned, unit
            check_interrupt()

        def run() -> TrainResult:
            with in_lane(self._cores[kind], self._stop, has_device=kind == DEVICE):
                return task.trainer.run(request, progressed)

        task.future = in_background(run)
        self._tasks.append(task)

    def next_result(self, *, in_order: bool) -> tuple[TrainRequest, TrainResult]:
        tasks = self._tasks[: 1 if in_order else None]
        while not (task := next((task for task in tasks if task.future.done()), None)):
            futures.wait([task.future for task in tasks], _POLL_SECONDS, futures.FIRST_COMPLETED)
            if shown := next((task for task in tasks if task.position), None):
                shown.progress(*shown.position)  # type: ignore[misc]
        self._tasks.remove(task)
        return task.request, task.future.result()

    def interrupt(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self.interrupt()
        with contextlib.suppress(KeyboardInterrupt):
            futures.wait([task.future for task in self._tasks])
            for trainers in self._trainers.values():
                for trainer in trainers:
                    trainer.programs.close()
