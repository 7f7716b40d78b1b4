import contextlib
import os

import keras
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.backend import KernelManager
from fastak.blocks.graph._graph import fixed_hyperparameters
from fastak.data import Splitting, inputs_of
from fastak.data.tables import read_table
from fastak.training import Scorer, Trainer, TrainRequest
from fastak.training._problem import SearchProblem
from tests.helpers import BACKEND, trials_of


def forecaster(**arguments):
    return ak.TimeseriesForecaster(**{"max_trials": 1, "seed": 0, "verbose": 0} | arguments)


def weather(rows=400):
    """Two targets with a season of 12. `heat`, known in advance, moves the first."""
    rng, steps = np.random.default_rng(0), np.arange(rows)
    x = pd.DataFrame({"heat": rng.normal(size=rows), "sky": rng.choice(["sun", "rain"], rows)})
    wave = np.sin(2 * np.pi * steps / 12)
    y = np.c_[3e5 + 100 * wave + 50 * x["heat"], np.roll(wave, 3)] + rng.normal(
        0, [5, 0.05], (rows, 2)
    )
    return x, y


X, Y = weather()


@pytest.fixture(scope="module")
def fitted():
    model = forecaster(
        lookback=24,
        predict_from=2,
        predict_until=6,
        past_columns=["sky"],
        quantiles=[0.9, 0.1, 0.5],
        max_trials=2,
        metrics=["mae", "mase", "wape", "smape", "pinball"],
    )
    return model.fit(X[:300], Y[:300], validation_data=(X[300:], Y[300:]), epochs=3)


def test_it_forecasts_the_steps_asked_for_in_every_form(fitted):
    found = fitted.predict(X)
    assert (np.abs(found - Y[301:306]) < [25, 0.25]).all()
    for same in (
        fitted.predict(future=X[300:306]),
        fitted.predict(future=X[["heat"]][300:310].to_numpy()),
        fitted.predict(X[250:], Y[250:300]),
        fitted.export_model().predict(fitted.model_inputs(X), verbose=0)[0, ..., 0],
    ):
        np.testing.assert_allclose(same, found, rtol=1e-6, atol=1e-5)
    quantiles = fitted.predict_quantiles(X)
    assert quantiles.shape == (5, 2, 3)
    assert (np.diff(quantiles) >= 0).all()


def test_the_scores_are_those_of_the_backtest_and_of_the_leaderboard(fitted):
    scores, rows = (
        fitted.evaluate(X[300:], Y[300:], return_dict=True),
        fitted.backtest(X[300:], Y[300:]),
    )
    assert (rows["origin"].min(), rows["time"].max(), len(rows)) == (23, 99, 71 * 5 * 2)
    errors, first = rows["actual"] - rows["forecast"], rows["target"] == "y0"
    np.testing.assert_array_equal(rows["actual"][first], Y[300 + rows["time"][first], 0])
    scale = np.where(first, *np.abs(Y[12:300] - Y[:288]).mean(0))
    misses = [(rows["actual"] - rows[f"forecast_q{q}"], q) for q in (0.1, 0.5, 0.9)]
    wanted = {
        "loss": (errors**2).mean(),
        "mae": errors.abs().mean(),
        "mase": (errors.abs() / scale).mean(),
        "wape": errors.abs().sum() / rows["actual"].abs().sum(),
        "smape": 200 * (errors.abs() / (rows["actual"].abs() + rows["forecast"].abs())).mean(),
        "pinball": np.mean([np.maximum(q * e, (q - 1) * e) for e, q in misses]),
    }
    assert scores == pytest.approx(wanted, rel=2e-3)
    board = fitted.leaderboard().set_index("trial")["score"]
    assert scores["loss"] == pytest.approx(board.iloc[0], rel=2e-3)
    assert board.iloc[0] < board["seasonal_naive"] / 10 < board["last_value"] / 10
    assert 0.6 < rows["actual"].between(rows["forecast_q0.1"], rows["forecast_q0.9"]).mean() < 0.95
    assert fitted.backtest(X[300:], Y[300:], origins=3, step=10)["origin"].unique().tolist() == [
        73,
        83,
        93,
    ]
    assert fitted.score(X[300:], Y[300:]) > 0.95


