"""Which history a forecast starts from, and series that several columns name."""

import numpy as np
import pandas as pd
import pytest

import fastak as ak

LINEAR = {"models": ["linear"], "max_trials": 1, "seed": 0, "verbose": 0, "predict_until": 3}
DAYS = pd.date_range("2024-01-01", periods=150)


def sales(level, seed=0):
    units = 5 + np.sin(np.arange(150) * 2 * np.pi / 7) + np.random.default_rng(seed).random(150)
    return pd.DataFrame({"day": DAYS, "units": level * units})


def test_rows_that_continue_the_history_extend_it():
    table = sales(10)
    model = ak.TimeseriesForecaster(time_column="day", lookback=28, **LINEAR)
    model.fit(table[:143], "units")
    pd.testing.assert_frame_equal(model.predict(table[143:]), model.predict(table))
    for rows in (table[100:107], table[140:147]):
        with pytest.warns(UserWarning, match="only the 7 row.*in place of the 28"):
            assert model.predict(rows)["day"][0] == rows["day"].iloc[-1] + pd.Timedelta(days=1)


def test_columns_of_targets_are_matched_by_name():
    y = pd.DataFrame({"a": sales(10)["units"], "b": sales(1000, 1)["units"]})
    model = ak.TimeseriesForecaster(lookback=14, **LINEAR).fit(y=y)
    np.testing.assert_array_equal(model.predict(y=y[["b", "a"]]), model.predict())


def test_several_columns_name_a_series(tmp_path):
    levels = {("north", 1): 1, ("north", 12): 10, ('a", "b', 1): 100}
    parts = (sales(n, n).assign(store=store, item=item) for (store, item), n in levels.items())
    table = pd.concat(parts).assign(offer=lambda t: np.where(t["day"].dt.day % 5, "no", "yes"))
    model = ak.TimeseriesForecaster(time_column="day", series_column=["store", "item"], **LINEAR)
    model.fit(table, "units").save(tmp_path / "model")
    model = ak.load(tmp_path / "model")

    future = model.future_frame()
    assert list(future.columns) == ["store", "item", "day", "offer"]
    found = model.predict(future=future.assign(offer="no")).groupby(["store", "item"])["units"]
    assert (found.mean() / 5.5).to_dict() == pytest.approx(levels, 0.25)
    assert set(model.backtest(table, origins=1)["series"]) == set(levels)
    figure = model.plot_forecast(future=future.assign(offer="no"), series=("north", 12))
    assert [axes.get_title() for axes in figure.axes] == ["units, store north, item 12"]
    with pytest.warns(UserWarning, match="'offer' of future has categories.*'NEVER'"):
        model.predict(future=future.assign(offer="NEVER"))
