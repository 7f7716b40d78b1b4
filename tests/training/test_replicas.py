"""`distribution_strategy`, on two logical CPU devices."""

import functools
import pickle

import keras
import numpy as np
import pytest
from sklearn.base import clone

import fastak as ak
from fastak.backend import SINGLE_DEVICE, Loop, framework
from fastak.training import TrainRequest
from tests.helpers import (
    BACKEND,
    QUICK,
    clusters,
    only_jax,
    only_tensorflow,
    small,
    stripes,
    trainer_for,
)


@functools.cache  # the collectives of two MirroredStrategy objects in a process collide
def two_devices():
    if BACKEND == "jax":
        return keras.distribution.DataParallel(devices=keras.distribution.list_devices("cpu"))
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


class Steady(ak.Block):
    """Has no randomness, but batch statistics and a penalty, which are easy to get wrong."""

    def build(self, hp, inputs):
        x = keras.layers.Conv2D(4, 3, kernel_regularizer="l2", use_bias=False)(inputs[0])
        return keras.layers.Flatten()(keras.layers.BatchNormalization(momentum=0.5)(x))


@pytest.mark.parametrize("optimizer", ["sgd", None])
def test_steps_on_two_devices_equal_those_on_one(optimizer):
    x, y = stripes(100)  # 75 rows to train on, so the last batch is padded, and unevenly
    estimator = small(Steady(), optimizer=optimizer, learning_rate=0.01)
    found = []
    for replicas in (SINGLE_DEVICE, framework.replicas(two_devices())):
        trainer = trainer_for(estimator, x[..., None] / 255, y, batch_size=32, replicas=replicas)
        found.append(
            trainer.run(
                TrainRequest(
                    trainer.problem.describe({}).values, trainer.problem.dataset.folds, epochs=2
                )
            )
        )
        assert found[-1].error is None
    (compiled,) = trainer.programs.models.values()
    assert compiled.config.replicas.count == 2
    before = compiled._initial
    for start, one, two in zip(before, found[0].weights[0], found[1].weights[0], strict=True):
        assert np.abs(one - start).max() > 1e-3
        np.testing.assert_allclose(two, one, atol=2e-5)
    for name in ("loss", "val_loss"):
        np.testing.assert_allclose(found[1].history[name], found[0].history[name], rtol=1e-4)


@pytest.mark.parametrize("layer", ["augment", "dropout"])
def test_each_replica_draws_its_own_numbers(layer):
    class Noisy(ak.Block):
        def build(self, hp, inputs):
            noise = (
                ak.layers.Augment(rotation=0.4) if layer == "augment" else keras.layers.Dropout(0.5)
            )
            return keras.layers.Flatten()(noise(inputs[0]))

    same = np.repeat(np.random.default_rng(0).random((1, 8, 8, 1), "float32"), 16, axis=0)
    replicas = framework.replicas(two_devices())
    trainer = trainer_for(small(Noisy()), same, np.arange(16) % 2, batch_size=8, replicas=replicas)
    compiled = trainer.programs.get(trainer.problem.describe({}).values)
    network = compiled.candidate.train_model

    seen = keras.Variable(np.zeros(8, "float32"), trainable=False)

    def step(data, stretch, index):
        def first_output(rows):
            return [network(rows, training=True)[0][:, 0]]

        seen.assign(*replicas.run(first_output, data[compiled.candidate.columns[0]][:8]))

    run = framework.compile_loops([Loop(step)], [*compiled.step.variables, seen], compiled.config)
    run(compiled.data.columns, np.ones((1, 1), "int32"))
    (outputs,) = framework.to_host([seen.value])
    assert len(np.unique(outputs)) == 8


@only_jax
def test_the_rows_of_a_batch_are_divided_among_the_devices():
    import jax

    replicas = framework.replicas(two_devices())
    found = jax.jit(lambda x: replicas.run(lambda rows: [2 * rows], x))(replicas.share(np.ones(8)))
    assert [shard.data.shape for shard in found[0].addressable_shards] == [(4,), (4,)]