@pytest.mark.parametrize("family", ["statistical", "linear", "mlp", "cnn", "rnn"])
def test_nothing_after_an_origin_changes_its_forecast(family):
    def table(seed):
        """Differs by `seed` after the time 59, except in what is known in advance."""
        frame = pd.concat(
            [
                X[:80].assign(t=range(80), shop=shop, y=Y[:80, 0] * shop, size=shop)
                for shop in (1, 2)
            ]
        )
        noise, late = np.random.default_rng(seed).normal(size=160), frame["t"] > 59
        return frame.assign(
            y=frame["y"] * (1 + late * noise),
            size=frame["size"] + late * noise,
            sky=frame["sky"].where(~late, str(seed)),
        )

    model = forecaster(
        lookback=8,
        predict_until=4,
        time_column="t",
        series_column="shop",
        past_columns=["sky"],
        static_columns=["size"],
        models=[family],
        quantiles=[0.2, 0.8],
    )
    graph = model._graph()
    specs = (dataset := model._read(graph, table(0), "y")).specs
    network, rng = (
        graph.build(fixed_hyperparameters({}), specs, 0).model,
        np.random.default_rng(0),
    )
    for weight in network.weights:  # so that every path counts, as it may after training
        if weight.trainable or weight.name in ("kernel", "effects"):
            weight.assign(rng.normal(0, 0.1, weight.shape))
    sources = dataset.source, model._read(graph, table(1), "y").source
    names = inputs_of(specs)
    first, second = (
        keras.ops.convert_to_numpy(network(list(s.take(np.array([59, 139, 60]), *names).values())))
        for s in sources
    )
    np.testing.assert_array_equal(first[:2], second[:2])
    assert not np.allclose(first[2], second[2])
    assert (first[..., 1] <= first[..., 2]).all()


def test_changing_later_rows_leaves_a_backtest_as_it_was(fitted):
    x, y = X[300:].copy(), Y[300:].copy()
    before = fitted.backtest(x, y, origins=[50])
    y[51:], x.loc[351:, "sky"], x.loc[357:, "heat"] = 0, "hail", 99
    with pytest.warns(UserWarning, match="never saw, such as 'hail'"):
        after = fitted.backtest(x, y, origins=[50])
    pd.testing.assert_series_equal(after["forecast"], before["forecast"])


def test_what_is_lacking_for_a_forecast_is_counted(fitted):
    with pytest.raises(ValueError, match="need 5 future rows, but 0 were found"):
        fitted.predict()
    assert fitted.predict(future=X[300:303]).shape == (2, 2)
    with pytest.raises(ValueError, match="need 5 future rows, but 2 were found"):
        fitted.predict(X[:303])
    with pytest.raises(ValueError, match="need 5 future values of 'heat', but 0"):
        fitted.predict(future=fitted.future_frame())
    for rows in (X[300:], X[::-1]):
        with pytest.raises(ValueError, match="300 rows of the stored history.*future="):
            fitted.predict(rows)
    with pytest.raises(ValueError, match="at least 7 rows.*has 4"):
        fitted.evaluate(X[:4], Y[:4])


def test_a_naive_forecast_is_delivered_if_nothing_beats_it(tmp_path):
    y = np.tile([3.0, 9, 1, 4, 4, 7, 2], 20)
    y[[5, 137]] = -200
    with pytest.warns(UserWarning, match="seasonal_naive"):
        model = forecaster(predict_until=9, missing_values=-200, directory=tmp_path).fit(y=y)
    assert ak.load(tmp_path).predict()[:, 0] == pytest.approx([3, 9, 1, 4, 4, 7, 2, 3, 9], abs=1e-5)
    assert model.retrain(y=y[:-1]).predict()[:2, 0] == pytest.approx([2, 3], abs=1e-5)


def stores(days, count=500):
    """Weekly sales of very different sizes. The last 20 stores open late; days of 0 have no row."""
    rng = np.random.default_rng(0)
    size, store, day = rng.lognormal(3, 1.2, count), *np.divmod(np.arange(count * 100), 100)
    deal = rng.random(len(day)) < 0.2
    mean = size[store] * np.array([1, 0.8, 0.8, 1, 1.4, 1.8, 0.5])[day % 7] * (1 + deal)
    frame = pd.DataFrame(
        {
            "store": store,
            "date": pd.Timestamp("2025-01-06") + pd.to_timedelta(day, "D"),
            "deal": deal.astype(int),
            "kind": np.where(size > 20, "mall", "kiosk")[store],
            "sales": rng.poisson(mean),
        }
    )
    opened = day >= np.where(store >= count - 20, 66 + store % 10, 0)
    return frame[opened & np.isin(day, days)]


