"""A trainer in a process of its own. It knows nothing of the search, and writes no file."""

from __future__ import annotations

import copy
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ray import cloudpickle

from fastak.backend import KernelManager
from fastak.blocks import Dependency
from fastak.data import Dataset
from fastak.training import CacheStatus, SearchProblem, Trainer, TrainRequest, TrainResult

Position = tuple[float, float, str]  # the arguments of `Progress`


@dataclass(frozen=True)
class Report:
    result: TrainResult
    cache_status: CacheStatus
    warnings: list[tuple[str, type[Warning]]]


class Worker:
    """The actor that trains requests. It answers `poll` on a second thread, while `run` trains."""

    def __init__(self) -> None:
        self._position: Position | None = None
        self._stopping = False

    def start(self, dataset: Dataset, settings: bytes, kernels: str) -> None:
        arguments = cloudpickle.loads(settings)
        self._trainer = Trainer(
            SearchProblem(dataset=dataset, kernels=KernelManager(kernels), **arguments)
        )

    def run(self, request: TrainRequest, fetched: Mapping[Any, Dependency]) -> Report:
        """Train one request. `fetched` holds the driver's new dependencies, such as weights."""
        for key, new in fetched.items():
            vars(self._trainer.problem.graph.dependencies.setdefault(key, new)).update(vars(new))
        with warnings.catch_warnings(record=True) as caught:
            # A copy, since Ray's arrays are read-only.
            result = self._trainer.run(copy.deepcopy(request), self._progressed)
        self._position = None
        for each in result.all:
            each.error = each.error and _portable(each.error)
        heard = [(str(warning.message), warning.category) for warning in caught]
        return Report(result, self._trainer.programs.status(), heard)

    def poll(self, stop: bool) -> Position | None:
        self._stopping |= stop
        return self._position

    def _progressed(self, done: float, planned: float, unit: str = "epochs") -> None:
        self._position = done, planned, unit
        if self._stopping:
            raise KeyboardInterrupt  # the trainer then returns the last epoch's model


def _portable(error: BaseException) -> BaseException:
    """Return a copy of an error that can be unpickled, with its traceback as a note."""
    note = "On the worker:\n" + "".join(traceback.format_exception(error))
    try:
        twin = cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        twin = RuntimeError(f"{type(error).__name__}: {error}")
    twin.add_note(note)
    return twin
