"""Training in float16, as on a T4."""

import warnings

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import Gpu, LossScale, framework
from fastak.backend.fallback import _manager, _self_test
from fastak.training import TrainRequest
from tests.helpers import QUICK, Small, clusters, numpy, small, trainer_for


@pytest.fixture(autouse=True)
def _t4(monkeypatch):
    monkeypatch.setattr(framework, "gpus", lambda: [Gpu("T4", (7, 5))])
    monkeypatch.setattr(_self_test, "self_test", lambda *arguments, **how: None)


@pytest.fixture
def _whatever_the_size(monkeypatch):
    monkeypatch.setattr(_manager, "_MIN_FLOPS_FOR_HALF_PRECISION", 1)


def compiled_model(trainer):
    return trainer.problem.kernels.run(
        lambda: trainer.programs.get(trainer.problem.describe({}).values)
    )


def test_a_small_model_stays_in_float32():
    assert compiled_model(trainer_for(small(), *clusters())).config.precision is None


@pytest.mark.usefixtures("_whatever_the_size")
def test_prices_beyond_float16_never_reach_it():
    x = np.random.default_rng(0).uniform(50_000, 500_000, (400, 2)).astype("float32")
    y = x[:, 0] > x[:, 1]
    estimator = small(ak.DenseBlock(use_batchnorm=True), learning_rate=0.01)
    assert compiled_model(trainer_for(estimator, x, y)).config.precision == "mixed_float16"
    with warnings.catch_warnings(action="error", category=ak.FallbackWarning):
        assert estimator.fit(x, y, **QUICK).score(x, y) > 0.9


@pytest.mark.usefixtures("_whatever_the_size")
@pytest.mark.slow
def test_an_overflow_in_the_middle_of_a_model_is_tried_again_in_float32():
    class Swelling(Small):
        def build(self, hp, inputs):
            large = keras.layers.Rescaling(1e6)(inputs[0])
            return keras.layers.LayerNormalization()(keras.layers.Dense(hp.Int("n", 8, 9))(large))

    with pytest.warns(ak.FallbackWarning, match="too large for float16") as record:
        estimator = small(Swelling(), max_trials=2).fit(*clusters(), **QUICK)
    assert len(record) == 1  # the second trial starts in float32
    assert estimator.score(*clusters()) > 0.9


@pytest.mark.usefixtures("_whatever_the_size")
def test_the_loss_scale_does_not_carry_over_to_the_next_trial():
    trainer = trainer_for(small(), *clusters())
    compiled = compiled_model(trainer)
    request = TrainRequest(trainer.problem.describe({}).values, trainer.problem.dataset.folds, 2)
    scales = [numpy(compiled.step._scale.variable)]
    for _ in range(2):
        assert trainer.run(request).error is None
        scales.append(numpy(compiled.step._scale.variable))
    assert scales[0] != scales[1] == scales[2]


@pytest.mark.parametrize(("worst", "kept"), [(1.0, 1), (np.inf, 0), (np.nan, 0)])
def test_a_step_that_overflows_has_no_gradient_and_halves_the_scale(worst, kept):
    scale = LossScale()
    before = float(numpy(scale.variable))
    gradients, finite = scale.unscaled([np.float32([2 * before]), np.float32([before, worst])])
    scale.update(finite)
    assert [numpy(g)[0] for g in gradients] == [2 * kept, kept]
    assert numpy(scale.variable) / before == pytest.approx(1.00035 if kept else 0.5, rel=1e-5)
