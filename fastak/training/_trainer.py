"""Runs jobs on one data set, which stays on the device throughout if there is room for it."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
import traceback
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras_tuner import HyperParameters

from fastak._records import HyperparameterValues
from fastak.backend import (
    SINGLE_DEVICE,
    BatchLimit,
    DataParallel,
    ExecutionConfig,
    KernelManager,
    device_status,
    release_memory,
    sublayers,
)
from fastak.blocks import BASELINE, Candidate, Graph, Recipe, fixed_hyperparameters, training_flops
from fastak.data import Dataset, Source, memory_budget, targets_of
from fastak.training._compiled import CompiledModel
from fastak.training._fold import Checkpoint, FoldTrainer
from fastak.training._messages import (
    CacheStatus,
    CandidateInfo,
    Progress,
    TrainRequest,
    TrainResult,
    key_of,
    program_key,
)
from fastak.training._schedule import DeadlineSchedule
from fastak.training.device._dataset import DeviceDataset
from fastak.training.device._feature_cache import FeatureCache, OutOfTime
from fastak.training.metrics._scorer import Scorer

_COMPILED_MODELS = 3  # kept for promotions and for changes of rate; each holds device memory
_DROPS_A_COLLECTION = 4
_LITTLE_DATA = 1 << 28  # bytes


class Trainer:
    """`seed` decides every candidate's initial weights, so trials differ by their values alone."""

    def __init__(
        self,
        graph: Graph,
        dataset: Dataset,
        scorer: Scorer,
        kernels: KernelManager,
        *,
        seed: int,
        batch_size: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        replicas: DataParallel = SINGLE_DEVICE,
    ) -> None:
        self.graph, self.dataset, self.scorer, self.kernels = graph, dataset, scorer, kernels
        self.seed, self.callbacks, self.replicas = seed, callbacks, replicas
        self.rows = min(len(fold.train) for fold in dataset.folds)
        most = 512 * replicas.count if kernels.gpu else 128
        self.batch_size = min(batch_size or _suitable_batch(self.rows, most), self.rows)
        self._descriptions: dict[str, CandidateInfo] = {}
        self._unused: dict[str, Candidate] = {}  # the last one described: likely the next to run
        self._compiled_models: dict[str, CompiledModel] = {}  # the most recently used comes last
        self._smaller_batches: dict[str, int] = {}
        self._dropped = 0
        self._upload_seconds = 0.0
        self._device_datasets: dict[
            tuple[Any, ...], DeviceDataset
        ] = {}  # by the devices and columns of models
        self._room = memory_budget()  # for data on the device
        self.features = FeatureCache(dataset.source, kernels)
        self._built_for, self._cpu_kernels = kernels.state, kernels.on_cpu()

    def describe(self, values: dict[str, Any]) -> CandidateInfo:
        """Build a candidate without compiling it. An error in that is returned, not raised."""
        key = key_of(values)
        if key not in self._descriptions:
            hp = fixed_hyperparameters(values)
            try:
                built = self.kernels.run(lambda: self._build_first(hp))
            except Exception as error:
                description = CandidateInfo(_active(hp), error=error)
            else:
                model = built.model
                size = model.count_params(), len(sublayers(model)), training_flops(model)
                description = CandidateInfo(
                    _active(hp),
                    built.presets,
                    *size,
                    built.family,
                    not built.recipe,
                    built.requirements,
                    built.frozen,
                )
                self._unused = {program_key(description.values): built}
            self._descriptions[key] = self._descriptions[key_of(description.values)] = description
        return self._descriptions[key]

    def cache_status(self) -> CacheStatus:
        return CacheStatus(frozenset(self._compiled_models), self.features.done, self.features.rate)

    def run(
        self, request: TrainRequest, progress: Progress = lambda done, planned, unit="": None
    ) -> TrainResult:
        """Whatever goes wrong in a job is part of its result."""
        start, paid_before = time.monotonic(), self._one_time_seconds
        result, runs = TrainResult(), list[FoldTrainer]()
        try:
            self._compute_features(
                request, start + request.seconds + request.compile_allowance, progress
            )
            # Other jobs share them, so they may take overtime, and a little more is left to learn.
            end = start + max(request.seconds, 1.1 * (time.monotonic() - start))
            for fold in range(len(request.folds)):
                deadline = runs[-1].schedule.deadline if runs else end
                runs.append(self._start(request, fold, deadline, progress))
                self._advance(runs[-1], result)
                if self._falls_short(runs, result):
                    result.status = "stopped"
                    break
            else:
                self._agree_on_epoch(runs)
        except OutOfTime:
            result.status = "stopped"
        except KeyboardInterrupt:
            result.status = "interrupted"
            self._compiled_models.clear()  # a step may have been cut off with its state donated
        except Exception as error:
            result.status, result.error = "failed", error
            self._compiled_models.pop(program_key(request.values), None)
            traceback.clear_frames(error.__traceback__)  # which hold the model on the device
        self._summarise([run for run in runs if run.kept], result)
        result.seconds = time.monotonic() - start - (self._one_time_seconds - paid_before)
        return result

    def close(self) -> None:
        """Give the device's memory back."""
        self._compiled_models.clear()
        self._unused.clear()
        self._device_datasets.clear()
        if self.kernels.gpu:  # the host's can wait for the collector
            release_memory()

    @property
    def _one_time_seconds(self) -> float:
        """Probes and uploads serve every later job too, so they say nothing of one's cost."""
        return device_status.self_test_seconds + self._upload_seconds

    def _build_first(self, hp: HyperParameters) -> Candidate:
        built = self.graph.build(hp, self.dataset.specs, self.seed)
        if all(description.error for description in self._descriptions.values()):
            self.graph.check_builds_afresh(built, hp.values, self.dataset.specs)
        return built

    def _compute_features(self, request: TrainRequest, deadline: float, progress: Progress) -> None:
        """A job that insists gives up only on a pace that was not known when it was proposed."""
        deadline = math.inf if request.must_produce_model and self.features.rate else deadline
        report = functools.partial(progress, unit="images")
        for part in (
            () if BASELINE in request.values else self.describe(dict(request.values)).frozen
        ):
            self.features.of(part, deadline, report)

    def _start(
        self, request: TrainRequest, fold: int, deadline: float, progress: Progress
    ) -> FoldTrainer:
        folds = len(request.folds)
        schedule = DeadlineSchedule(request.epochs, deadline, later_runs=folds - fold - 1)

        def report(done: float, planned: float, unit: str = "epochs") -> None:
            progress(fold * planned + done, folds * planned)

        return FoldTrainer(
            request, fold, schedule, self.dataset, self.scorer, self.callbacks, report
        )

    def _advance(self, run: FoldTrainer, result: TrainResult) -> None:
        values, key = run.request.values, program_key(run.request.values)

        def drop() -> None:
            run.detach()
            self._compiled_models.clear()
            self._unused.clear()

        limit = BatchLimit(self._smaller_batches.get(key, self.batch_size), drop, self._stream)

        def attempt() -> None:
            self._smaller_batches[key], paid_before = limit.size, self._one_time_seconds
            compiled = self._compiled_model(values)
            start, shared = time.monotonic(), self._one_time_seconds - paid_before
            try:
                run.advance(compiled, self._recipe(values, compiled.batch_size))
            finally:
                result.setup_seconds += compiled.setup_seconds - shared
                compiled.setup_seconds = 0.0
            steps = math.ceil(self.rows / compiled.batch_size)
            if not compiled.trains:
                result.row_seconds = (time.monotonic() - start) / self.rows
            elif compiled.timer.step:
                result.row_seconds = (
                    compiled.timer.step * steps + compiled.timer.epoch_overhead
                ) / self.rows

        self._kernels_for(values).run(attempt, limit)

    def _kernels_for(self, values: HyperparameterValues) -> KernelManager:
        """Trees and linear models are fitted on the host, and their int32 work suits no GPU."""
        gradient_free = BASELINE in values or self.describe(dict(values)).gradient_free
        return self._cpu_kernels if gradient_free else self.kernels

    def _stream(self) -> bool:
        """Stop holding large data on the device, which may leave room enough for the model."""
        if self._room <= _LITTLE_DATA or self.dataset.source.nbytes <= _LITTLE_DATA:
            return False
        self._room = _LITTLE_DATA
        self._device_datasets.clear()
        return True

    def _compiled_model(self, values: HyperparameterValues) -> CompiledModel:
        if self._built_for != self.kernels.state:
            self.close()
            self._built_for = self.kernels.state
        key, start = program_key(values), time.monotonic()
        compiled = self._compiled_models.pop(key, None)
        if compiled is None:
            for old in list(self._compiled_models)[: 1 - _COMPILED_MODELS]:
                del self._compiled_models[old]
                self._dropped += 1
                if self._dropped % _DROPS_A_COLLECTION == 0:
                    release_memory()
            size = self._smaller_batches.get(key, self.batch_size)
            built, config = self._prepared(values, size)
            size += -size % config.replicas.count
            data = self._device_dataset(built, config)
            compiled = CompiledModel(built, config, self.dataset.specs, data, size, self.rows)
            compiled.setup_seconds = time.monotonic() - start
        self._compiled_models[key] = compiled
        return compiled

    def _prepared(
        self, values: HyperparameterValues, batch_size: int
    ) -> tuple[Candidate, ExecutionConfig]:
        """Only gradient steps are shared among devices, and only while all is well with them."""

        def build() -> Candidate:
            return self.graph.build(fixed_hyperparameters(values), self.dataset.specs, self.seed)

        kernels, described = self._kernels_for(values), self._unused.pop(program_key(values), None)
        built = described if described and kernels is self.kernels else build()
        flops = training_flops(built.model) * batch_size / self.replicas.count
        config = kernels.prepare(built.model, step_flops=flops)
        if (
            self.replicas is SINGLE_DEVICE
            or built.recipe is None
            or config.cpu
            or config.cpu_offload
            or config.eager
        ):
            return built, config
        with self.replicas.scope():
            built = build()
        self.replicas.adapt(built.model)
        config = kernels.prepare(built.model, step_flops=flops)
        return built, dataclasses.replace(config, replicas=self.replicas)

    def _device_dataset(self, candidate: Candidate, config: ExecutionConfig) -> DeviceDataset:
        names = (*candidate.columns, *targets_of(self.dataset.specs), "weight")
        if (key := (config.replicas, config.cpu, *names)) not in self._device_datasets:
            columns = dict(self.dataset.source.columns)
            columns |= {part.name: self.features.of(part) for part in candidate.frozen}
            source = Source({name: columns[name] for name in names})
            held = [
                f for k, f in self._device_datasets.items() if k[1] == config.cpu and not f.streams
            ]
            streams = sum(data.source.nbytes for data in held) + source.nbytes > self._room
            start = time.monotonic()
            self._device_datasets[key] = DeviceDataset(source, config, streams=streams)
            self._upload_seconds += time.monotonic() - start
        return self._device_datasets[key]

    def _recipe(self, values: HyperparameterValues, batch_size: int) -> Recipe:
        return self.graph.recipes.build(fixed_hyperparameters(values)).at_batch_size(batch_size)

    def _falls_short(self, runs: list[FoldTrainer], result: TrainResult) -> bool:
        last, request = runs[-1], runs[-1].request
        if last.midpoint_loss is not None:
            result.intermediate_losses.append(last.midpoint_loss)
        if last.stopped or len(runs) == len(request.folds):
            return last.stopped
        result.intermediate_losses.append(self._score(runs)[1]["loss"])
        return any(
            result.intermediate_losses[-1] > threshold
            for threshold in request.prune_thresholds[len(runs) - 1 : len(runs)]
        )

    def _agree_on_epoch(self, runs: list[FoldTrainer]) -> None:
        """Small folds pick one epoch together, which flatters no more than a holdout does."""
        common = [
            epoch for epoch in runs[0].checkpoints if all(epoch in run.checkpoints for run in runs)
        ]
        options: list[Sequence[Checkpoint | None]] = [[run.kept for run in runs]]
        options += [[run.checkpoints[epoch] for run in runs] for epoch in common]
        if common and not self.callbacks:  # which may have put weights of their choice in place
            best = min(options, key=lambda kept: self.scorer.rank(self._score(runs, kept)[1]))
            for run, outcome in zip(runs, best, strict=True):
                run.kept = outcome

    def _score(
        self, runs: list[FoldTrainer], outcomes: Sequence[Checkpoint | None] = ()
    ) -> tuple[list[np.ndarray], dict[str, float]]:
        kept = [outcome for outcome in outcomes or (run.kept for run in runs) if outcome]
        if len(kept) == 1:
            return kept[0].predictions, kept[0].scores
        predictions = [
            np.concatenate(head) for head in zip(*(k.predictions for k in kept), strict=True)
        ]
        rows = np.concatenate([fold.validation for fold in runs[0].request.folds[: len(kept)]])
        return predictions, self.scorer(self.dataset.targets(rows), predictions)

    def _summarise(self, runs: list[FoldTrainer], result: TrainResult) -> None:
        kept = [run.kept for run in runs if run.kept]
        if not kept:
            return
        result.epochs = max(run.position for run in runs)
        result.best_epoch = float(np.mean([outcome.epoch for outcome in kept]))
        for name in runs[0].history:
            curves = [run.history[name] for run in runs if run.history.get(name)]
            longest = max(map(len, curves))
            padded = [curve + curve[-1:] * (longest - len(curve)) for curve in curves]
            result.history[name] = np.mean(padded, axis=0).tolist()
        if result.status != "failed":
            predictions, result.scores = self._score(runs)
            if len(runs) == len(runs[0].request.folds):
                result.weights, result.predictions = [k.weights for k in kept], predictions


def _suitable_batch(rows: int, most: int) -> int:
    """As large as the device likes, while an epoch still has enough steps to learn in."""
    return int(min(most, max(32, 2 ** math.floor(math.log2(max(rows / 40, 1))))))


def _active(hp: HyperParameters) -> HyperParameters:
    """Drop the values that the build did not ask for."""
    hp.values = {h.name: hp.values[h.name] for h in hp.space if hp.is_active(h)}
    return hp
