"""What a search is over, and what its candidates turn out to be when they are built."""

from __future__ import annotations

import math
from collections.abc import Sequence

import keras
from keras_tuner import HyperParameters

from fastak._records import HyperparameterValues
from fastak.backend import SINGLE_DEVICE, DataParallel, KernelManager, sublayers
from fastak.blocks import Candidate, Graph, fixed_hyperparameters, training_flops
from fastak.data import Dataset
from fastak.training._messages import CandidateInfo, key_of, program_key
from fastak.training.metrics._scorer import Scorer

_GPU_BATCH, _CPU_BATCH, _MIN_BATCH = 512, 128, 32  # the GPU's is a guess, not yet measured on one
_MIN_STEPS_PER_EPOCH = 40  # a judgement: with fewer, a short trial learns too little to be compared


class SearchProblem:
    """A search space, a data set and a score. It builds candidates, and never trains them.

    Attributes:
        seed: Decides every candidate's initial weights, so trials differ by their values alone.
        rows: The training rows of the smallest fold.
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
        self._infos: dict[str, CandidateInfo] = {}
        # The candidate that was last described, by its program key. It is likely the next to run.
        self.last_built: dict[str, Candidate] = {}

    def build(self, values: HyperparameterValues) -> Candidate:
        return self.graph.build(fixed_hyperparameters(values), self.dataset.specs, self.seed)

    def describe(self, values: HyperparameterValues) -> CandidateInfo:
        """Build a candidate without compiling it. An error in that is returned, not raised."""
        key = key_of(values)
        if key not in self._infos:
            hp = fixed_hyperparameters(values)
            try:
                built = self.kernels.run(lambda: self._build_checked(hp))
            except Exception as error:
                info = CandidateInfo(_active(hp), error=error)
            else:
                info = CandidateInfo(
                    _active(hp),
                    presets=built.presets,
                    parameters=built.model.count_params(),
                    layers=len(sublayers(built.model)),
                    flops=training_flops(built.model),
                    family=built.family,
                    recipe=built.recipe,
                    requirements=built.requirements,
                    frozen=built.frozen,
                )
                self.last_built = {program_key(info.values): built}
            self._infos[key] = self._infos[key_of(info.values)] = info
        return self._infos[key]

    def _build_checked(self, hp: HyperParameters) -> Candidate:
        built = self.graph.build(hp, self.dataset.specs, self.seed)
        if all(info.error for info in self._infos.values()):
            self.graph.check_builds_afresh(built, hp.values, self.dataset.specs)
        return built

    def _default_batch_size(self) -> int:
        """The largest power of two that suits the device and leaves an epoch enough steps."""
        most = _GPU_BATCH * self.replicas.count if self.kernels.gpu else _CPU_BATCH
        suited = 2 ** math.floor(math.log2(max(self.rows / _MIN_STEPS_PER_EPOCH, 1)))
        return int(min(most, max(_MIN_BATCH, suited)))


def _active(hp: HyperParameters) -> HyperParameters:
    """Drop the values that the build did not ask for."""
    hp.values = {h.name: hp.values[h.name] for h in hp.space if hp.is_active(h)}
    return hp
