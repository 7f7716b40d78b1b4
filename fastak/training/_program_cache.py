"""The compiled models and the data that a trainer keeps on the device between requests."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from typing import Any

from fastak._records import HyperparameterValues
from fastak.backend import (
    SINGLE_DEVICE,
    BatchLimit,
    ExecutionConfig,
    KernelManager,
    device_status,
    release_memory,
)
from fastak.blocks import BASELINE, Candidate, training_flops
from fastak.data import Source, memory_budget, targets_of
from fastak.training._compiled import CompiledModel
from fastak.training._messages import CacheStatus, program_key
from fastak.training._problem import SearchProblem
from fastak.training.device._dataset import DeviceDataset
from fastak.training.device._feature_cache import FeatureCache

# Judgements, which trade device memory for compilations, and host memory for 0.3 s a collection.
_MAX_COMPILED_MODELS = 3
_EVICTIONS_PER_COLLECTION = 4
_SMALL_DATA_BYTES = 1 << 28  # streaming less than this would free too little to matter


class ProgramCache:
    """Compiled models by `program_key`, for promotions and for changes of rate.

    Attributes:
        models: The most recently used comes last.
        memory_budget: The most bytes of data to hold on the device. Anything larger is streamed.
    """

    def __init__(self, problem: SearchProblem) -> None:
        self.models: dict[str, CompiledModel] = {}
        self.features = FeatureCache(problem.dataset.source, problem.kernels)
        self.memory_budget = memory_budget()
        self._problem, self._kernels = problem, problem.kernels
        self._cpu_kernels, self._built_for = problem.kernels.on_cpu(), problem.kernels.state
        self._datasets: dict[tuple[Any, ...], DeviceDataset] = {}  # by devices and columns
        self._batch_sizes: dict[str, int] = {}  # lowered where memory has run out
        self._evictions, self._upload_seconds = 0, 0.0

    @property
    def shared_seconds(self) -> float:
        """The time of self-tests and uploads. They serve all later requests, so none is charged."""
        return device_status.self_test_seconds + self._upload_seconds

    def status(self) -> CacheStatus:
        return CacheStatus(frozenset(self.models), self.features.done, self.features.rate)

    def run(
        self, values: HyperparameterValues, attempt: Callable[[], None], detach: Callable[[], None]
    ) -> None:
        """Call `attempt`, which uses `get`, and again after each device fault that has a fallback.

        Before each retry, `detach` has to let go of the model.
        """
        key = program_key(values)

        def drop() -> None:
            detach()
            self.models.clear()
            self._problem.last_built.clear()

        def sized() -> None:
            self._batch_sizes[key] = limit.size
            attempt()

        limit = BatchLimit(self._batch_sizes.get(key, self._problem.batch_size), drop, self._stream)
        self._kernels_for(values).run(sized, limit)

    def get(self, values: HyperparameterValues) -> CompiledModel:
        if self._built_for != self._kernels.state:
            self.close()
            self._built_for = self._kernels.state
        key = program_key(values)
        compiled = self.models.pop(key, None)
        if compiled is None:
            self._evict()
            problem, size = self._problem, self._batch_sizes.get(key, self._problem.batch_size)
            built, config = self._prepare(values, size)
            size += -size % config.replicas.count
            data = self._dataset(built, config)
            compiled = CompiledModel(built, config, problem.dataset.specs, data, size, problem.rows)
        self.models[key] = compiled
        return compiled

    def close(self) -> None:
        """Give the device's memory back."""
        self.models.clear()
        self._problem.last_built.clear()
        self._datasets.clear()
        if self._kernels.gpu:  # the host's can wait for the collector
            release_memory()

    def _evict(self) -> None:
        for key in list(self.models)[: 1 - _MAX_COMPILED_MODELS]:
            del self.models[key]
            self._evictions += 1
            if self._evictions % _EVICTIONS_PER_COLLECTION == 0:
                release_memory()

    def _kernels_for(self, values: HyperparameterValues) -> KernelManager:
        """Trees and linear models are fitted on the host, and their int32 work suits no GPU."""
        gradient_free = BASELINE in values or self._problem.describe(values).gradient_free
        return self._cpu_kernels if gradient_free else self._kernels

    def _stream(self) -> bool:
        """Stop holding large data on the device, which may leave room enough for the model."""
        if min(self.memory_budget, self._problem.dataset.source.nbytes) <= _SMALL_DATA_BYTES:
            return False
        self.memory_budget = _SMALL_DATA_BYTES
        self._datasets.clear()
        return True

    def _prepare(
        self, values: HyperparameterValues, batch_size: int
    ) -> tuple[Candidate, ExecutionConfig]:
        """Build a candidate for its devices. Only gradient steps with no fallback use several."""
        problem, replicas, kernels = (
            self._problem,
            self._problem.replicas,
            self._kernels_for(values),
        )
        described = problem.last_built.pop(program_key(values), None)
        built = described if described and kernels is self._kernels else problem.build(values)
        flops = training_flops(built.model) * batch_size / replicas.count
        config = kernels.prepare(built.model, step_flops=flops)
        fell_back = config.cpu or config.cpu_offload or config.eager
        if replicas is SINGLE_DEVICE or built.recipe is None or fell_back:
            return built, config
        with replicas.scope():
            built = problem.build(values)
        replicas.adapt(built.model)
        config = kernels.prepare(built.model, step_flops=flops)
        return built, dataclasses.replace(config, replicas=replicas)

    def _dataset(self, candidate: Candidate, config: ExecutionConfig) -> DeviceDataset:
        dataset = self._problem.dataset
        names = (*candidate.columns, *targets_of(dataset.specs), "weight")
        if (key := (config.replicas, config.cpu, *names)) not in self._datasets:
            features = {part.name: self.features.of(part) for part in candidate.frozen}
            source = Source({name: (dataset.source.columns | features)[name] for name in names})
            held = (d for k, d in self._datasets.items() if k[1] == config.cpu and not d.streams)
            streams = sum(data.source.nbytes for data in held) + source.nbytes > self.memory_budget
            start = time.monotonic()
            self._datasets[key] = DeviceDataset(source, config, streams=streams)
            self._upload_seconds += time.monotonic() - start
        return self._datasets[key]
