"""`fit`: from the user's arguments to the reader, the trainer and the search."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import keras

from fastak import _checks, reporting
from fastak.auto_model import _quantiles, _unused
from fastak.auto_model._background import background_of
from fastak.auto_model._inspection import InspectionMixin
from fastak.auto_model._params import Unset
from fastak.auto_model._splitting import splitting_for, usable
from fastak.auto_model._state import FittedState, examples_of, predictor_of
from fastak.auto_model._validation import Validation
from fastak.backend import SINGLE_DEVICE, KernelManager, framework, in_float32, warn_of_unseen_gpu
from fastak.blocks import Graph, sort_graph
from fastak.data import MAX_SECONDS, Dataset, Splitting, as_stream, read
from fastak.data.photos import Decoding
from fastak.training import Scorer, SearchProblem
from fastak.tuners import (
    Budget,
    Executor,
    LaneExecutor,
    LocalExecutor,
    SearchCallback,
    SearchOptions,
    SearchStorage,
    Tuner,
    has_spare_cores,
    make_tuner,
    retrain,
    search,
    search_name,
)

Callbacks = Sequence[keras.callbacks.Callback] | None
Folder = str | os.PathLike[str] | None
# Untuned. The largest shares of a time limit for decoding photos, and for the model of the spread.
_DECODING_SHARE, _SPREAD_SHARE = 0.4, 0.1


class AutoModel(InspectionMixin):
    """Searches a graph of blocks for the best model, and then predicts with it.

    Args:
        inputs: One input, such as `ImageInput()`, or a list of them.
        outputs: Heads, to have the blocks in between chosen; or the nodes that heads returned.
        project_name: With `directory`, where the search is kept so that it can be resumed.
        max_trials: The most trials to run. Alone, it lifts the time limit, and a `seed` then
            repeats the search exactly.
        directory: Holds the folder `project_name`. With neither given, nothing is left on disk.
        objective: The score that ranks models: a name, or a `keras_tuner.Objective`.
        tuner: "greedy", "random", "hyperband" or "bayesian", their classes, or a KerasTuner oracle.
        overwrite: Start afresh, even if the folder holds this search.
        seed: Decides the split, the initial weights and the search. Unset, one is drawn.
        max_model_size: The most parameters in the delivered model, all its members counted.
        time_limit: Seconds for the whole `fit`. With neither limit it ends within 300 s.
        models: The families of model to search, such as `["cnn"]`.
        optimizer: A name or a Keras optimizer. Unset, it is searched.
        learning_rate: The peak of the schedule. Unset, it is searched.
        ensemble: Deliver a blend of the best trials if that is better than the best one.
        refit: Train the winner again on all rows, validation rows included.
        kernels: "auto" falls back when cuDNN fails, "cudnn" raises, and "generic" never uses it.
        parallel_trials: How many trials to run at a time, as workers on Ray.
        distribution_strategy: Trains each trial on several devices: a `tf.distribute` strategy, or
            on JAX a `keras.distribution.DataParallel`. It is neither saved nor pickled.
        verbose: 0 is silent, 1 shows progress, and 2 shows it as plain lines.
        threshold: The probability above which a binary or multi-label answer is yes. "auto" takes
            the one that is best on the validation rows.
        squeeze: `predict` gives `(n,)` for one target, as scikit-learn does, and not `(n, 1)`.
    """

    inputs: Any
    outputs: Any
    project_name: str
    max_trials: int | None
    directory: Folder
    objective: Any
    overwrite: bool
    seed: int | None
    max_model_size: int | None
    time_limit: float | None
    models: Sequence[str] | None
    optimizer: Any
    learning_rate: float | None
    ensemble: bool
    refit: bool
    kernels: str
    parallel_trials: int | None
    distribution_strategy: Any
    _tuner_argument: Any
    _tuner: Tuner | None = None

    @_checks.strict
    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        project_name: str = Unset("auto_model"),
        max_trials: int | None = None,
        directory: Folder = None,
        objective: Any = "val_loss",
        tuner: Any = "greedy",
        overwrite: bool = False,
        seed: int | None = None,
        max_model_size: int | None = None,
        *,
        time_limit: float | None = None,
        models: Sequence[str] | None = None,
        optimizer: Any = None,
        learning_rate: float | None = None,
        ensemble: bool = True,
        refit: bool = False,
        kernels: str = "auto",
        parallel_trials: int | None = None,
        distribution_strategy: Any = None,
        verbose: int | bool = 1,
        threshold: float | str = 0.5,
        squeeze: bool = False,
    ) -> None:
        self._keep(locals())
        sort_graph(inputs, outputs)

    @property
    def tuner(self) -> Tuner:
        """The tuner of the running or the last search."""
        if self._tuner is not None:
            return self._tuner
        tuner = make_tuner(self._tuner_argument)  # before the first search, or after loading
        tuner._results = self._state.results if self._state else None
        return tuner

    @_checks.strict
    @in_float32
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        callbacks: Callbacks = None,
        validation_split: float | None = None,
        validation_data: Any = None,
        verbose: int | bool | None = None,
        *,
        time_limit: float | None = None,
        split: str = "auto",
        folds: Any = None,
        groups: Any = None,
        class_weight: Any = None,
        sample_weight: Any = None,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
    ) -> Self:
        """Search for the best model of `y` given `x`, which are lists if the graph has several.

        Args:
            batch_size: Unset, it suits the data and the device.
            epochs: The most epochs for one trial. The time limit takes precedence.
            callbacks: Keras callbacks. They see one run at a time.
            validation_split: The share of rows to hold out. Unset, small data is cross-validated.
            validation_data: `(x, y)` to score on, in place of a split.
            verbose: Overrides the constructor's value, as `time_limit` does.
            split: "auto" goes forward where a table is in the order of a date, and is otherwise
                random and stratified. There are also "random", and "tail" for the last rows.
            folds: Cross-validate: with this number of folds, or a scikit-learn splitter.
            groups: One value a row, or a column's name. No group is on both sides of a split.
                Unset, copies of a row and the rows of an id are groups. False is for none.
            class_weight: A dict by label, or "balanced". Weights affect training only.
            sample_weight: One weight a row, or a column's name.
            steps_per_epoch: The most batches to read, if `x` is a dataset or a generator.
            validation_steps: The most batches to read from `validation_data`.
        """
        budget = Budget(self.time_limit if time_limit is None else time_limit, self.max_trials)
        options = SearchOptions(epochs, self.max_model_size, self.ensemble, self.refit)
        reporter = reporting.reporter_for(self.verbose if verbose is None else verbose)
        tuner, graph, kernels = make_tuner(self._tuner_argument), self._graph(), self._kernels()
        _checks.integer("seed", self.seed, minimum=0)
        _checks.flag("overwrite", self.overwrite)
        _checks.flag("squeeze", self.squeeze)
        threshold, levels = self._given_threshold, _checks.levels("quantiles", self._levels)
        seed = secrets.randbelow(1 << 30) if self.seed is None else int(self.seed)
        validation_data = usable(validation_data)
        splitting = splitting_for(split, validation_split, folds, groups, validation_data)
        weights = {"class_weight": class_weight, "sample_weight": sample_weight}
        settings = self._settings(batch_size, callbacks)
        project = project_folder(self.directory, self.project_name)
        if self.parallel_trials is None:
            kernels.start(measures=budget.has_time_limit)
        limits = {"batch_size": batch_size, "seconds": min(budget.seconds, MAX_SECONDS)}
        x = as_stream(x, "steps_per_epoch", steps_per_epoch, **limits)
        validation_data = as_stream(validation_data, "validation_steps", validation_steps, **limits)
        with contextlib.closing(reporter):
            dataset = self._read(
                graph,
                x,
                y,
                splitting=splitting,
                seed=seed,
                validation_data=validation_data,
                time_limit=budget.seconds,
                decoding=Decoding(
                    project and project / "photos",
                    reporter.on_photo_decoded,
                    _DECODING_SHARE * budget.seconds,
                ),
                **weights,
            )
        _unused.refuse_threshold(threshold, dataset.specs)
        options = dataclasses.replace(options, refit=options.refit or dataset.is_forward)
        spread_seconds = budget.set_aside(_SPREAD_SHARE * bool(levels))
        with contextlib.ExitStack() as stack:
            stack.callback(reporter.close)
            # An untimed search has to repeat itself on any number of cores, and callbacks expect
            # one model at a time.
            lanes = budget.has_time_limit and not settings["callbacks"]
            lanes = lanes and has_spare_cores(kernels, settings["replicas"])
            executor = self._executor(kernels, reporter, lanes=lanes)
            stack.callback(executor.close)
            sample = dataset.sample_targets()
            scorer = Scorer(graph.heads, dataset.specs, self.objective, threshold, sample)
            parts = graph, dataset, scorer, executor.kernels, (splitting, batch_size, epochs)
            folder = project and project / search_name(self, *parts)
            storage = stack.enter_context(
                SearchStorage(folder, graph.baselines, overwrite=self.overwrite)
            )
            seed, stored = storage.load_or_init(seed, dataset.folds)
            dataset = dataclasses.replace(dataset, folds=stored)
            executor.start(
                SearchProblem(graph, dataset, scorer, executor.kernels, seed=seed, **settings)
            )
            self._tuner = tuner
            outcome = search(executor, tuner, budget, storage, reporter, options)
            rows, members, predictions, calibration, others = outcome
            self._state = FittedState(
                arguments=self.get_params() | {"distribution_strategy": None},
                heads=graph.heads,
                predictor=predictor_of(graph, dataset.specs, members, kernels, calibration),
                calibration=calibration,
                rows=rows,
                members=members,
                objective=scorer.objective,
                direction=scorer.direction,
                seed=seed,
                batch_size=batch_size and int(batch_size),
                history=dataset.history,
                background=background_of(dataset),
                examples=examples_of(dataset),
                runners_up=[predictor_of(graph, dataset.specs, [m], kernels) for m in others],
                **self._from_validation(dataset, scorer, predictions, kernels, spread_seconds),
            )
            tuner._results = self._state.results
            storage.save_best(self.save)
        training = {"optimizer": self.optimizer, "learning_rate": self.learning_rate}
        _unused.warn_of_training_arguments(training | {"callbacks": callbacks or None}, rows)
        _unused.warn_of_class_loss(graph.heads, rows, members)
        _unused.warn_of_unread_words(dataset.specs, rows, members)
        return self

    @_checks.strict
    @in_float32
    def retrain(
        self,
        x: Any = None,
        y: Any = None,
        *,
        batch_size: int | None = None,
        callbacks: Callbacks = None,
        verbose: int | bool | None = None,
        time_limit: float | None = None,
        class_weight: Any = None,
        sample_weight: Any = None,
        steps_per_epoch: int | None = None,
    ) -> Self:
        """Train the winning configuration from scratch on all of these rows, without searching.

        Training runs for as many epochs as the winner needed. If the model has a threshold, a
        temperature or quantiles, it is first validated on the new rows to fit them again. The
        leaderboard does not change.
        """
        fitted = self._fitted
        budget = Budget(time_limit, len(fitted.members))
        reporter = reporting.reporter_for(self.verbose if verbose is None else verbose)
        earlier = self._as_fitted()
        graph, kernels = earlier._graph(), self._kernels()
        weights = {"class_weight": class_weight, "sample_weight": sample_weight}
        x = as_stream(x, "steps_per_epoch", steps_per_epoch, batch_size=batch_size)
        specs = fitted.predictor.specs.targets
        has_threshold = any(getattr(spec, "has_threshold", False) for spec in specs)
        calibrates = has_threshold or any(fitted.calibration) or bool(fitted.quantiles)
        spread_seconds = budget.set_aside(_SPREAD_SHARE * bool(fitted.quantiles))
        with contextlib.closing(reporter):
            decoding = Decoding(None, reporter.on_photo_decoded, _DECODING_SHARE * budget.seconds)
            dataset = earlier._read(
                graph,
                x,
                y,
                splitting=Splitting() if calibrates else None,
                time_limit=budget.seconds,
                seed=fitted.seed,
                decoding=decoding,
                like=fitted.predictor.specs,
                **weights,
            )
        scorer = Scorer(
            graph.heads,
            dataset.specs,
            earlier.objective,
            self._given_threshold,
            dataset.sample_targets(),
        )
        size = fitted.batch_size if batch_size is None else batch_size
        settings = self._settings(size, callbacks)
        with (
            contextlib.closing(self._executor(kernels, reporter)) as executor,
            contextlib.closing(reporter),
        ):
            executor.start(
                SearchProblem(
                    graph, dataset, scorer, executor.kernels, seed=fitted.seed, **settings
                )
            )
            members, predictions, calibration = retrain(
                executor, fitted.members, fitted.calibration, budget, reporter
            )
        learned: dict[str, Any] = {"validation": None}
        if predictions:
            learned = earlier._from_validation(
                dataset, scorer, predictions, kernels, spread_seconds
            )
        self._state = dataclasses.replace(
            fitted,
            predictor=predictor_of(graph, dataset.specs, members, kernels, calibration),
            calibration=calibration,
            members=members,
            history=dataset.history,
            background=background_of(dataset),
            runners_up=(),
            examples=examples_of(dataset),
            **learned,
        )
        if self._tuner is not None:
            self._tuner._results = self._state.results
        return self

    @classmethod
    def _restore(cls, fitted: FittedState) -> Self:
        estimator = cls(**fitted.arguments)
        estimator._adopt(fitted)
        return estimator

    def _build_graph(self) -> tuple[Any, Any]:
        return self.inputs, self.outputs

    def _graph(self) -> Graph:
        return Graph(
            *self._build_graph(),
            models=self.models,
            optimizer=self.optimizer,
            learning_rate=self.learning_rate,
        )

    def _read(self, graph: Graph, x: Any, y: Any, **arguments: Any) -> Dataset:
        return read(x, y, graph.topology.inputs, graph.heads, **arguments)

    @property
    def _levels(self) -> Any:
        """The quantile levels to estimate from the errors on the validation rows."""
        return None

    def _from_validation(
        self,
        dataset: Dataset,
        scorer: Scorer,
        predictions: Sequence[Any],
        kernels: KernelManager,
        seconds: float,
    ) -> dict[str, Any]:
        """Compute the fields of `FittedState` that follow from the validation predictions."""
        found = Validation.of(dataset, scorer, predictions)
        fields: dict[str, Any] = {
            "validation": found,
            "threshold": scorer.best_threshold(found.targets, found.outputs),
        }
        if levels := _checks.levels("quantiles", self._levels):
            plain = self.__sklearn_clone__().set_params(loss=None, metrics=None, models=None)
            graph = plain.set_params(optimizer=None, learning_rate=None)._graph()
            bands = _quantiles.fit(levels, found, graph, dataset, kernels, seconds)
            fields |= dict(zip(("quantiles", "spread"), bands, strict=True))
        return fields

    def _kernels(self) -> KernelManager:
        kernels = KernelManager(self.kernels)
        kernels.check()
        return kernels

    def _executor(
        self, kernels: KernelManager, reporter: SearchCallback, *, lanes: bool = False
    ) -> Executor:
        if self.parallel_trials is None:
            warn_of_unseen_gpu()
            return LaneExecutor(kernels) if lanes else LocalExecutor(kernels)
        from fastak.tuners.executors.ray import (
            RayExecutor,  # importing Ray takes a second, if it is there at all
        )

        return RayExecutor(int(self.parallel_trials), kernels.choice, reporter.on_message)

    def _settings(self, batch_size: int | None, callbacks: Callbacks) -> dict[str, Any]:
        """Check and return the training keywords of `SearchProblem`."""
        _checks.integer("batch_size", batch_size)
        _checks.integer("parallel_trials", self.parallel_trials)
        listed = [] if callbacks is None else keras.tree.flatten(callbacks)
        if not all(isinstance(callback, keras.callbacks.Callback) for callback in listed):
            raise TypeError(f"callbacks must be a list of Keras callbacks, but is {callbacks!r}.")
        replicas = framework.replicas(self.distribution_strategy)
        if replicas is not SINGLE_DEVICE and self.parallel_trials is not None:
            raise ValueError(
                "parallel_trials gives each trial one device, and distribution_strategy gives it "
                "several. Pass one of them."
            )
        size = batch_size and int(batch_size)
        return {"batch_size": size, "callbacks": listed, "replicas": replicas}


class GraphAutoModel(AutoModel):
    """`AutoModel` under the name that AutoKeras 1.0 gave to its functional API."""


def project_folder(directory: Any, project_name: Any) -> Path | None:
    if directory is None and isinstance(project_name, Unset):
        return None
    if not isinstance(directory, str | os.PathLike | None):
        raise TypeError(f"directory must be a path, but is {directory!r}.")
    if not isinstance(project_name, str):
        raise TypeError(f"project_name must be a string, but is {project_name!r}.")
    return Path(directory or ".", project_name).expanduser().absolute()
