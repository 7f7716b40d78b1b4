"""The driver's side: hands requests to workers, and replaces the workers that are lost."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray

from fastak import _checks
from fastak._records import Status
from fastak.backend import BuildOnlyKernels, Gpu, KernelManager, framework
from fastak.training import CacheStatus, Progress, SearchProblem, TrainRequest, TrainResult
from fastak.tuners.executors._base import DEVICE, NoWorkers
from fastak.tuners.executors.ray import _cluster, _serialization
from fastak.tuners.executors.ray._worker import Report, Worker

# Untuned. They trade reacting soon against giving up on a slow cluster.
_POLL_SECONDS = 0.4
_SILENT_SECONDS = 3.0  # of silence, after which an overdue or stopped request is abandoned
_ATTEMPTS = 3  # to run a request that loses its worker, and to start a worker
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
    """One worker. `call` is its pending start or task; `cache_status` is None until it starts."""

    actor: Any
    call: Any
    failed_starts: int = 0
    cache_status: CacheStatus | None = None
    task: _Task | None = None
    poll: Any = None
    polled: float = 0.0
    dependencies: set[Any] = field(default_factory=set)


class RayExecutor:
    """An `Executor` on Ray actors. A request's time runs from its submission, even if it waits."""

    problem: SearchProblem
    compiles_ahead = False

    def __init__(self, workers: int, kernels: str, say: Callable[[str], None]) -> None:
        self._exits = contextlib.ExitStack()
        self._cluster = self._exits.enter_context(_cluster.joined(workers))
        self._exits.enter_context(framework.on_cpu())
        self._exits.callback(self._dismiss)
        gpu = Gpu("a worker's GPU", None) if self._cluster.gpus else None
        self.kernels: KernelManager = BuildOnlyKernels(kernels, gpu)
        self.lanes: Mapping[str, int] = {DEVICE: self._cluster.workers}
        self.place = str(self._cluster)
        self.closing_seconds = 2.0 if self._cluster.private else 0.5
        self._say = say
        self._slots: list[_WorkerSlot] = []
        self._tasks: list[_Task] = []  # oldest first
        self._said: set[str] = set()
        self._stopping = False
        self._last_had_worker = time.monotonic()

    @property
    def pending(self) -> int:
        return len(self._tasks)

    def start(self, problem: SearchProblem) -> None:
        self.problem = problem
        settings = _serialization.settings_of(problem)
        self._shipment = (
            ray.put(_serialization.data_of(problem)),
            ray.put(settings),
            self.kernels.choice,
        )
        self._actor = ray.remote(max_concurrency=2, **self._cluster.options)(Worker)
        self._slots = [self._new_slot() for _ in range(self.lanes[DEVICE])]

    def cache_status(self) -> CacheStatus:
        idle = (slot.cache_status for slot in self._slots if slot.call is None)
        return next(idle, None) or CacheStatus()

    def compile_ahead(self, requests: Sequence[TrainRequest]) -> None:
        pass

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
            calls = {slot.call: slot for slot in self._slots if slot.call is not None}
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
        for slot in self._slots:
            ray.kill(slot.actor)
        self._slots.clear()
        vars(self).pop("_shipment", None)  # frees the data in a cluster that keeps running

    def _new_slot(self, failed_starts: int = 0) -> _WorkerSlot:
        actor = self._actor.remote()
        return _WorkerSlot(actor, actor.start.remote(*self._shipment), failed_starts)

    def _dispatch(self) -> None:
        taken = [slot.task for slot in self._slots]
        idle = [slot for slot in self._slots if slot.call is None]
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

    def _send(self, slot: _WorkerSlot, task: _Task, request: TrainRequest) -> None:
        known = self.problem.graph.dependencies.items()
        new = {key: d for key, d in known if d.is_fetched and key not in slot.dependencies}
        slot.dependencies |= new.keys()
        slot.call, slot.task, slot.poll = slot.actor.run.remote(request, new), task, None
        slot.polled = time.monotonic()

    def _receive(self, slot: _WorkerSlot) -> None:
        try:
            # A copy, since the arrays would otherwise lie in the object store.
            report: Report | None = copy.deepcopy(ray.get(slot.call))
        except ray.exceptions.RayError as error:
            self._replace(slot, error)
            return
        task, slot.task, slot.call = slot.task, None, None
        slot.cache_status = report.cache_status if report else CacheStatus()
        if task and report:
            task.result = report.result
            for message, category in report.warnings:
                if self._is_news(message):
                    _checks.warn(message, category)

    def _replace(self, slot: _WorkerSlot, error: Exception) -> None:
        """Replace a lost worker, and queue its task again if it had one."""
        ray.kill(slot.actor)
        self._slots.remove(slot)
        failed_starts = slot.failed_starts + 1 if slot.cache_status is None else 0
        if failed_starts < _ATTEMPTS:
            self._slots.append(self._new_slot(failed_starts))
        elif self._slots:
            self.lanes = {DEVICE: len(self._slots)}
            self._say("A Ray worker could not be started, so the search goes on with one fewer")
        else:
            raise NoWorkers(
                "No Ray worker could be started. Each node needs the same fastak, Keras and "
                f"backend, and the modules that your own blocks come from. Ray says: {error}"
            ) from error
        if task := slot.task:
            task.losses += 1
            if task.losses < _ATTEMPTS:
                self._say("A Ray worker was lost, so its trial is run again")
            else:
                cause = RuntimeError(f"It lost its worker {task.losses} times. Ray says: {error}")
                task.result = TrainResult(Status.FAILED, cause)

    def _poll(self) -> None:
        """Poll the workers for progress, and show that of the oldest running request."""
        busy = {slot.task: slot for slot in self._slots if slot.task}
        for place, task in enumerate(task for task in self._tasks if task in busy):
            slot, now = busy[task], time.monotonic()
            if slot.poll is not None and ray.wait([slot.poll], timeout=0)[0]:
                poll, slot.poll = slot.poll, None
                with contextlib.suppress(ray.exceptions.RayError):  # the task's call reports it
                    if place == 0 and (position := ray.get(poll)):
                        task.progress(*position)
            if slot.poll is None and now - slot.polled >= _POLL_SECONDS:
                slot.poll, slot.polled = slot.actor.poll.remote(self._stopping), now
            # Ray takes half a minute or more to give up on a node that has stopped answering.
            unwanted = self._stopping or (
                now > task.deadline and not task.request.must_produce_model
            )
            if unwanted and now - slot.polled > _SILENT_SECONDS:
                slot.task = None
                self._replace(slot, TimeoutError())

    def _check_worker_timeout(self) -> None:
        now = time.monotonic()
        if any(slot.cache_status is not None for slot in self._slots):
            self._last_had_worker = now
        elif now - self._last_had_worker > _PATIENCE_SECONDS:
            raise NoWorkers(
                f"For {_PATIENCE_SECONDS:g} s, no worker has started on {self.place}. `ray status` "
                "shows what the cluster has free."
            )
        elif now - self._last_had_worker > _NOTICE_SECONDS and self._is_news("waiting"):
            self._say(f"Waiting for the first worker on {self.place}")

    def _is_news(self, message: str) -> bool:
        new = message not in self._said
        self._said.add(message)
        return new
