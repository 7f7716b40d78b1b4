"""The rows that the device looks up for each step."""

import itertools

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import framework
from fastak.data import Splitting, shuffled_batches
from fastak.training import TrainRequest
from tests.helpers import small, trainer_for


class Visits(keras.layers.Layer):
    """Records each training batch of a model whose input is the row's number."""

    def build(self, shape):
        self.seen = self.add_weight((64, 8), "zeros", trainable=False)
        self.steps = self.add_weight((), "zeros", trainable=False)

    def call(self, x, training=False):
        if training:
            framework.put(self.seen, keras.ops.cast(self.steps, "int32"), x[:, 0])
            self.steps.assign_add(1.0)
        return x


class Recorded(ak.Block):
    def build(self, hp, inputs):
        return Visits()(inputs[0])


@pytest.mark.parametrize("on_gpu", [False, True])
def test_every_epoch_has_every_row_once_and_in_new_company(on_gpu, request):
    if on_gpu:
        request.getfixturevalue("pretend_gpu")
    x, y = np.arange(128, dtype="float32")[:, None], np.arange(128) % 2
    splitting = Splitting("tail", 0.5)
    trainer = trainer_for(small(Recorded()), x, y, splitting=splitting, batch_size=8)
    (fold,) = trainer.problem.dataset.unsplit().folds
    result = trainer.run(TrainRequest({}, [fold], epochs=4))
    epochs = next(w for w in result.weights[0] if w.shape == (64, 8)).reshape(4, 16, 8)
    assert all(sorted(batches.ravel()) == list(range(128)) for batches in epochs)
    pairs = [{frozenset(p) for b in e for p in itertools.combinations(b, 2)} for e in epochs]
    shared = [len(a & b) / len(a) for a, b in itertools.combinations(pairs, 2)]
    assert np.mean(shared) < 0.15  # a full shuffle gives 7 / 127


@pytest.mark.parametrize(("rows", "times"), [(40, 1), (21, 1), (19, 1), (12, 3), (5, 7)])
def test_a_smaller_fold_counts_all_its_rows_equally(rows, times):
    batches = shuffled_batches(np.arange(rows), 4, np.random.default_rng(0), steps=10)
    assert batches.shape == (10, 4)
    assert set(np.bincount(batches[batches >= 0])) == {times}