def test_a_search_on_two_devices_gives_an_ordinary_model(tmp_path, capsys):
    x, y = stripes()
    model = ak.ImageClassifier(
        max_trials=1, augment=True, seed=0, distribution_strategy=two_devices()
    )
    stop = keras.callbacks.EarlyStopping(patience=20, restore_best_weights=True)
    model.fit(x, y, batch_size=15, callbacks=[stop], **QUICK)  # 15 rows do not divide by 2
    assert "2 replicas of" in capsys.readouterr().out
    assert model.history["loss"][-1] < model.history["loss"][0] / 2
    assert clone(model).distribution_strategy is model.distribution_strategy
    model.save(tmp_path / "model.fastak")
    for back in (ak.load(tmp_path / "model.fastak"), pickle.loads(pickle.dumps(model))):
        assert back.distribution_strategy is None
        np.testing.assert_allclose(back.predict_proba(x), model.predict_proba(x), atol=1e-6)


@pytest.mark.slow
def test_trees_and_networks_of_a_table_train_under_a_strategy():
    x, y = clusters()
    model = ak.StructuredDataClassifier(
        max_trials=2, models=["trees", "mlp"], verbose=0, distribution_strategy=two_devices()
    )
    board = model.fit(x, y, **QUICK).leaderboard()
    assert set(board["status"]) == {"completed"}
    assert {trial.family for trial in model._state.rows} >= {"trees", "mlp"}
    assert model.score(x, y) > 0.9


def test_a_strategy_that_cannot_be_used_is_refused():
    with pytest.raises(TypeError, match="distribution_strategy must be .* but is 'mirrored'"):
        small(distribution_strategy="mirrored").fit(*clusters())
    with pytest.raises(ValueError, match="parallel_trials .* Pass one of them"):
        small(distribution_strategy=two_devices(), parallel_trials=2).fit(*clusters())
    with pytest.raises(ValueError, match="parallel_trials must be at least 1"):
        small(parallel_trials=0).fit(*clusters())


@only_tensorflow
def test_fit_inside_a_scope_says_what_to_do():
    with two_devices().scope(), pytest.raises(RuntimeError, match="Call it outside"):
        small().fit(*clusters())


def strategies():
    import tensorflow as tf

    return {
        "default": tf.distribute.get_strategy,
        "one": lambda: tf.distribute.OneDeviceStrategy("CPU:1"),
        "mirrored": two_devices,
    }


def preprocessing():
    return [
        ak.layers.Resizing(256, 256),
        ak.layers.RandomCrop(224, 224),
        ak.layers.RandomTranslation(0.1, 0.1),
        ak.layers.RandomRotation(0.1),
        ak.layers.RandomFlip(),
        ak.layers.RandomZoom(0.2),
        ak.layers.RandomContrast(0.2),
        ak.layers.Augment(cutout=0.1),
    ]


@pytest.mark.parametrize(
    "name", ["default", "one", "mirrored"] if BACKEND == "tensorflow" else ["data parallel"]
)
@pytest.mark.slow
def test_the_layers_train_in_a_users_model_inside_a_scope(name):
    strategy = strategies()[name]() if BACKEND == "tensorflow" else two_devices()
    y = np.arange(4) % 2
    x = np.random.default_rng(0).integers(0, 50, (4, 40, 60, 3)).astype("uint8")
    x[y == 1] += 200
    with strategy.scope():
        pool = [keras.layers.GlobalAveragePooling2D(), keras.layers.Rescaling(1 / 128, -1)]
        top = keras.layers.Dense(1, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input(x.shape[1:]), *preprocessing(), *pool, top])
        model.compile(keras.optimizers.SGD(0.5), keras.losses.BinaryCrossentropy(from_logits=True))
        model.fit(x, y, epochs=2, batch_size=4, verbose=0)
        assert list(model.predict(x, batch_size=4, verbose=0).ravel() > 0) == list(y == 1)
    assert model.layers[-4].output.shape[1:] == (224, 224, 3)


@only_tensorflow
def test_in_a_users_model_each_replica_augments_in_its_own_way():
    import tensorflow as tf

    strategy = two_devices()
    image = tf.random.stateless_uniform((1, 16, 16, 3), (0, 0))
    with strategy.scope():
        layer = ak.layers.RandomRotation(0.4, seed=0)
        layer.build(image.shape)
    step = tf.function(lambda: strategy.run(lambda: layer(image, training=True)))
    drawn = [x.numpy().tobytes() for _ in range(2) for x in step().values]
    assert len(set(drawn)) == 4
