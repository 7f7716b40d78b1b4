import keras
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fastak as ak
from fastak.tuners.strategies.greedy._space import with_presets
from tests.helpers import QUICK, Runs, numpy, stripes, trainer_for

X, Y = stripes()
NAMES = np.array(["cat", "dog", "émeu"])


def fitted(x, y, kind=ak.ImageClassifier, **arguments):
    return kind(max_trials=1, seed=0, verbose=0, **arguments).fit(x, y, **QUICK)


def frozen(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def test_the_results_agree_with_each_other(classifier):
    x, y = stripes(50, seed=1)
    probabilities = classifier.predict_proba(x)
    np.testing.assert_array_equal(classifier.predict(x), y[:, None])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    y[:10] = (y[:10] + 1) % 3
    expected = {"loss": metrics.log_loss(y, probabilities), "accuracy": 0.8}
    assert classifier.evaluate(x, y, return_dict=True) == pytest.approx(expected, rel=1e-4)
    assert classifier.evaluate(x, y) == pytest.approx(list(expected.values()), rel=1e-4)
    assert classifier.score(x, y) == 0.8
    assert list(classifier.history) == ["loss", "accuracy", "val_loss", "val_accuracy"]


def test_the_exported_model_takes_raw_pixels(classifier):
    model = classifier.export_model()
    assert isinstance(model, keras.Model)
    np.testing.assert_allclose(model.predict(X, verbose=0), classifier.predict_proba(X), atol=1e-5)
    np.testing.assert_array_equal(classifier.model_inputs(X[..., None]), X)
    model.set_weights([weight * 0 for weight in model.get_weights()])
    assert classifier.score(X, Y) == 1


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (frozen(X / 255), list(NAMES[Y])),
        (frozen(X[..., None] * 1e3 - 3e5), pd.Series(Y * 7 - 2, index=np.arange(96)[::-1])),
        (frozen(stripes(shape=(6, 19, 3))[0]), Y == 1),
        (X[np.argsort(Y)], frozen(np.eye(3)[np.sort(Y)])),
    ],
    ids=["floats, strings", "wide range, gaps", "non-square RGB, booleans", "sorted, one-hot"],
)
def test_forms_of_input(x, y):
    predicted, expected = fitted(x, y).predict(x), np.asarray(y).reshape(96, -1)
    assert predicted.tolist() == expected.tolist()


def test_multi_label_and_a_threshold_set_after_fit():
    y = np.stack([Y == 0, Y != 1], axis=1).astype("int64")
    estimator = fitted(X, y, multi_label=True)
    np.testing.assert_array_equal(estimator.predict(X), y)
    estimator.threshold = 1
    assert not estimator.predict(X).any()


@pytest.mark.filterwarnings("ignore:No trial beat")
def test_three_rows_are_enough():
    estimator = ak.ImageClassifier(max_trials=1, seed=0, verbose=0).fit(
        X[[0, 1, 3]], ["a", "b", "a"], epochs=3
    )
    assert estimator.predict_proba(X).shape == (96, 2)
    assert list(estimator.classes_) == ["a", "b"]


@pytest.mark.parametrize("batch_size", [1, 24])
def test_one_epoch_of_few_rows_or_few_steps_gives_a_usable_model(batch_size):
    def loss(seed):
        estimator = ak.ImageClassifier(max_trials=1, seed=seed, verbose=0)
        estimator.fit(X, Y, epochs=1, validation_split=0.25, batch_size=batch_size)
        return estimator.evaluate(X, Y)[0]

    assert np.mean([loss(seed) for seed in range(3)]) < 0.27  # one seed's varies from 0.14 to 0.34


def test_a_regressor_answers_in_the_targets_units():
    y = np.stack([300_000 + 5000 * Y, Y / 1000], axis=1)
    estimator = ak.ImageRegressor(max_trials=1, seed=0, verbose=0).fit(
        X, y, epochs=20, validation_split=0.25
    )
    predicted = estimator.predict(X)
    assert estimator.score(X, y) == pytest.approx(metrics.r2_score(y, predicted), abs=1e-4)
    assert estimator.score(X, y) > 0.9
    assert estimator.evaluate(X, y) == pytest.approx(
        [np.square(predicted - y).mean()] * 2, rel=1e-4
    )


