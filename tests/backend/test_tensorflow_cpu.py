import keras
import numpy as np
import pytest
from keras import layers

import fastak as ak
from fastak.backend import framework
from fastak.training import TrainRequest
from tests.helpers import numpy, only_tensorflow, stripes, trainer_for


@only_tensorflow
def test_a_tuned_model_trains_as_the_stock_one_does():
    def stack():
        convolutions = [layers.Conv2D(4, 5, strides=k, padding="same") for k in (1, 2)]
        return keras.Sequential(
            [keras.Input((3, 4, 2)), *convolutions, layers.BatchNormalization()]
        )

    stock, tuned, rng = stack(), stack(), np.random.default_rng(0)
    tuned.set_weights(stock.get_weights())
    framework.tune_for_cpu(tuned)
    assert all(
        vars(layer).get(name)
        for layer, name in zip(tuned.layers[1:], ("convolution_op", "call"), strict=True)
    )
    x, y = rng.normal(size=(6, 3, 4, 2)), rng.normal(size=(6, 2, 2, 4))
    for model in (stock, tuned):
        model.compile("sgd", "mse", run_eagerly=True)
        model.train_on_batch(x, y)
    for ours, theirs in zip(tuned.get_weights(), stock.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_allclose(numpy(tuned(x)), numpy(stock(x)), atol=1e-5)


def test_one_row_is_convolved_as_it_is_among_others():
    layer, x = layers.Conv2D(4, 3), np.random.default_rng(0).normal(size=(3, 5, 5, 2))
    np.testing.assert_allclose(numpy(layer(x[2:])), numpy(layer(x))[2:], atol=1e-5)


@only_tensorflow
@pytest.mark.parametrize("xla", [False, True])
def test_adam_in_one_kernel_takes_the_steps_of_keras_own(xla):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 9, (8, 3)), rng.normal(size=(8, 3, 2))
    models = [
        keras.Sequential([keras.Input((3,)), layers.Embedding(9, 4), layers.Dense(2)])
        for _ in range(2)
    ]
    models[1].set_weights(before := models[0].get_weights())
    for model, kind in zip(models, (keras.optimizers.Adam, framework.Adam), strict=True):
        model.compile(kind(0.1, beta_2=0.99), "mse", jit_compile=xla)
        for _ in range(3):
            model.train_on_batch(x, y)
    for theirs, ours, first in zip(*(m.get_weights() for m in models), before, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
        assert np.abs(ours - first).max() > 0.1


@only_tensorflow
@pytest.mark.parametrize(
    ("able", "filters", "separable", "precision"),
    [
        (True, 64, False, "mixed_bfloat16"),
        (False, 64, False, None),
        (True, 16, False, None),
        (True, 64, True, None),
    ],
)
def test_wide_convolutions_train_in_bfloat16_where_the_cpu_has_it(
    able, filters, separable, precision, monkeypatch
):
    from fastak.backend.tensorflow import _cpu

    really = _cpu._has_bfloat16()
    monkeypatch.setattr(_cpu, "_has_bfloat16", lambda: able)
    node = ak.ImageInput()
    block = ak.ConvBlock(3, 1, 2, filters, True, separable, 0.1, use_batchnorm=True)
    model = ak.AutoModel(node, ak.ClassificationHead()(block(ak.Normalization()(node))))
    trainer = trainer_for(model, *stripes(400))
    values = trainer.problem.describe({}).values
    assert trainer.programs._prepare(values, 32, 1, 1)[1].precision == precision
    if precision and really:
        result = trainer.run(TrainRequest(values, trainer.problem.dataset.folds, epochs=3))
        assert result.scores["accuracy"] > 0.9
        assert {array.dtype.name for array in result.weights[0]} == {"float32"}


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_checkpoint_opens_with_its_optimizer(optimizer, tmp_path):
    keep = keras.callbacks.ModelCheckpoint(tmp_path / "kept.keras")
    model = ak.ImageClassifier(max_trials=1, optimizer=optimizer, seed=0, verbose=0)
    model.fit(*stripes(200), epochs=3, validation_split=0.2, callbacks=[keep])
    assert int(keras.models.load_model(tmp_path / "kept.keras").optimizer.iterations) > 0


@only_tensorflow
def test_building_a_model_again_asks_for_no_new_kernel_to_make_its_variables(monkeypatch):
    from tensorflow.python.ops import gen_resource_variable_ops as variable_ops

    asked, stock = [], variable_ops.var_handle_op

    def recorded(**given):
        asked[-1].add((given["debug_name"], tuple(given["shape"])))
        return stock(**given)

    model = ak.ImageClassifier()
    trainers = [trainer_for(model, *stripes(40)) for _ in range(2)]
    monkeypatch.setattr(variable_ops, "var_handle_op", recorded)
    for trainer in trainers:
        asked.append(set())
        trainer.programs.get(trainer.problem.describe({}).values)
    assert len(asked[0]) > 3
    assert asked[1] == asked[0]
