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

from fastak._records import Values
from fastak.backend import (
    ONE,
    BatchLimit,
    Kernels,
    Plan,
    Replicas,
    device_status,
    release_memory,
    sublayers,
)
from fastak.blocks import BASELINE, Candidate, Graph, Recipe, preset, work
from fastak.data import ArraySource, Dataset, room, targets_of
from fastak.training._compiled import Learner
from fastak.training._fold import Outcome, Run
from fastak.training._messages import (
    Description,
    Job,
    Progress,
    Readiness,
    Result,
    architecture,
    key_of,
)
from fastak.training._schedule import Pace
from fastak.training.device._dataset import Feed
from fastak.training.device._feature_cache import Features, OutOfTime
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
        kernels: Kernels,
        *,
        seed: int,
        batch_size: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        replicas: Replicas = ONE,
    ) -> None:
        self.graph, self.dataset, self.scorer, self.kernels = graph, dataset, scorer, kernels
        self.seed, self.callbacks, self.replicas = seed, callbacks, replicas
        self.rows = min(len(fold.train) for fold in dataset.folds)
        most = 512 * replicas.count if kernels.gpu else 128
        self.batch_size = min(batch_size or _suitable_batch(self.rows, most), self.rows)
        self._descriptions: dict[str, Description] = {}
        self._unused: dict[str, Candidate] = {}  # the last one described: likely the next to run
        self._learners: dict[str, Learner] = {}  # the most recently used comes last
        self._smaller_batches: dict[str, int] = {}
        self._dropped = 0
        self._upload_seconds = 0.0
        self._feeds: dict[tuple[Any, ...], Feed] = {}  # by the devices and columns of models
        self._room = room()  # for data on the device
        self.features = Features(dataset.source, kernels)
        self._built_for, self._cpu_kernels = kernels.state, kernels.on_cpu()

    def describe(self, values: dict[str, Any]) -> Description:
        """Build a candidate without compiling it. An error in that is returned, not raised."""
        key = key_of(values)
        if key not in self._descriptions:
            hp = preset(values)
            try:
                built = self.kernels.run(lambda: self._build_first(hp))
            except Exception as error:
                description = Description(_active(hp), error=error)
            else:
                model = built.model
                size = model.count_params(), len(sublayers(model)), work(model)
                description = Description(
                    _active(hp),
                    built.moves,
                    *size,
                    built.family,
                    not built.recipe,
                    built.needs,
                    built.frozen,
                )
                self._unused = {architecture(description.values): built}
            self._descriptions[key] = self._descriptions[key_of(description.values)] = description
        return self._descriptions[key]

    def readiness(self) -> Readiness:
        return Readiness(frozenset(self._learners), self.features.done, self.features.rate)

    def run(self, job: Job, progress: Progress = lambda done, planned, unit="": None) -> Result:
        """Whatever goes wrong in a job is part of its result."""
        start, paid_before = time.monotonic(), self._one_time_seconds
        result, runs = Result(), list[Run]()
        try:
            self._compute_features(job, start + job.seconds + job.overtime, progress)
            # Other jobs share them, so they may take overtime, and a little more is left to learn.
            end = start + max(job.seconds, 1.1 * (time.monotonic() - start))
            for fold in range(len(job.folds)):
                deadline = runs[-1].pace.deadline if runs else end
                runs.append(self._start(job, fold, deadline, progress))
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
            self._learners.clear()  # a step may have been cut off with its state donated
        except Exception as error:
            result.status, result.error = "failed", error
            self._learners.pop(architecture(job.values), None)
            traceback.clear_frames(error.__traceback__)  # which hold the model on the device
        self._summarise([run for run in runs if run.kept], result)
        result.seconds = time.monotonic() - start - (self._one_time_seconds - paid_before)
        return result

    def close(self) -> None:
        """Give the device's memory back."""
        self._learners.clear()
        self._unused.clear()
        self._feeds.clear()
        if self.kernels.gpu:  # the host's can wait for the collector
            release_memory()

    @property
    def _one_time_seconds(self) -> float:
        """Probes and uploads serve every later job too, so they say nothing of one's cost."""
        return device_status.probe_seconds + self._upload_seconds

    def _build_first(self, hp: HyperParameters) -> Candidate:
        built = self.graph.build(hp, self.dataset.specs, self.seed)
        if all(description.error for description in self._descriptions.values()):
            self.graph.check_builds_afresh(built, hp.values, self.dataset.specs)
        return built

    def _compute_features(self, job: Job, deadline: float, progress: Progress) -> None:
        """A job that insists gives up only on a pace that was not known when it was proposed."""
        deadline = math.inf if job.insist and self.features.rate else deadline
        report = functools.partial(progress, unit="images")
        for part in () if BASELINE in job.values else self.describe(dict(job.values)).frozen:
            self.features.of(part, deadline, report)

    def _start(self, job: Job, fold: int, deadline: float, progress: Progress) -> Run:
        folds = len(job.folds)
        pace = Pace(job.epochs, deadline, later_runs=folds - fold - 1)

        def report(done: float, planned: float, unit: str = "epochs") -> None:
            progress(fold * planned + done, folds * planned)

        return Run(job, fold, pace, self.dataset, self.scorer, self.callbacks, report)

    def _advance(self, run: Run, result: Result) -> None:
        values, key = run.job.values, architecture(run.job.values)

        def drop() -> None:
            run.detach()
            self._learners.clear()
            self._unused.clear()

        limit = BatchLimit(self._smaller_batches.get(key, self.batch_size), drop, self._stream)

        def attempt() -> None:
            self._smaller_batches[key], paid_before = limit.size, self._one_time_seconds
            learner = self._learner(values)
            start, shared = time.monotonic(), self._one_time_seconds - paid_before
            try:
                run.advance(learner, self._recipe(values, learner.batch_size))
            finally:
                result.setup_seconds += learner.setup_seconds - shared
                learner.setup_seconds = 0.0
            steps = math.ceil(self.rows / learner.batch_size)
            if not learner.trains:
                result.row_seconds = (time.monotonic() - start) / self.rows
            elif learner.speed.step:
                result.row_seconds = (learner.speed.step * steps + learner.speed.pause) / self.rows

        self._kernels_for(values).run(attempt, limit)

    def _kernels_for(self, values: Values) -> Kernels:
        """Trees and linear models are fitted on the host, and their int32 work suits no GPU."""
        solved = BASELINE in values or self.describe(dict(values)).solved
        return self._cpu_kernels if solved else self.kernels

    def _stream(self) -> bool:
        """Stop holding large data on the device, which may leave room enough for the model."""
        if self._room <= _LITTLE_DATA or self.dataset.source.nbytes <= _LITTLE_DATA:
            return False
        self._room = _LITTLE_DATA
        self._feeds.clear()
        return True

    def _learner(self, values: Values) -> Learner:
        if self._built_for != self.kernels.state:
            self.close()
            self._built_for = self.kernels.state
        key, start = architecture(values), time.monotonic()
        learner = self._learners.pop(key, None)
        if learner is None:
            for old in list(self._learners)[: 1 - _COMPILED_MODELS]:
                del self._learners[old]
                self._dropped += 1
                if self._dropped % _DROPS_A_COLLECTION == 0:
                    release_memory()
            size = self._smaller_batches.get(key, self.batch_size)
            built, plan = self._prepared(values, size)
            size += -size % plan.replicas.count
            feed = self._feed(built, plan)
            learner = Learner(built, plan, self.dataset.specs, feed, size, self.rows)
            learner.setup_seconds = time.monotonic() - start
        self._learners[key] = learner
        return learner

    def _prepared(self, values: Values, batch_size: int) -> tuple[Candidate, Plan]:
        """Only gradient steps are shared among devices, and only while all is well with them."""

        def build() -> Candidate:
            return self.graph.build(preset(values), self.dataset.specs, self.seed)

        kernels, described = self._kernels_for(values), self._unused.pop(architecture(values), None)
        built = described if described and kernels is self.kernels else build()
        flops = work(built.model) * batch_size / self.replicas.count
        plan = kernels.prepare(built.model, step_flops=flops)
        if self.replicas is ONE or built.recipe is None or plan.cpu or plan.spill or plan.eager:
            return built, plan
        with self.replicas.scope():
            built = build()
        self.replicas.adapt(built.model)
        plan = kernels.prepare(built.model, step_flops=flops)
        return built, dataclasses.replace(plan, replicas=self.replicas)

    def _feed(self, candidate: Candidate, plan: Plan) -> Feed:
        names = (*candidate.columns, *targets_of(self.dataset.specs), "weight")
        if (key := (plan.replicas, plan.cpu, *names)) not in self._feeds:
            columns = dict(self.dataset.source.columns)
            columns |= {part.name: self.features.of(part) for part in candidate.frozen}
            source = ArraySource({name: columns[name] for name in names})
            held = [f for k, f in self._feeds.items() if k[1] == plan.cpu and not f.streams]
            streams = sum(feed.source.nbytes for feed in held) + source.nbytes > self._room
            start = time.monotonic()
            self._feeds[key] = Feed(source, plan, streams=streams)
            self._upload_seconds += time.monotonic() - start
        return self._feeds[key]

    def _recipe(self, values: Values, batch_size: int) -> Recipe:
        return self.graph.recipes.build(preset(values)).at_batch_size(batch_size)

    def _falls_short(self, runs: list[Run], result: Result) -> bool:
        last, job = runs[-1], runs[-1].job
        if last.halfway is not None:
            result.checkpoints.append(last.halfway)
        if last.stopped or len(runs) == len(job.folds):
            return last.stopped
        result.checkpoints.append(self._score(runs)[1]["loss"])
        return any(result.checkpoints[-1] > bar for bar in job.bars[len(runs) - 1 : len(runs)])

    def _agree_on_epoch(self, runs: list[Run]) -> None:
        """Small folds pick one epoch together, which flatters no more than a holdout does."""
        common = [epoch for epoch in runs[0].marks if all(epoch in run.marks for run in runs)]
        options: list[Sequence[Outcome | None]] = [[run.kept for run in runs]]
        options += [[run.marks[epoch] for run in runs] for epoch in common]
        if common and not self.callbacks:  # which may have put weights of their choice in place
            best = min(options, key=lambda kept: self.scorer.rank(self._score(runs, kept)[1]))
            for run, outcome in zip(runs, best, strict=True):
                run.kept = outcome

    def _score(
        self, runs: list[Run], outcomes: Sequence[Outcome | None] = ()
    ) -> tuple[list[np.ndarray], dict[str, float]]:
        kept = [outcome for outcome in outcomes or (run.kept for run in runs) if outcome]
        if len(kept) == 1:
            return kept[0].predictions, kept[0].scores
        predictions = [
            np.concatenate(head) for head in zip(*(k.predictions for k in kept), strict=True)
        ]
        rows = np.concatenate([fold.validation for fold in runs[0].job.folds[: len(kept)]])
        return predictions, self.scorer(self.dataset.targets(rows), predictions)

    def _summarise(self, runs: list[Run], result: Result) -> None:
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
            if len(runs) == len(runs[0].job.folds):
                result.weights, result.predictions = [k.weights for k in kept], predictions


def _suitable_batch(rows: int, most: int) -> int:
    """As large as the device likes, while an epoch still has enough steps to learn in."""
    return int(min(most, max(32, 2 ** math.floor(math.log2(max(rows / 40, 1))))))


def _active(hp: HyperParameters) -> HyperParameters:
    """Drop the values that the build did not ask for."""
    hp.values = {h.name: hp.values[h.name] for h in hp.space if hp.is_active(h)}
    return hp
