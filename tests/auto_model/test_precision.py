"""Numbers that are far from zero for their spread, such as Unix times, keep their digits."""

import keras
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.data import TableSpec
from fastak.data.specs._table import RawTable, cells_of
from tests.helpers import BACKEND, QUICK, only_tensorflow

LINEAR = {"models": ["linear"], "max_trials": 1, "seed": 0, "verbose": 0}
RNG = np.random.default_rng(0)
X = RNG.uniform(20, 200, (120, 1))
NEAR = X[:, 0] + RNG.normal(0, 10, 120)
WEEKS = 50 + 9 * np.sin(np.arange(200) * 2 * np.pi / 7) + RNG.normal(size=200)


def regressor(y, **arguments):
    return ak.StructuredDataRegressor(**LINEAR | arguments).fit(X, y, validation_split=0.25)


@pytest.mark.parametrize("base", [1.7e9, -1.7e12])
def test_a_far_target_is_predicted_and_scored_as_a_near_one(base, tmp_path):
    metrics = ["mae", keras.metrics.RootMeanSquaredError(), "r2"]
    near, far = regressor(NEAR, metrics=metrics), regressor(base + NEAR, metrics=metrics)
    np.testing.assert_allclose(far.predict(X) - base, near.predict(X), atol=0.01)
    np.testing.assert_allclose(far.evaluate(X, base + NEAR), near.evaluate(X, NEAR), 1e-3)
    assert far.score(X, base + NEAR) == pytest.approx(near.score(X, NEAR), 1e-4)
    far.save(tmp_path / "model")
    np.testing.assert_array_equal(ak.load(tmp_path / "model").predict(X), far.predict(X))


def test_each_column_has_its_own_level_and_a_custom_loss_keeps_its_digits():
    y = np.c_[1.7e9 + NEAR, NEAR]
    found = regressor(y, loss="huber").predict(X)
    np.testing.assert_allclose(found[:, 0] - 1.7e9, found[:, 1], atol=0.5)
    assert np.abs(found - y).mean() < 10


def test_a_relative_error_sees_the_true_level():
    with pytest.warns(UserWarning, match="'mape' depends on the level"):
        model = regressor(1e7 + NEAR, metrics=["mape"])
    with pytest.warns(UserWarning, match="'mape' depends on the level"):
        found = model.evaluate(X, 1e7 + NEAR)[1]
    assert found == pytest.approx(
        100 * np.abs(model.predict(X)[:, 0] - 1e7 - NEAR).mean() / 1e7, 0.05
    )


@pytest.mark.parametrize("quantiles", [None, [0.1, 0.9]])
def test_a_far_series_is_forecast_as_a_near_one(quantiles):
    arguments = {"predict_until": 7, "quantiles": quantiles, "metrics": ["mae", "wape"], **LINEAR}
    near, far = (ak.TimeseriesForecaster(**arguments).fit(y=b + WEEKS) for b in (0, 1.7e9))
    np.testing.assert_allclose(far.predict() - 1.7e9, near.predict(), atol=0.01)
    loss, mae, wape = far.evaluate(y=1.7e9 + WEEKS)
    np.testing.assert_allclose([loss, mae], near.evaluate(y=WEEKS)[:2], 1e-3)
    assert wape == pytest.approx(mae / 1.7e9, 1e-3)
    if BACKEND == "tensorflow":
        found = far.export_model().predict(far.model_inputs(), verbose=0).reshape(7, -1)[:, :1]
        np.testing.assert_allclose(found, far.predict(), rtol=0, atol=0.01)


@pytest.mark.filterwarnings("ignore:No trial beat")
def test_series_on_distant_levels_are_refused():
    table = pd.DataFrame({"meter": np.repeat([1, 2], 200), "day": np.tile(np.arange(200), 2)})
    table["count"] = table["meter"] * 1e9 + np.tile(WEEKS, 2)
    model = ak.TimeseriesForecaster(time_column="day", series_column="meter", **LINEAR)
    with pytest.raises(ValueError, match="float32 loses their precision"):
        model.fit(table, "count")


@only_tensorflow
@pytest.mark.slow
def test_an_export_answers_in_the_users_units(tmp_path):
    import onnxruntime

    model = regressor(1.7e9 + NEAR)
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(None, {session.get_inputs()[0].name: model.model_inputs(X)})
    np.testing.assert_allclose(found, model.predict(X), rtol=0, atol=0.01)


@pytest.mark.filterwarnings("ignore:No trial beat")
def test_far_features():
    times = 1.7e9 + np.arange(600) / 6
    with_zeros = pd.DataFrame({"at": np.where(np.arange(600) % 14, times, 0)})
    assert TableSpec.infer(RawTable.read(with_zeros, "x", cells_of((), None)), "x", None).wide
    x, y = np.c_[times, np.arange(600) % 2], times > times[300]
    node = ak.Input()
    model = ak.AutoModel(node, ak.ClassificationHead(), max_trials=1, seed=0, verbose=0)
    assert model.fit(x, y, **QUICK).score(x, y) > 0.9
