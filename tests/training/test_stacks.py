"""Many models in one step: each member has to be the trial that it would be alone."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras_tuner.engine.hyperparameters import Choice

import fastak as ak
from fastak.backend import framework, set_weights
from fastak.blocks import Recipe
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.data import Splitting
from fastak.training import TrainRequest, cohort_work
from fastak.training._compiled import CompiledModel
from tests.backend.fallback.faults import fault
from tests.families import trainer_of
from tests.helpers import BACKEND, Small, clusters, numpy, small, stripes, trainer_for

pytestmark = pytest.mark.skipif(BACKEND == "torch", reason="PyTorch trains one model at a time")
RATES = [{"learning_rate": rate} for rate in (4e-3, 1e-3, 2e-3, 8e-3)]


def run(trainer, cohort, **request):
    first, *others = (trainer.problem.describe(values).values for values in cohort)
    request = {"epochs": 2, "companions": others} | request
    return trainer.run(TrainRequest(first, trainer.problem.dataset.folds, **request)).all


def widths(trainer):
    return [compiled.width for compiled in trainer.programs.models.values()]


def named(trainer, **values):
    """Hyperparameter values, by the ends of their names."""
    names = trainer.problem.describe({}).values
    return {name: v for name in names for end, v in values.items() if name.endswith(end)}


def assert_same(result, alone):
    assert result.error is alone.error is None
    assert (result.epochs, result.best_epoch) == (alone.epochs, alone.best_epoch)
    assert result.scores == pytest.approx(alone.scores, rel=1e-4)
    assert result.history["loss"] == pytest.approx(alone.history["loss"], rel=1e-4)
    for own, expected in zip(result.weights, alone.weights, strict=True):
        for array, other in zip(own, expected, strict=True):
            np.testing.assert_allclose(array, other, atol=2e-4)


def table_trainer():
    x, y = clusters(103, noise=1.0)
    frame = pd.DataFrame(x, columns=[*"abcd"]).assign(
        kind=np.array([*"pqrs"])[(y + x[:, 3] > 1) * 2]
    )
    estimator = ak.StructuredDataClassifier(models=["mlp"])
    return trainer_for(estimator, frame, y, splitting=Splitting())


def test_each_member_equals_its_trial_alone():
    stacked, alone = table_trainer(), table_trainer()
    cohort = [{}, named(alone, learning_rate=8e-3, weight_decay=0.2, dropout=0.25)]
    results = run(stacked, cohort, width=10)
    assert results[0].scores != results[1].scores
    for values, result in zip(cohort, results, strict=True):
        assert_same(result, *run(alone, [values]))
    assert (widths(stacked), widths(alone)) == ([10], [1])


def test_the_members_of_a_call_share_one_copy_of_its_weights(monkeypatch):
    def watched(compiled, *arguments, real=CompiledModel.run):
        outcomes.append(real(compiled, *arguments))
        return outcomes[-1]

    outcomes = []
    monkeypatch.setattr(CompiledModel, "run", watched)
    run(trainer_for(small(), *clusters()), RATES[:2], width=2)
    scored = [[end for ends in each.ends for end in ends] for each in outcomes if each.ends]
    assert len(scored[0]) >= 2
    for ends in scored:
        assert len({id(end.weights.snapshot) for end in ends}) == 1
        assert len(ends[0].validation.predictions.snapshot.arrays) == 1  # without the weights


class Normalised(ak.Block):
    def build(self, hp, inputs):
        x = keras.layers.Dense(8, use_bias=False, kernel_regularizer="l2")(inputs[0])
        return keras.layers.Dropout(0.2)(keras.layers.BatchNormalization()(x))


@pytest.mark.parametrize("optimizer", ["adam", pytest.param("nadam", marks=pytest.mark.slow)])
def test_a_users_block_with_state_and_penalties_is_stacked(optimizer):
    estimator = small(Normalised(), optimizer=optimizer, learning_rate=0.01)
    stacked, alone = (trainer_for(estimator, *clusters(), splitting=Splitting()) for _ in "ab")
    assert_same(*run(stacked, [{}], width=3), *run(alone, [{}]))  # in two stacks, one not full
    assert widths(stacked) == [3]


def test_the_worse_half_leaves_at_each_rung():
    trainer = trainer_for(small(learning_rate=None), *clusters(noise=1.0))
    results = run(trainer, RATES, epochs=8)
    assert [(r.status, r.epochs) for r in results] == [
        ("stopped", 4),
        ("stopped", 2),
        ("stopped", 2),
        ("completed", 8),
    ]
    assert all(result.weights for result in results)
    assert sum(result.epochs for result in results) == 8 * cohort_work(4, folds=1, width=1)
    assert_same(results[3], *run(trainer, RATES[3:], epochs=8))


def test_survivors_move_into_fewer_stacks_unchanged():
    stacked, alone = (trainer_for(small(learning_rate=None), *clusters(noise=1.0)) for _ in "ab")
    results = run(stacked, RATES, epochs=8, width=2)
    assert [result.epochs for result in results] == [8, 2, 2, 8]  # one stack costs as much as half
    for place in (0, 3):
        assert_same(results[place], *run(alone, [RATES[place]], epochs=8))


def test_a_member_that_diverges_harms_no_other():
    rates = Choice("learning_rate", [0.01, 1e30])
    estimator = small(head=ak.RegressionHead(), optimizer="sgd", learning_rate=rates)
    stacked, alone = (trainer_for(estimator, *clusters()) for _ in "ab")
    wild, tame = run(stacked, [{"learning_rate": 1e30}, {"learning_rate": 0.01}], width=2)
    assert widths(stacked) == [2]
    assert (wild.status, type(wild.error), wild.weights) == ("failed", FloatingPointError, [])
    assert_same(tame, *run(alone, [{"learning_rate": 0.01}]))


def test_a_block_that_cannot_be_stacked_runs_alone(monkeypatch):
    mapping, vectorize = [], framework.vectorize

    class Fussy(keras.layers.Identity):
        def call(self, x):
            if mapping:
                raise NotImplementedError("no batching rule")
            return x

    class WithFussy(Small):
        def build(self, hp, inputs):
            return Fussy()(super().build(hp, inputs))

    def watched(*arguments):
        mapping.append(True)
        try:
            return vectorize(*arguments)
        finally:
            mapping.clear()

    monkeypatch.setattr(framework, "vectorize", watched)
    trainer, alone = (
        trainer_for(small(WithFussy()), *clusters(), splitting=Splitting()) for _ in "ab"
    )
    assert_same(*run(trainer, [{}], width=5), *run(alone, [{}]))
    assert widths(trainer) == [1]


def test_running_out_of_memory_halves_the_stack_before_the_batch(monkeypatch):
    stacked, alone = (trainer_for(small(learning_rate=None), *clusters()) for _ in "ab")
    train, calls = CompiledModel.run, []

    def failing(compiled, *arguments):
        calls.append((compiled.width, compiled.batch_size))
        if compiled.width > 1 and len(calls) > 2:  # in the second epoch
            raise fault("OOM when allocating")
        return train(compiled, *arguments)

    expected = [run(alone, [values], epochs=3)[0] for values in RATES[:2]]
    monkeypatch.setattr(CompiledModel, "run", failing)
    monkeypatch.setattr("fastak.training._gradient_fitter.RUNGS", ())
    results = run(stacked, RATES[:2], width=4, epochs=3)
    assert list(dict.fromkeys(calls)) == [(4, 32), (2, 32), (1, 32)]
    for result, other in zip(results, expected, strict=True):
        assert_same(result, other)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"label_smoothing": 0.0, "head/dropout": 0.25},
        {"horizontal_flip": True, "translation_factor": 0.125, "cutout_factor": 0.25},
    ],
)
def test_other_numbers_share_a_program_and_are_delivered_in_ordinary_layers(values, images):
    trainer, x, compiled = images
    (result,) = run(trainer, [own := named(trainer, **values)])
    assert len(own) == len(values)
    assert len(compiled) == 1
    problem = trainer.problem
    model = problem.graph.build(fixed_hyperparameters(own), problem.dataset.specs, 0).model
    assert not any("Traced" in type(layer).__name__ for layer in model.layers)
    set_weights(model, result.weights[0])
    delivered = numpy(model(x[problem.dataset.folds[0].validation]))
    np.testing.assert_allclose(delivered, result.predictions[0], atol=1e-5)
    assert (result.scores == run(trainer, [{}])[0].scores) == (not values)


@pytest.fixture(scope="module")
def images():
    x, y = stripes()
    trainer, compiled = trainer_for(ak.ImageClassifier(), x, y), []
    make = trainer.programs._make
    trainer.programs._make = lambda *arguments: compiled.append(1) or make(*arguments)
    return trainer, x, compiled


def test_the_next_program_compiles_while_this_one_trains(monkeypatch):
    trainer, alone = (trainer_for(small(), *clusters()) for _ in "ab")
    wider = trainer.problem.describe(named(trainer, units=16)).values
    trainer.programs.compile_ahead([TrainRequest(wider, trainer.problem.dataset.folds)], 1)
    assert_same(*run(trainer, [{}]), *run(alone, [{}]))
    expected = run(alone, [wider])
    assert trainer.programs.get(wider).is_warm
    monkeypatch.setattr(framework, "compile_loops", lambda *_: pytest.fail("compiled again"))
    assert_same(*run(trainer, [wider]), *expected)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Image MLP", "Forecast MLP", "Text transformer"])
@pytest.mark.nightly
def test_the_other_families_that_can_be_stacked_are(family):
    trainer = trainer_of(family, 400)
    (result,) = run(trainer, [{}], width=2, epochs=0.2)
    assert result.error is None
    assert widths(trainer) == [2]


def test_each_fold_starts_from_weights_of_its_own_in_every_trial():
    trainer = trainer_for(small(learning_rate=1e-12), *clusters(), splitting=Splitting())
    first, second = (run(trainer, [{}], epochs=1, width=5)[0].weights for _ in "ab")
    kernels = [max(weights, key=np.size).round(4).tobytes() for weights in first]
    assert len(set(kernels)) == len(kernels) == 5
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize(
    ("optimizer", "pinned", "rows", "decay"),
    [
        ("adam", False, 50_000, 0.05),
        ("adam", False, 4000, 0.5),
        ("muon", False, 1200, 1.6),
        ("adam", False, 500, 0.4),
        ("adam", False, 100, 0.05),
        ("adam", True, 4000, 0.05),
        ("adadelta", False, 4000, 0.05),
    ],
)
def test_a_searched_decay_is_stronger_on_fewer_rows(optimizer, pinned, rows, decay):
    recipe = Recipe(optimizer, 4e-3, 0.05, pinned)
    assert recipe.scaled(128, rows).weight_decay == pytest.approx(decay)