@pytest.mark.slow
def test_five_hundred_stores_from_one_week_to_the_next(tmp_path):
    def sold(days):
        return stores(range(days)).query("sales > 0").sample(frac=1, random_state=0)

    def check(model, history, *given):
        config = model.future_frame(*given).drop(columns="deal").merge(stores(range(100)))
        found = model.predict(*given, future=config.drop(columns="sales"))
        assert list(found) == ["store", "date", "sales", "sales_q0.1", "sales_q0.9"]
        assert len(found) == 7 * history["store"].nunique()
        assert (
            found.groupby("store")["date"].min() == history["date"].max() + pd.Timedelta("1D")
        ).all()
        assert (found["sales_q0.1"] <= found["sales_q0.9"]).all()
        assert (found["sales"] - config["sales"]).abs().sum() / config["sales"].sum() < 0.2
        assert 0.7 < config["sales"].between(found["sales_q0.1"], found["sales_q0.9"]).mean() < 0.9
        return config

    model = forecaster(
        predict_until=7,
        time_column="date",
        series_column="store",
        static_columns=["kind"],
        fill_gaps=0,
        quantiles=[0.1, 0.9],
        max_trials=2,
    )
    model.fit(sold(70), "sales", epochs=3).save(tmp_path / "stores")
    assert (
        trials_of(model)["score"].max()
        < model.leaderboard().set_index("trial")["score"]["seasonal_naive"]
    )
    model = ak.load(tmp_path / "stores")
    config = check(model, sold(70))
    assert len(model.plot_forecast(future=config, series=[3, 490]).axes) == 2

    assert sold(77)["store"].nunique() > sold(70)["store"].nunique()
    week = stores(range(70, 77)).query("sales > 0")
    assert model.backtest(week)["origin"].mode()[0] == pd.Timestamp("2025-01-06") + pd.Timedelta(
        "69D"
    )
    check(model, sold(77), sold(77))
    check(model.retrain(sold(77), "sales"), sold(77))
    with pytest.raises(ValueError, match="lacks the target 'sales'.*future="):
        model.predict(config.drop(columns="sales"))


@pytest.mark.slow
def test_the_tutorial_runs_on_the_real_file_without_cudnn(pretend_gpu, monkeypatch):
    path = os.path.join(os.environ.get("FASTAK_DATA", ""), "air_quality", "AirQualityUCI.csv")
    if not os.path.isfile(path):
        pytest.skip("set FASTAK_DATA to a folder that holds air_quality/AirQualityUCI.csv")
    frame = pd.read_csv(path, sep=";", decimal=",").iloc[:, 2:15].dropna()
    assert len(frame) == len(read_table(path, "x"))
    x, y, cut = frame.drop(columns="AH"), frame["AH"], int(0.7 * len(frame))
    model = forecaster(
        lookback=3,
        predict_from=1,
        predict_until=10,
        objective="val_loss",
        models=["rnn"],
    )
    if BACKEND == "tensorflow":  # Keras then emits the real cuDNN operation, which cannot run here
        monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
        monkeypatch.setattr("fastak.backend.kernels._training._SHORT_WINDOW", 0)  # or it avoids it
        falling_back = pytest.warns(ak.FallbackWarning, match="CudnnRNN")
    else:
        model.kernels, falling_back = "generic", contextlib.nullcontext()
    with falling_back:
        model.fit(x=x[:cut], y=y[:cut], validation_data=(x[cut:], y[cut:]), batch_size=32, epochs=1)
    assert model.predict(x).shape == (10, 1)
    assert model.evaluate(x[cut:], y[cut:])[0] < 0.1 * y[cut:].var()
    (both,) = (
        layer
        for layer in model.export_model().layers
        if isinstance(layer, keras.layers.Bidirectional)
    )
    assert isinstance(both.forward_layer, keras.layers.LSTM)
    assert both.forward_layer.use_cudnn is False


def test_a_loss_of_ones_own_trains_through_gaps():
    def costly_to_miss(actual, forecast):
        return keras.ops.maximum(9 * (actual - forecast), forecast - actual)

    y = np.random.default_rng(0).normal(size=600)
    y[::7] = np.nan
    model = forecaster(lookback=100, loss=costly_to_miss, models=["mlp"])
    graph = model._graph()
    dataset = model._read(graph, None, y, splitting=Splitting())
    trainer = Trainer(
        SearchProblem(
            graph,
            dataset,
            Scorer(graph.heads, dataset.specs),
            KernelManager(),
            seed=0,
            batch_size=7,
        )
    )
    assert trainer.run(TrainRequest({}, dataset.folds, 2)).predictions[0].mean() > 0.8


def test_a_plain_graph_reads_each_row_with_those_before_it(tmp_path):
    y = np.roll(X["heat"], 2) + (X["sky"] == "sun")
    model = ak.AutoModel(
        ak.TimeseriesInput(lookback=4), ak.RegressionHead(), max_trials=1, seed=0, verbose=0
    )
    model.fit(X[:300], y[:300], epochs=20, validation_data=(X[300:], y[300:])).save(tmp_path / "m")
    found = ak.load(tmp_path / "m").predict(X)
    assert found.shape == (400, 1)
    assert np.abs(found[:, 0] - y)[300:].mean() < 0.25