def test_with_image_size_any_size_goes_in():
    estimator = fitted(X.repeat(2, 1).repeat(2, 2), Y, image_size=8)
    larger = X.repeat(3, 1).repeat(3, 2)
    assert estimator.score(larger, Y) == 1
    np.testing.assert_allclose(
        numpy(estimator.export_model()(larger)), estimator.predict_proba(larger), atol=1e-5
    )


def with_value(value):
    x = X.astype("float32")
    x[5, 1, 2] = value
    return x


@pytest.mark.parametrize(
    ("x", "y", "arguments", "message"),
    [
        (X, Y[:-1], {}, "x has 96, y has 95"),
        (X[:0], Y[:0], {}, "x has no rows"),
        (with_value(np.nan), Y, {}, "NaN, first in row 5"),
        (with_value(np.inf), Y, {}, "infinity"),
        (X.reshape(96, -1), Y, {}, "rank 2"),
        (X, Y * 0, {}, "only one class"),
        (X, None, {}, "y must be an array"),
        (X, Y, {"epochs": 0}, "epochs must be at least 1"),
        (X, Y, {"batch_size": 1.5}, "batch_size must be a whole number"),
        (X, Y, {"time_limit": -1}, "time_limit must be"),
        (X, Y, {"callbacks": [print]}, "callbacks must be"),
        (X, Y, {"class_weight": {5: 1.0}}, "names 5"),
        (X, Y, {"sample_weight": -np.ones(96)}, "not negative"),
        (X, Y, {"validation_data": (X[:, :4], Y)}, "validation_data's x has shape"),
        (X, Y, {"verbose": "loud"}, "verbose must be"),
    ],
)
def test_bad_input_is_refused_before_training(x, y, arguments, message):
    runs = Runs()
    with pytest.raises((TypeError, ValueError), match=message):
        ak.ImageClassifier().fit(x, y, **{"callbacks": [runs]} | arguments)
    assert runs.count == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tuner": "randon"}, "Did you mean 'random'"),
        ({"models": ["cnm"]}, "Did you mean 'cnn'"),
        ({"loss": "hing"}, "Did you mean 'hinge'"),
        ({"optimizer": "adom"}, "Did you mean 'adam'"),
        ({"num_classes": 2}, "holds 3 classes"),
        ({"kernels": "fast"}, "kernels='fast'"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"threshold": 2}, "threshold must be from 0 to 1"),
        ({"refit": "yes"}, "refit must be True or False"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ak.ImageClassifier(**arguments).fit(X, Y)


def test_predict_checks_its_input(classifier):
    with pytest.raises(ValueError, match="Call fit first"):
        ak.ImageClassifier().predict(X)
    with pytest.raises(ValueError, match=r"1 channel\(s\).*with 3"):
        classifier.predict(stripes(shape=(8, 8, 3))[0])
    with pytest.raises(ValueError, match=r"shape \(8, 7\), of rank 2"):
        classifier.predict(X[0, :, :7])
    np.testing.assert_array_equal(classifier.predict(X[1]), classifier.predict(X[1:2]))


@pytest.mark.slow
def test_the_functional_api_on_mnist(mnist):
    inputs = ak.ImageInput()
    x = ak.hypermodel.hyperblock.ImageBlock(augment=False)(inputs)
    outputs = ak.ClassificationHead()(x)
    model = ak.GraphAutoModel(inputs=inputs, outputs=outputs, max_trials=1, seed=0)
    model.fit(mnist["x_train"], mnist["y_train"], validation_split=0.1, batch_size=128, epochs=1)
    assert model.score(mnist["x_test"], mnist["y_test"]) > 0.98
    raw = mnist["x_test"][:100]
    np.testing.assert_allclose(
        numpy(model.export_model()(raw)), model.predict_proba(raw), atol=1e-5
    )


def test_only_the_widest_network_gets_stronger_smoothing_and_shifts():
    def settings(size):
        candidate = with_presets(problem, problem.describe({}), size, "shift")
        ends = ("airbench_filters", "label_smoothing", "translation_factor")
        return [v for end in ends for name, v in candidate.values.items() if name.endswith(end)]

    problem = trainer_for(ak.ImageClassifier(), *stripes(shape=(16, 16))).problem
    assert (settings("medium"), settings("huge")) == ([16, 0.1, 0.05], [64, 0.2, 0.08])
