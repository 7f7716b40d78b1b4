import random

import keras
import keras_tuner
import numpy as np
import pytest

import fastak as ak
from tests.helpers import QUICK, Runs, Small, clusters, small, stripes, trials_of

X, Y = clusters()


@pytest.mark.parametrize("assembled", [True, False])
def test_several_inputs_and_heads(assembled):
    images, y = stripes(120)
    inputs = [ak.ImageInput(), ak.Input()]
    outputs = [ak.ClassificationHead(name="kind"), ak.RegressionHead(name="size")]
    if not assembled:
        scaled = ak.Normalization()(inputs[0])
        trunk = ak.Merge("add")(
            [ak.ConvBlock(filters=8)(scaled), ak.Flatten()(scaled), Small()(inputs[1])]
        )
        outputs = [outputs[0](trunk), outputs[1](ak.DenseBlock()(trunk))]
    estimator = ak.AutoModel(inputs, outputs, max_trials=1, seed=0, verbose=0)
    estimator.fit([images, X], [y, y * 100.0], epochs=30, validation_split=0.25)
    kinds, sizes = estimator.predict([images, X])
    np.testing.assert_array_equal(kinds, y[:, None])
    assert np.abs(sizes[:, 0] - y * 100).mean() < 20
    scores = estimator.evaluate([images, X], [y, y * 100.0], return_dict=True)
    assert scores["loss"] == pytest.approx(scores["kind_loss"] + scores["size_loss"])
    with pytest.raises(ValueError, match="a list of 2 arrays"):
        estimator.predict(images)


@pytest.mark.parametrize(
    ("weights", "share"),
    [
        ({}, 0.2),
        ({"class_weight": "balanced"}, 0.5),
        ({"class_weight": {"rare": 16}}, 0.8),
        ({"sample_weight": np.tile([1, 0, 0, 1, 1], 40)}, 1 / 3),
    ],
)
@pytest.mark.filterwarnings("ignore:No trial beat")
def test_weights_shape_training_and_not_scores(weights, share):
    x, y = np.ones((200, 1)), np.tile(["rare", *["usual"] * 4], 40)
    seen = []
    last = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: seen.append(logs["val_loss"])
    )
    estimator = small().fit(x, y, 200, 60, [last], validation_data=(x, y), **weights)
    unweighted = -(0.2 * np.log(share) + 0.8 * np.log(1 - share))
    assert seen[-1] == pytest.approx(unweighted, rel=0.1)
    assert estimator.leaderboard().set_index("trial")["score"]["baseline"] == pytest.approx(
        unweighted
    )


def test_rows_without_a_target_are_dropped_and_counted():
    y = np.where(np.arange(120) < 7, None, Y)
    with pytest.warns(UserWarning, match="Dropped 7 of the 120 rows"):
        estimator = small().fit(X, y, **QUICK)
    assert estimator.classes_.tolist() == [0, 1, 2]


def test_groups_keep_a_model_from_being_scored_on_what_it_memorised():
    rng, groups = np.random.default_rng(0), np.arange(2000) // 10  # too many to guess by luck
    x, y = np.eye(200)[groups], rng.integers(0, 2, 200)[groups]
    leaky = small().fit(x, y, epochs=10, validation_split=0.5)
    with pytest.warns(UserWarning, match="No trial beat the constant baseline"):
        honest = small().fit(x, y, epochs=10, validation_split=0.5, groups=groups)
    assert leaky.history["val_accuracy"][-1] > 0.95
    assert honest.history["val_accuracy"][-1] < 0.8
    assert len(np.unique(honest.predict_proba(x), axis=0)) == 1


def brier(y_true, y_pred):
    return keras.ops.sum(keras.ops.square(y_true - y_pred), axis=-1)


def confidence(y_true, y_pred):
    return keras.ops.sum(y_true * y_pred, axis=-1)


