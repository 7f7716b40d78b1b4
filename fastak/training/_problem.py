"""The search problem, which builds and describes candidates."""

from __future__ import annotations

import copy
import dataclasses
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras_tuner import HyperParameters

from fastak._records import HyperparameterValues
from fastak.backend import (
    SINGLE_DEVICE,
    DataParallel,
    KernelManager,
    caching_layers,
    framework,
    sublayers,
)
from fastak.blocks import (
    BASELINE,
    TRACED_HYPERPARAMETERS,
    Candidate,
    Graph,
    TracedNumbers,
    fixed_hyperparameters,
    training_flops,
)
from fastak.data import Dataset, StringColumn
from fastak.training._messages import CandidateInfo, key_of
from fastak.training.metrics._scorer import Scorer

# On an H100, an image of CIFAR-10 takes 5.6 us in a batch of 512, and 4.1 us in one of 2,000.
_GPU_BATCH, _CPU_BATCH, _MIN_BATCH = 1024, 128, 32
_MIN_STEPS_PER_EPOCH = 40  # untuned; with fewer, a short trial learns too little to be compared
# A dropout or an augmentation that is off stays in the program if a batch has at most this many
# values at that layer. At twice as many, one dropout was a tenth of an MNIST step on a CPU.
_MAX_IDLE_VALUES = 1 << 13
_MAX_SWAPPED_PARAMETERS = 1_000_000  # untuned; a larger model trains its folds one by one


class _Space(NamedTuple):
    """The traced hyperparameters of a build, and the `switches` of its `TracedNumbers`."""

    traced: frozenset[str]
    switches: frozenset[frozenset[str]]

    def layout(self, values: HyperparameterValues) -> str:
        """Return a key that is the same for candidates with the same layers."""
        on = {"|".join(sorted(names)): any(map(values.get, names)) for names in self.switches}
        return key_of({n: None if n in self.traced else v for n, v in values.items()}) + key_of(on)


class SearchProblem:
    """A search space, a data set and a score. It builds candidates, and never trains them.

    Attributes:
        seed: Decides every candidate's initial weights, so trials differ by their values alone.
        rows: The number of training rows in the smallest fold.
    """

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
        self.batch_size = min(batch_size or self._default_batch_size(), self.rows)
        self._building = threading.RLock()  # lanes share the graph
        self._infos: dict[str, CandidateInfo] = {}
        self._built: dict[_Space, dict[str, CandidateInfo]] = {}  # by layout
        # The candidate that was last described, by its program. It is likely the next to run.
        self.last_built: dict[str, Candidate] = {}

    def build(self, values: HyperparameterValues, fold: int = 0) -> Candidate:
        """Build the model to train, which accepts the traced values of any trial of its program."""
        traced = bool(self.describe(values).numbers)
        return self._build(fixed_hyperparameters(values), as_variables=traced, fold=fold)

    def initial_weights(self, values: HyperparameterValues, fold: int) -> list[np.ndarray]:
        model = self._kernels_to_build.run(lambda: self.build(values, fold)).model
        return framework.to_host([weight.value for weight in model.weights])

    def describe(self, values: HyperparameterValues) -> CandidateInfo:
        """Build a candidate without compiling it. A build error is returned, not raised."""
        key = key_of(values)
        if key not in self._infos:
            with self._building:
                info = self._varied(values) or self._described(fixed_hyperparameters(values))
            self._infos[key] = self._infos[key_of(info.values)] = info
        return self._infos[key]

    def text_lengths(self, info: CandidateInfo) -> np.ndarray | None:
        """Return each row's bytes of text for encoders that train. A batch costs its longest."""
        tokenised = (self.dataset.source.columns[p.column] for p in info.frozen if not p.parameters)
        lengths = [column.lengths for column in tokenised if isinstance(column, StringColumn)]
        return np.sum(lengths, axis=0) if lengths else None

    @property
    def _kernels_to_build(self) -> KernelManager:
        """The kernels for models that never run: the CPU's, since a GPU that is tuning is slow.

        A user's block may reuse a frozen layer in later models, so it is built on the GPU.
        """
        return self.kernels if self.graph.users_blocks else self.kernels.on_cpu()

    def _varied(self, values: HyperparameterValues) -> CandidateInfo | None:
        """Describe, without building it, a candidate whose layers are those of an earlier one."""
        for space, by_layout in self._built.items():
            if (like := by_layout.get(space.layout(values))) and like.recipe:
                hp = copy.copy(like.hp)
                hp.values = dict(values)
                numbers = {name: float(values[name]) for name in like.numbers}
                recipe = like.recipe.with_values(values)
                return dataclasses.replace(like, hp=hp, numbers=numbers, recipe=recipe)
        return None

    def _described(self, hp: HyperParameters) -> CandidateInfo:
        if BASELINE in hp.values:
            return CandidateInfo(hp, program=key_of(hp.values))
        try:
            built = self._kernels_to_build.run(lambda: self._build_checked(hp))
        except Exception as error:
            return CandidateInfo(_active(hp), error=error)
        model, recipe, values = built.model, built.recipe, _active(hp).values
        # Callbacks get the model that trains, and may save it, so it has only ordinary layers.
        numbers = built.numbers.values if recipe and not self.callbacks else {}
        fixed = {n: v for n, v in values.items() if n not in (*TRACED_HYPERPARAMETERS, *numbers)}
        is_small = model.count_params() <= _MAX_SWAPPED_PARAMETERS
        is_swappable = bool(recipe and is_small and not (self.callbacks or caching_layers(model)))
        alone = self.replicas is not SINGLE_DEVICE or any(w.constraint for w in model.weights)
        can_stack = is_swappable and recipe and recipe.can_stack and not alone
        info = CandidateInfo(
            hp,
            presets=built.presets,
            parameters=model.count_params(),
            layers=len(sublayers(model)),
            flops=training_flops(model, self.rows),
            family=built.family,
            recipe=recipe,
            requirements=built.requirements,
            frozen=built.frozen,
            numbers=numbers,
            program=key_of(fixed | dict.fromkeys(built.numbers.structure)),
            weight_order=built.weight_order,
            is_swappable=is_swappable,
            can_stack=bool(can_stack) and self.kernels.can_stack(model),
        )
        self.last_built = {} if numbers or self.kernels.gpu else {info.program: built}
        space = _Space(frozenset(info.traced), frozenset(built.numbers.switches))
        self._built.setdefault(space, {})[space.layout(values)] = info
        return info

    def _build(
        self, hp: HyperParameters, *, as_variables: bool = False, fold: int = 0
    ) -> Candidate:
        numbers = TracedNumbers(as_variables, _MAX_IDLE_VALUES / self.batch_size)
        with self._building:
            return self.graph.build(hp, self.dataset.specs, self.seed + fold, numbers)

    def _build_checked(self, hp: HyperParameters) -> Candidate:
        built = self._build(hp)
        if not self._built:
            self.graph.check_builds_afresh(built, hp.values, self.dataset.specs)
        return built

    def _default_batch_size(self) -> int:
        """Return the largest power of two that suits the device and gives an epoch enough steps."""
        most = _GPU_BATCH * self.replicas.count if self.kernels.gpu else _CPU_BATCH
        suited = 2 ** math.floor(math.log2(max(self.rows / _MIN_STEPS_PER_EPOCH, 1)))
        return int(min(most, max(_MIN_BATCH, suited)))


def _active(hp: HyperParameters) -> HyperParameters:
    """Drop the values that the build did not ask for."""
    hp.values = {h.name: hp.values[h.name] for h in hp.space if hp.is_active(h)}
    return hp
