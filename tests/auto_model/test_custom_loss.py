"""Families that take no gradient steps minimise the user's loss too, or say that they do not."""

import keras
import numpy as np
import pytest
from keras import ops

import fastak as ak
from tests.helpers import clusters

SEARCH = {"max_trials": 1, "seed": 0, "verbose": 0}
RNG = np.random.default_rng(0)
X = RNG.uniform(0, 1, (3000, 2))
Y = 100 + 20 * X[:, 0] + RNG.normal(size=3000) * (1 + 9 * X[:, 1])  # the spread varies


def pinball(levels):
    def loss(y_true, y_pred):
        errors, level = y_true - y_pred, ops.array(levels, "float32")
        return ops.mean(ops.maximum(level * errors, (level - 1) * errors), axis=-1)

    return loss


@pytest.mark.parametrize("family", ["trees", "linear"])
def test_a_pinball_loss_gives_its_quantiles_where_the_spread_is_small_and_large(family):
    model = ak.StructuredDataRegressor(loss=pinball([0.1, 0.9]), models=[family], **SEARCH)
    model.fit(X[:2000], np.c_[Y, Y][:2000], validation_split=0.25)
    below = Y[2000:, None] < model.predict(X[2000:])
    for half in (X[2000:, 1] < 0.5, X[2000:, 1] > 0.5):
        # LightGBM's own quantile objective gives 0.15 and 0.83 where the spread is large.
        np.testing.assert_allclose(below[half].mean(0), [0.1, 0.9], atol=0.08)


def test_so_does_the_baseline():
    model = ak.StructuredDataRegressor(loss=pinball([0.9]), models=["linear"], **SEARCH)
    board = model.fit(X, Y, validation_data=(X, Y)).leaderboard().set_index("trial")
    errors = Y - np.quantile(Y, 0.9)
    least = np.maximum(0.9 * errors, -0.1 * errors).mean()
    assert board["score"]["baseline"] == pytest.approx(least, 1e-3)


@pytest.mark.parametrize("family", ["trees", "linear"])
def test_a_loss_with_a_domain_is_followed(family):
    rates = 1 + 6 * X[:, 0]
    counts = np.random.default_rng(1).poisson(rates)
    errors = {}
    for loss in ("poisson", None):
        model = ak.StructuredDataRegressor(loss=loss, models=[family], **SEARCH)
        found = model.fit(X, counts, validation_split=0.25).predict(X)[:, 0]
        errors[loss] = np.abs(found - rates).mean()
    assert errors["poisson"] < errors[None] + 0.05  # both aim at the mean, whose spread is 1.7


def test_a_linear_forecaster_gives_the_quantile():
    y = 50 + 9 * np.sin(np.arange(900) * 2 * np.pi / 7) + RNG.normal(0, 3, 900)
    model = ak.TimeseriesForecaster(loss=pinball([0.9]), lookback=14, models=["linear"], **SEARCH)
    found = model.fit(y=y[:600]).backtest(y=y[600:])
    assert (found["actual"] < found["forecast"]).mean() == pytest.approx(0.9, abs=0.06)


def test_a_forecasters_baselines_are_scored_by_a_poisson_loss():
    counts = np.random.default_rng(1).poisson(2 + np.sin(np.arange(300) * 2 * np.pi / 7))
    model = ak.TimeseriesForecaster(loss="poisson", lookback=14, models=["linear"], **SEARCH)
    assert np.isfinite(model.fit(y=counts).leaderboard()["score"]).tolist() == [True] * 3


def test_a_classifier_that_was_fitted_by_cross_entropy_says_so():
    def fit(loss):
        model = ak.StructuredDataClassifier(loss=loss, models=["linear"], **SEARCH)
        return model.fit(*clusters(), validation_split=0.25)

    fit(keras.losses.SparseCategoricalCrossentropy())
    with pytest.warns(UserWarning, match=r"\(linear\) were fitted by cross-entropy"):
        fit(keras.losses.CategoricalFocalCrossentropy())