def test_custom_losses_and_metrics_train_rank_and_evaluate(tmp_path):
    head = ak.ClassificationHead(
        loss=brier, metrics=[confidence, keras.metrics.TopKCategoricalAccuracy(2, "top")]
    )
    estimator = small(
        head=head, objective=keras_tuner.Objective("val_confidence", "max"), max_trials=2
    )
    x, y = clusters(seed=1)
    scores = estimator.fit(X, Y, epochs=4, validation_data=(x, y)).evaluate(x, y, return_dict=True)
    p = estimator.predict_proba(x)
    expected = {
        "loss": np.square(np.eye(3)[y] - p).sum(1).mean(),
        "confidence": p[np.arange(120), y].mean(),
        "top": 1,
    }
    assert scores == pytest.approx(expected, rel=1e-4)
    assert estimator.leaderboard()["score"].is_monotonic_decreasing
    assert estimator.leaderboard()["score"][0] == pytest.approx(scores["confidence"], rel=1e-4)

    estimator.save(tmp_path / "model")
    np.testing.assert_allclose(ak.load(tmp_path / "model").predict_proba(x), p, atol=1e-6)
    with pytest.raises(ValueError, match="needs brier.*custom_objects"):
        ak.load(tmp_path / "model").evaluate(x, y)
    loaded = ak.load(tmp_path / "model", {"brier": brier, "confidence": confidence})
    assert loaded.evaluate(x, y, return_dict=True) == pytest.approx(scores, rel=1e-4)


def test_arguments_narrow_the_search():
    estimator = ak.ImageClassifier(
        max_trials=2, seed=0, models=["mlp"], optimizer="sgd", learning_rate=0.02, verbose=0
    )
    seen = set()

    class Watch(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            optimizer = self.model.optimizer
            seen.add((type(optimizer).__name__, round(float(optimizer.learning_rate), 6)))

    estimator.fit(*stripes(), callbacks=[Watch()], **QUICK)
    assert seen == {("SGD", 0.02)}
    assert not any("conv" in name or name == "optimizer" for name in estimator.leaderboard())


def test_max_model_size_bounds_what_is_delivered():
    estimator = ak.ImageClassifier(max_trials=1, max_model_size=9000, seed=0, verbose=0).fit(
        *stripes(), epochs=8
    )
    assert (
        2000
        < estimator.export_model().count_params()
        == estimator.leaderboard()["parameters"][0]
        <= 9000
    )
    with pytest.raises(ValueError, match="max_model_size=10"):
        small(max_model_size=10).fit(X, Y)


def test_refit_trains_on_all_rows_for_as_long_as_the_winner_needed():
    runs = []

    class Watch(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            runs.append((self.params["steps"], self.params["epochs"]))

    estimator = small(refit=True).fit(X, Y, batch_size=6, epochs=3, callbacks=[Watch()])
    assert runs == [(16, 3)] * 5 + [(20, 3)]
    assert estimator.export_model().count_params() * 5 == estimator.leaderboard()["parameters"][0]
    assert estimator.score(X, Y) > 0.95


def test_retrain_learns_new_data_without_searching_also_after_load(tmp_path):
    small().fit(X, Y, **QUICK).save(tmp_path / "model")
    with pytest.raises(ValueError, match="needs Small"):
        ak.load(tmp_path / "model").retrain(X, Y)
    loaded, runs = ak.load(tmp_path / "model", {"Small": Small}), Runs()
    x, y = clusters(classes=4, seed=1)
    assert loaded.retrain(-x, y + 10, callbacks=[runs]).score(-x, y + 10) > 0.95
    assert runs.count == len(trials_of(loaded)) == 1


def test_fit_leaves_no_trace(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before = random.getstate(), np.random.get_state()[1].tolist(), keras.config.dtype_policy().name
    small(max_trials=2).fit(X, Y, **QUICK).predict(X)
    assert (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        keras.config.dtype_policy().name,
    ) == before
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")
