"""The compiled models and the data that a trainer keeps on the device between requests."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

from fastak._records import HyperparameterValues
from fastak.backend import (
    GPU_FAULTS,
    SINGLE_DEVICE,
    BatchLimit,
    ExecutionConfig,
    Fault,
    KernelManager,
    classify,
    device_status,
    framework,
    in_background,
    release_memory,
    release_memory_later,
)
from fastak.blocks import Candidate, training_flops
from fastak.data import Source, memory_budget, targets_of
from fastak.training._compiled import CompiledModel
from fastak.training._layer_fitter import LARGE_DATA_BYTES
from fastak.training._messages import CacheStatus, TrainRequest
from fastak.training._on_device import GradientFreeModel
from fastak.training._problem import SearchProblem
from fastak.training.device._dataset import DeviceDataset
from fastak.training.device._feature_cache import FeatureCache

# Untuned. They trade device memory against compilations, and host memory against collections, which
# take 0.3 s each.
_MAX_COMPILED_MODELS = 3
_EVICTIONS_PER_COLLECTION = 4
_SMALL_DATA_BYTES = 1 << 28  # streaming less than this would free too little to matter


class ProgramCache:
    """Compiled models by their `program`, for all the trials that share one.

    Attributes:
        models: The compiled models, with the most recently used last.
        memory_budget: The most bytes of data to hold on the device. Anything larger is streamed.
    """

    def __init__(self, problem: SearchProblem) -> None:
        self.models: dict[str, Any] = {}
        self.features = FeatureCache(problem.dataset, problem.kernels)
        self.memory_budget = memory_budget(framework.device_bytes())
        self._problem, self._kernels = problem, problem.kernels
        self._cpu_kernels, self._built_for = problem.kernels.on_cpu(), problem.kernels.state
        self._datasets: dict[tuple[Any, ...], DeviceDataset] = {}  # by devices and columns
        self._batch_sizes: dict[str, int] = {}  # lowered where memory has run out
        self._widths: dict[str, int] = {}  # lowered likewise, and for models that cannot be stacked
        self._ahead: dict[str, futures.Future[CompiledModel]] = {}  # by program
        self._uploading = threading.Lock()
        self._evictions, self._upload_seconds = 0, 0.0

    @property
    def shared_seconds(self) -> float:
        """The time of self-tests and uploads, which serve all requests and are charged to none."""
        waits = sum(dataset.wait_seconds for dataset in list(self._datasets.values()))
        return device_status.self_test_seconds + self._upload_seconds + waits

    def status(self) -> CacheStatus:
        compiled = frozenset(self.models) | frozenset(self._ahead)
        return CacheStatus(compiled, self.features.done, self.features.rate)

    def run(
        self,
        values: HyperparameterValues,
        width: int,
        attempt: Callable[[], None],
        detach: Callable[[], None],
    ) -> None:
        """Call `attempt`, which uses `get`, and again after each device fault that has a fallback.

        Before each retry, `detach` is called and has to release the model.
        """
        key = self._problem.describe(values).program

        def drop() -> None:
            detach()
            self.clear()

        def economise() -> bool:
            stacked = self.models[key].width if key in self.models else self._width(values, width)
            self._widths[key] = max(stacked // 2, 1)
            return stacked > 1 or self._stream()

        def sized() -> None:
            self._batch_sizes[key] = limit.size
            try:
                return attempt()
            except Exception as error:
                if not self._cannot_be_stacked(key, error):
                    raise
            detach()
            self._widths[key] = 1
            return attempt()

        limit = BatchLimit(self._batch_sizes.get(key, self._problem.batch_size), drop, economise)
        self._kernels_for(values).run(sized, limit)

    def get(self, values: HyperparameterValues, width: int = 1, epochs: float = 0) -> Any:
        """Return the `CompiledModel` or the `GradientFreeModel` of a candidate.

        `epochs` is how long the candidate will train, summed over the folds.
        """
        if self._built_for != self._kernels.state:
            self.close()
            self._built_for = self._kernels.state
        key = self._problem.describe(values).program
        compiled = self.models.pop(key, None)
        # A background failure is ignored. It recurs below, where the fallbacks can handle it.
        if (ahead := self._ahead.pop(key, None)) and not ahead.exception():
            self._evict()
            compiled = ahead.result()
        is_stale = compiled is None or compiled.width != self._width(values, width)
        if is_stale or self._has_outgrown(compiled, epochs):
            self._evict()
            compiled = self._make(values, width, epochs)
        self.models[key] = compiled
        return compiled

    def compile_ahead(self, requests: Sequence[TrainRequest], threads: int) -> None:
        """Compile for these requests on other threads, and drop what was compiled for others.

        This may be called while another thread trains.
        """

        def warmed(request: TrainRequest) -> CompiledModel:
            with self._kernels.scope():
                compiled = self._make(request.values, request.width, request.sure_epochs)
                compiled.warm_up()
            return compiled

        wanted = {self._problem.describe(request.values).program: request for request in requests}
        for key, future in list(self._ahead.items()):
            if not future.done():
                threads -= 1
            elif key not in wanted and len(self._ahead) > _MAX_COMPILED_MODELS:
                self._ahead.pop(key, None)
        new = [key for key in wanted if key not in self.status().compiled]
        for key in new[: max(threads, 0)]:
            self._ahead[key] = in_background(warmed, wanted[key])

    def forget(self, values: HyperparameterValues) -> None:
        self.models.pop(self._problem.describe(values).program, None)

    def clear(self) -> None:
        futures.wait(list(self._ahead.values()))
        self._ahead.clear()
        self.models.clear()
        self._problem.last_built.clear()

    def close(self) -> None:
        """Release the device's memory."""
        held = sum(getattr(compiled, "nbytes", 0) for compiled in self.models.values())
        self.clear()
        self._release_data()
        if self._kernels.gpu:  # host memory can wait for the garbage collector
            release_memory_later(held)

    def _release_data(self) -> None:
        for dataset in self._datasets.values():
            self._upload_seconds += dataset.wait_seconds
            dataset.release()
        self._datasets.clear()

    def _width(self, values: HyperparameterValues, wanted: int) -> int:
        info = self._problem.describe(values)
        return min(self._widths.get(info.program, wanted), wanted) if info.can_stack else 1

    def _has_outgrown(self, compiled: Any, epochs: float) -> bool:
        """Check whether a model on generic kernels will train long enough to repay recompiling."""
        if isinstance(compiled, GradientFreeModel) or compiled.config.tunes:
            return False
        steps = epochs * self._problem.rows / compiled.batch_size / compiled.width
        return self._kernels.tuning_pays(compiled.model, compiled.batch_size, steps / 2)

    def _cannot_be_stacked(self, key: str, error: Exception) -> bool:
        """Check whether stacking may be the cause: compiling failed, and not by a device fault."""
        compiled = self.models.get(key)
        devices = isinstance(error, Warning) or classify(error) in (Fault.MEMORY, *GPU_FAULTS)
        return bool(compiled and compiled.width > 1 and not compiled.is_warm and not devices)

    def _make(self, values: HyperparameterValues, width: int, epochs: float = 0) -> Any:
        problem, info = self._problem, self._problem.describe(values)
        size = self._batch_sizes.get(info.program, problem.batch_size)
        built, config = self._prepare(values, size, self._width(values, width), epochs)
        size += -size % config.replicas.count
        with self._uploading:
            arguments = problem, built, config, self._dataset(built, config), size
        if info.gradient_free:
            return GradientFreeModel(*arguments)
        # In float16 the instances would share a loss scale, which one that diverges would ruin.
        without_xla = framework.RUNS_WITHOUT_XLA and not config.xla
        if config.eager or without_xla or config.precision == "mixed_float16":
            self._widths[info.program] = 1
        return CompiledModel(*arguments, info, self._width(values, width))

    def _evict(self) -> None:
        for key in list(self.models)[: 1 - _MAX_COMPILED_MODELS]:
            del self.models[key]
            self._evictions += 1
            if self._evictions % _EVICTIONS_PER_COLLECTION == 0:
                release_memory()

    def _kernels_for(self, values: HyperparameterValues) -> KernelManager:
        """Choose the kernels. Trees and linear models get the CPU's: int32 work suits no GPU."""
        gradient_free = self._problem.describe(values).gradient_free
        return self._cpu_kernels if gradient_free else self._kernels

    def _stream(self) -> bool:
        """Stop holding large data on the device, which may leave room enough for the model."""
        if min(self.memory_budget, self._problem.dataset.source.nbytes) <= _SMALL_DATA_BYTES:
            return False
        self.memory_budget = _SMALL_DATA_BYTES
        self._release_data()
        return True

    def _prepare(
        self, values: HyperparameterValues, batch_size: int, width: int, epochs: float
    ) -> tuple[Candidate, ExecutionConfig]:
        """Build a candidate for its devices: several only for gradient steps with no fallback."""
        problem, replicas, kernels = (
            self._problem,
            self._problem.replicas,
            self._kernels_for(values),
        )
        described = problem.last_built.pop(problem.describe(values).program, None)
        built = described or problem.build(values)
        work: dict[str, Any] = {
            "rows": batch_size * width * (replicas is SINGLE_DEVICE),
            "step_flops": training_flops(built.model) * batch_size / replicas.count,
            "steps": epochs * problem.rows / batch_size / width,
        }
        config = kernels.prepare(built.model, **work)
        fell_back = config.cpu or config.cpu_offload or config.eager
        if replicas is SINGLE_DEVICE or built.recipe is None or fell_back:
            return built, config
        with replicas.scope():
            built = problem.build(values)
        replicas.adapt(built.model)
        config = kernels.prepare(built.model, **work)
        return built, dataclasses.replace(config, replicas=replicas)

    def _dataset(self, candidate: Candidate, config: ExecutionConfig) -> DeviceDataset:
        dataset = self._problem.dataset
        names = (*candidate.columns, *targets_of(dataset.specs), "weight")
        if (key := (config.replicas, config.cpu, *names)) not in self._datasets:
            features = {part.name: self.features.of(part) for part in candidate.frozen}
            source = Source({name: (dataset.source.columns | features)[name] for name in names})
            if candidate.recipe is None and source.nbytes > LARGE_DATA_BYTES:
                # Without gradient steps the device sees only the rows that are scored, and once.
                return DeviceDataset(source, config, streams=True)
            held = (d for k, d in self._datasets.items() if k[1] == config.cpu and not d.streams)
            streams = sum(data.source.nbytes for data in held) + source.nbytes > self.memory_budget
            self._datasets[key] = DeviceDataset(source, config, streams=streams)
        return self._datasets[key]
