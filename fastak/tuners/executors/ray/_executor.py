"""The driver's side: hands jobs to workers, and replaces the workers that are lost."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from fastak import _checks
from fastak._records import Status
from fastak.backend import BuildOnlyKernels, Gpu, KernelManager, framework
from fastak.training import CacheStatus, Progress, SearchProblem, TrainRequest, TrainResult
from fastak.tuners.executors._base import NoWorkers
from fastak.tuners.executors.ray import _cluster, _serialization
from fastak.tuners.executors.ray._worker import Report, Worker

_POLL_SECONDS = 0.4
_SILENT_SECONDS = 3.0  # after which a job that is overdue, or was told to stop, is given up
_ATTEMPTS = 3  # at a job that loses its worker, and at starting one
_NOTICE_SECONDS, _PATIENCE_SECONDS = 30.0, 600.0  # without a worker; an autoscaler takes minutes


@dataclass(eq=False)
class _Task:
    request: TrainRequest
    progress: Progress
    deadline: float
    result: TrainResult | None = None
    losses: int = 0


@dataclass(eq=False)
class _WorkerSlot:
    """One worker. `call` is its start or its task; `cache_status` is None until it has started."""

    actor: Any
    call: Any
    failed_starts: int = 0
    cache_status: CacheStatus | None = None
    task: _Task | None = None
    poll: Any = None
    polled: float = 0.0
    dependencies: set[Any] = field(default_factory=set)


class RayExecutor:
    """An `Executor`. A job's time runs from when it is submitted, even if it has to wait."""

    problem: SearchProblem

    def __init__(self, workers: int, kernels: str, say: Callable[[str], None]) -> None:
        self._exits = contextlib.ExitStack()
        self._cluster = self._exits.enter_context(_cluster.joined(workers))
        self._exits.enter_context(framework.on_cpu())
        self._exits.callback(self._dismiss)
        gpu = Gpu("a worker's GPU", None) if self._cluster.gpus else None
        self.kernels: KernelManager = BuildOnlyKernels(kernels, gpu)
        self.workers, self.place = self._cluster.workers, str(self._cluster)
        self.closing_seconds = 2.0 if self._cluster.private else 0.5
        self._say = say
        self._seats: list[_WorkerSlot] = []
        self._tasks: list[_Task] = []  # oldest first
        self._said: set[str] = set()
        self._stopping = False
        self._last_staffed = time.monotonic()

    @property
    def pending(self) -> int:
        return len(self._tasks)

    def start(self, problem: SearchProblem) -> None:
        self.problem = problem
        settings = _serialization.settings_of(problem)
        self._parcels = (
            ray.put(_serialization.data_of(problem)),
            ray.put(settings),
            self.kernels.choice,
        )
        self._actor = ray.remote(max_concurrency=2, **self._cluster.options)(Worker)
        self._seats = [self._new_seat() for _ in range(self.workers)]

    def cache_status(self) -> CacheStatus:
        idle = (seat.cache_status for seat in self._seats if seat.call is None)
        return next(idle, None) or CacheStatus()

    def submit(self, request: TrainRequest, progress: Progress) -> None:
        self._tasks.append(
            _Task(request, progress, time.monotonic() + request.seconds + request.compile_allowance)
        )
        self._dispatch()

    def next_result(self, *, in_order: bool) -> tuple[TrainRequest, TrainResult]:
        while True:
            for task in self._tasks[: 1 if in_order else None]:
                if task.result is not None:
                    self._tasks.remove(task)
                    return task.request, task.result
            calls = {seat.call: seat for seat in self._seats if seat.call is not None}
            for call in ray.wait(list(calls), timeout=_POLL_SECONDS)[0]:
                self._receive(calls[call])
            self._poll()
            self._dispatch()
            self._check_worker_timeout()

    def interrupt(self) -> None:
        self._stopping = True
        self._dispatch()

    def close(self) -> None:
        self._exits.close()

    def _dismiss(self) -> None:
        for seat in self._seats:
            ray.kill(seat.actor)
        self._seats.clear()
        vars(self).pop("_parcels", None)  # which frees the data in a cluster that goes on

    def _new_seat(self, failed_starts: int = 0) -> _WorkerSlot:
        actor = self._actor.remote()
        return _WorkerSlot(actor, actor.start.remote(*self._parcels), failed_starts)

    def _dispatch(self) -> None:
        taken = [seat.task for seat in self._seats]
        idle = [seat for seat in self._seats if seat.call is None]
        for task in [t for t in self._tasks if t.result is None and t not in taken]:
            left = task.deadline - time.monotonic()
            if self._stopping:
                task.result = TrainResult(Status.INTERRUPTED)
            elif left <= 0 and not task.request.must_produce_model:
                task.result = TrainResult(Status.STOPPED)
            elif idle:
                seconds = min(task.request.seconds, left)
                compile_allowance = (
                    left - seconds if left < math.inf else task.request.compile_allowance
                )
                request = dataclasses.replace(
                    task.request, seconds=seconds, compile_allowance=compile_allowance
                )
                self._send(idle.pop(0), task, request)

    def _send(self, seat: _WorkerSlot, task: _Task, request: TrainRequest) -> None:
        known = self.problem.graph.dependencies.items()
        new = {key: d for key, d in known if d.is_fetched and key not in seat.dependencies}
        seat.dependencies |= new.keys()
        seat.call, seat.task, seat.poll = seat.actor.run.remote(request, new), task, None
        seat.polled = time.monotonic()

    def _receive(self, seat: _WorkerSlot) -> None:
        try:
            # A copy, since the arrays would otherwise lie in the object store.
            report: Report | None = copy.deepcopy(ray.get(seat.call))
        except ray.exceptions.RayError as error:
            self._replace(seat, error)
            return
        task, seat.task, seat.call = seat.task, None, None
        seat.cache_status = report.cache_status if report else CacheStatus()
        if task and report:
            task.result = report.result
            for message, category in report.warnings:
                if self._is_news(message):
                    _checks.warn(message, category)

    def _replace(self, seat: _WorkerSlot, error: Exception) -> None:
        """Its task, if it had one, waits again."""
        ray.kill(seat.actor)
        self._seats.remove(seat)
        failed_starts = seat.failed_starts + 1 if seat.cache_status is None else 0
        if failed_starts < _ATTEMPTS:
            self._seats.append(self._new_seat(failed_starts))
        elif self._seats:
            self.workers = len(self._seats)
            self._say("A Ray worker could not be started, so the search goes on with one fewer")
        else:
            raise NoWorkers(
                "No Ray worker could be started. Each node needs the same fastak, Keras and "
                f"backend, and the modules that your own blocks come from. Ray says: {error}"
            ) from error
        if task := seat.task:
            task.losses += 1
            if task.losses < _ATTEMPTS:
                self._say("A Ray worker was lost, so its trial is run again")
            else:
                cause = RuntimeError(f"It lost its worker {task.losses} times. Ray says: {error}")
                task.result = TrainResult(Status.FAILED, cause)

    def _poll(self) -> None:
        """Ask for progress. Only the oldest running job's is shown."""
        busy = {seat.task: seat for seat in self._seats if seat.task}
        for place, task in enumerate(task for task in self._tasks if task in busy):
            seat, now = busy[task], time.monotonic()
            if seat.poll is not None and ray.wait([seat.poll], timeout=0)[0]:
                poll, seat.poll = seat.poll, None
                with contextlib.suppress(ray.exceptions.RayError):  # the task's own call tells
                    if place == 0 and (position := ray.get(poll)):
                        task.progress(*position)
            if seat.poll is None and now - seat.polled >= _POLL_SECONDS:
                seat.poll, seat.polled = seat.actor.poll.remote(self._stopping), now
            # Ray takes half a minute or more to give up on a node that has stopped answering.
            unwanted = self._stopping or (
                now > task.deadline and not task.request.must_produce_model
            )
            if unwanted and now - seat.polled > _SILENT_SECONDS:
                seat.task = None
                self._replace(seat, TimeoutError())

    def _check_worker_timeout(self) -> None:
        now = time.monotonic()
        if any(seat.cache_status is not None for seat in self._seats):
            self._last_staffed = now
        elif now - self._last_staffed > _PATIENCE_SECONDS:
            raise NoWorkers(
                f"For {_PATIENCE_SECONDS:g} s, no worker has started on {self.place}. `ray status` "
                "shows what the cluster has free."
            )
        elif now - self._last_staffed > _NOTICE_SECONDS and self._is_news("waiting"):
            self._say(f"Waiting for the first worker on {self.place}")

    def _is_news(self, message: str) -> bool:
        new = message not in self._said
        self._said.add(message)
        return new
