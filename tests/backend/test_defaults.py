"""fastak's layers get float32 and their own seeds, and other threads keep what they have."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

import fastak as ak
from fastak.backend import float32, seeding, sublayers
from tests.helpers import QUICK, clusters, nightly_except, numpy, small
from tests.serving.models import MODELS, answers, fitted

SETTINGS = ["mixed_float16", "mixed_bfloat16", "float16", "float64"]


def in_force():
    return keras.config.floatx(), keras.config.dtype_policy().name


@contextlib.contextmanager
def globally(setting):
    keras.config.set_floatx("float32" if "mixed" in setting else setting)
    keras.config.set_dtype_policy(setting)
    try:
        before = in_force()
        yield
        assert in_force() == before
    finally:
        keras.config.set_floatx("float32")
        keras.config.set_dtype_policy("float32")


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def seed():
    return keras.initializers.GlorotUniform().seed


def test_seeds_are_those_that_pythons_generator_would_give_and_leave_it_alone():
    before, twin = random.getstate(), random.Random(3)
    with seeding(3):
        first = seed()
        with seeding(4):
            seed()
        assert [first, seed()] == [twin.randint(1, 10**9) for _ in range(2)]
    assert random.getstate() == before


def test_another_thread_still_draws_its_seeds_from_python():
    twin = random.Random()
    twin.setstate(random.getstate())
    with seeding(3):
        assert elsewhere(seed) == twin.randint(1, 10**9)
        assert seed() == random.Random(3).randint(1, 10**9)


def test_another_thread_keeps_the_users_floatx():
    with globally("float16"), float32():
        assert in_force() == ("float32", "float32")
        assert elsewhere(in_force) == ("float16", "float16")


@pytest.fixture(scope="module")
def prices():
    """Inputs and targets beyond float16, and what a blend of folds gives for them."""
    x = 1e5 * clusters()[0]
    y = x[:, 0] + x[:, 1]

    def fit():
        head = ak.RegressionHead(metrics=["MeanSquaredLogarithmicError", "MeanSquaredError"])
        return small(ak.DenseBlock(use_batchnorm=True), head).fit(x, y, epochs=10, folds=2)

    usual = fit()
    return x, y, fit, usual.predict(x), usual.evaluate(x, y)


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_global_precision_changes_no_result(prices, setting, tmp_path):
    x, y, fit, predictions, scores = prices
    with globally(setting):
        model = fit()
        np.testing.assert_array_equal(model.predict(x), predictions)
        assert model.evaluate(x, y) == scores
        model.save(tmp_path / "m.fastak")
        loaded = ak.load(tmp_path / "m.fastak")
        np.testing.assert_array_equal(loaded.predict(x), predictions)
        for exported in (model.export_model(), loaded.export_model()):
            assert {layer.dtype_policy.name for layer in sublayers(exported)} == {"float32"}
            for found in (exported.predict(x, verbose=0), numpy(exported(x))):
                np.testing.assert_allclose(found, predictions, rtol=1e-4, atol=1)


def test_callbacks_run_in_float32_and_a_failed_fit_puts_the_setting_back():
    def look(logs):
        seen.append(in_force())
        raise KeyError

    seen, callback = [], keras.callbacks.LambdaCallback(on_train_begin=look)
    with globally("float16"), pytest.raises((KeyError, RuntimeError)):
        small().fit(*clusters(), callbacks=[callback], **QUICK)
    assert seen == [("float32", "float32")]


@pytest.mark.slow
@pytest.mark.parametrize("name", nightly_except(MODELS, "table_regressor"))
def test_every_task_gives_its_usual_answers_under_float16(name):
    fit, x = MODELS[name]
    expected = answers(fitted(name), x)
    with globally("float16"):
        np.testing.assert_equal(answers(fit(), x), expected)
