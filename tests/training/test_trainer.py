import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import Gpu, framework, set_weights
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.data import Splitting
from fastak.training import TrainRequest
from fastak.training._compiled import CompiledModel
from tests.helpers import QUICK, Runs, Small, clusters, numpy, small, stripes, trainer_for


def run(trainer, values=None, **request):
    values = trainer.problem.describe(values or {}).values
    result = trainer.run(
        TrainRequest(values, trainer.problem.dataset.folds, **{"epochs": 2} | request)
    )
    assert result.error is None, result.error
    return result


def test_nothing_is_learned_from_validation_rows():
    def weights(x, y):
        node = ak.ImageInput()
        trunk = ak.ConvBlock(use_batchnorm=True, filters=4)(
            ak.ImageAugmentation(0.2)(ak.Normalization()(node))
        )
        estimator = ak.AutoModel(node, ak.RegressionHead()(trunk))
        return run(
            trainer_for(estimator, x, y, splitting=Splitting("tail", 0.25)), epochs=1
        ).weights[0]

    x, y = stripes(44)
    other_x, other_y = x.copy(), y.copy()
    other_x[33:], other_y[33:] = 255, 1000
    for first, second in zip(weights(x, y), weights(other_x, other_y), strict=True):
        np.testing.assert_array_equal(first, second)


def test_each_validation_row_is_scored_once():
    x, y = clusters(103)
    trainer = trainer_for(small(), x, y, splitting=Splitting(), batch_size=4)
    result = run(trainer)
    model = trainer.problem.graph.build(
        fixed_hyperparameters({}), trainer.problem.dataset.specs, 0
    ).model
    losses = []
    for fold, weights in zip(trainer.problem.dataset.folds, result.weights, strict=True):
        set_weights(model, weights)
        losses += [
            -np.log(p[label])
            for p, label in zip(numpy(model(x[fold.validation])), y[fold.validation], strict=True)
        ]
    assert len(losses) == 103
    assert result.scores["loss"] == pytest.approx(np.mean(losses), rel=1e-4)


def test_a_change_of_rate_reuses_the_compiled_step_and_starts_clean(monkeypatch):
    compiled, compile_loops = [], framework.compile_loops
    monkeypatch.setattr(
        framework, "compile_loops", lambda *a: compiled.append(1) or compile_loops(*a)
    )
    trainer = trainer_for(small(learning_rate=None), *clusters())
    first = run(trainer)
    other = run(trainer, {"learning_rate": 8e-3, "weight_decay": 0.2})
    again = run(trainer)
    warm = run(trainer, weights=first.weights)
    assert len(compiled) == 1
    assert other.scores != first.scores == again.scores
    assert warm.history["loss"][0] < first.history["loss"][0]


def test_the_schedule_shrinks_to_end_at_the_deadline(clock, monkeypatch):
    trainer = trainer_for(small(), *clusters(400), batch_size=1)
    lr_factors, real = [], CompiledModel.run

    def recording(compiled, feed, folds, stretches):
        lr_factors.extend(np.concatenate([stretch.lr_factors for stretch in stretches]))
        return real(compiled, feed, folds, stretches)

    monkeypatch.setattr(CompiledModel, "run", recording)
    result = run(trainer, epochs=100, seconds=5)
    assert result.seconds == pytest.approx(5, abs=0.05)
    assert result.epochs == pytest.approx(4 / 3, abs=0.02)
    factors = np.array(lr_factors) / max(lr_factors)
    assert max(factors[0], factors[-1]) < 0.01
    assert 0.1 < factors.argmax() / len(factors) < 0.2


@pytest.mark.parametrize(
    ("splitting", "callbacks", "epochs"),
    [(Splitting(fraction=0.2), [], 2), (Splitting(), [], 2), (Splitting(), [Runs()], 4)],
)
def test_a_weak_run_stops_at_half_time_or_after_a_fold(splitting, callbacks, epochs):
    trainer = trainer_for(small(), *clusters(), splitting=splitting, callbacks=callbacks)
    result = run(trainer, epochs=4, prune_thresholds=[0.0])
    assert (result.status, result.epochs) == ("stopped", epochs)
    assert bool(result.weights) == (not callbacks)  # with them, the folds train one by one


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
def test_mixed_precision_trains_and_leaves_a_float32_model(capability, monkeypatch):
    monkeypatch.setattr(framework, "gpus", lambda: [Gpu("Pretend GPU", capability)])
    monkeypatch.setattr("fastak.backend.fallback._manager._MIN_FLOPS_FOR_HALF_PRECISION", 1)
    seen = set()

    class Watch(keras.layers.Identity):
        def __init__(self, **kwargs):
            super().__init__(autocast=False, **kwargs)

        def call(self, x):
            seen.add(keras.backend.standardize_dtype(x.dtype))
            return x

    class Watched(Small):
        def build(self, hp, inputs):
            return Watch()(super().build(hp, [keras.layers.Rescaling(1.0)(inputs[0])]))

    x, y = clusters()
    estimator = small(Watched()).fit(x, y, **QUICK)
    assert seen == {"float32", "float16" if capability < (8, 0) else "bfloat16"}
    assert estimator.score(x, y) > 0.95
    assert {layer.compute_dtype for layer in estimator.export_model().layers} == {"float32"}


def test_stock_callbacks_work(tmp_path):
    rates, batches = [], []
    callbacks = [
        keras.callbacks.ReduceLROnPlateau(patience=1, factor=0.5, min_delta=100),
        keras.callbacks.EarlyStopping("val_accuracy", patience=3, min_delta=2),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.ModelCheckpoint(tmp_path / "last.keras"),
        keras.callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, logs: rates.append(logs["learning_rate"]),
            on_train_batch_end=lambda batch, logs: batches.append(batch),
        ),
    ]
    x, y = clusters()
    history = small().fit(x, y, 2, epochs=50, callbacks=callbacks, validation_split=0.25).history
    assert rates == pytest.approx([0.05, 0.05, 0.025, 0.0125])
    assert len(history["val_loss"]) == len(history["accuracy"]) == 4
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 5
    assert len(batches) < 4 * 45
    assert batches[-1] == 44
    assert numpy(keras.saving.load_model(tmp_path / "last.keras")(x)).shape == (120, 3)


def test_small_folds_agree_on_an_epoch_before_they_overfit():
    rng = np.random.default_rng(0)
    trainer = trainer_for(
        small(), rng.normal(size=(100, 30)), np.arange(100) % 2, splitting=Splitting()
    )
    result = run(trainer, epochs=30)
    curve = result.history["val_loss"]
    assert result.best_epoch < 5
    assert result.scores["loss"] == pytest.approx(curve[int(result.best_epoch) - 1])
    assert result.scores["loss"] < curve[-1] / 1.5


@pytest.mark.parametrize("seed", range(3))
def test_a_variation_is_described_without_a_build_as_it_would_be_with_one(seed):
    rng, data = np.random.default_rng(seed), stripes(shape=(32, 32))
    problem = trainer_for(ak.ImageClassifier(), *data).problem
    start = problem.describe({"image_block/airbench_filters": 16 * (seed % 2)})
    options = {hp.name: list(getattr(hp, "values", [False, True])) for hp in start.hp.space}
    for _ in range(6):
        values = start.values | {n: options[n][rng.integers(2)] for n in start.traced}
        found, built = problem.describe(values), problem._described(fixed_hyperparameters(values))
        for name in ("values", "program", "numbers", "recipe", "weight_order", "flops"):
            assert getattr(found, name) == getattr(built, name)
