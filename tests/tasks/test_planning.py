"""Short series, sparse demand, bands, and keeping a forecaster up to date."""

import keras
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from tests.helpers import only_tensorflow, trials_of

NAMES = {"time_column": "day", "series_column": "item"}
DAYS = pd.date_range("2024-01-01", periods=147)


def forecaster(family, **arguments):
    defaults = {"models": [family], "max_trials": 1, "seed": 0, "verbose": 0, "predict_until": 7}
    return ak.TimeseriesForecaster(**defaults | arguments)


def shop(items=30):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"item": np.arange(items).repeat(147), "day": np.tile(DAYS, items)})
    table["deal"] = (rng.random(len(table)) < 0.15).astype(int)
    weekend = 1 + (table["day"].dt.day_of_week >= 5)
    means = np.geomspace(0.1, 6, items)[table["item"]] * weekend * (1 + 2 * table["deal"])
    return table.assign(units=rng.poisson(means)), means


SHOP, MEANS = shop()
PAST, LATER = SHOP[SHOP["day"] < DAYS[140]], SHOP[SHOP["day"] >= DAYS[140]]
PLAN = LATER.drop(columns="units")


@pytest.fixture(scope="module")
def trees():
    return forecaster("trees", quantiles=[0.1, 0.9], metrics=["mae"], **NAMES).fit(PAST, "units")


def test_sparse_demand_gets_its_mean_its_week_and_whole_quantiles(trees):
    found, means = trees.predict(future=PLAN), MEANS[LATER.index].to_numpy()
    assert trees.season_ == 7
    assert np.abs(found["units"] - means).sum() < 0.2 * means.sum()
    assert found["units"][:70].sum() == pytest.approx(means[:70].sum(), 0.2)  # the slow movers
    low, high = found["units_q0.1"], found["units_q0.9"]
    assert set(low) | set(high) <= set(range(60))
    assert 0.8 < np.mean(LATER["units"].reset_index(drop=True).between(low, high)) < 0.97


def test_the_median_of_a_slow_mover_is_nothing():
    model = forecaster("trees", point="median", **NAMES).fit(PAST, "units")
    assert model.predict(future=PLAN)["units"][MEANS[LATER.index].to_numpy() < 0.3].mean() < 0.05


def test_future_may_cover_some_series_and_some_steps(trees):
    whole = trees.predict(future=PLAN)
    part = PLAN.query("item == 3 or (item == 20 and day < @DAYS[143])")
    found = trees.predict(future=part)
    pd.testing.assert_frame_equal(found, part[["item", "day"]].merge(whole), check_dtype=False)
    with pytest.raises(ValueError, match="need 10 future rows, but 9 were found; the series '20'"):
        trees.predict(future=part.drop(part.index[8]))


def test_update_moves_the_history_on_and_save_keeps_it(trees, tmp_path):
    trees.save(tmp_path / "model")
    model, new = ak.load(tmp_path / "model"), LATER.query("item < 2")
    fresh = pd.DataFrame({"item": 99, "day": DAYS[-2:], "deal": 0, "units": 5})
    model.update(new.assign(units=0)).update(pd.concat([new, fresh])).save(tmp_path / "model")
    model = ak.load(tmp_path / "model")
    plan = model.future_frame().assign(deal=0)
    assert plan.groupby("item")["day"].min().dt.day.value_counts().to_dict() == {20: 28, 27: 3}
    expected = trees.predict(pd.concat([PAST, new, fresh]), future=plan)
    pd.testing.assert_frame_equal(model.predict(future=plan), expected)
    assert not model.backtest(SHOP, origins=1)["seen"].any()
    with pytest.raises(ValueError, match="several rows for the time"):
        model.update(pd.concat([new, new]))


def test_update_appends_to_an_array():
    y = np.sin(np.arange(90) / 2) + np.random.default_rng(0).normal(0, 0.1, 90)
    model = forecaster("linear", lookback=20).fit(y=y[:80])
    assert list(model.backtest(y=y, origins=5).groupby("origin")["seen"].all()) == [1, 0, 0, 0, 0]
    assert not model.backtest(y=y[5:])["seen"].any()
    expected = model.predict(y=y)
    np.testing.assert_array_equal(model.update(y=y[80:]).predict(), expected)


def test_a_backtest_marks_what_fit_saw_and_scores_by_series_and_by_step(trees):
    rows = trees.backtest(SHOP, origins=3)
    assert list(rows["seen"]) == list(rows["origin"] < DAYS[139])
    assert list(rows["step"]) == list((rows["time"] - rows["origin"]).dt.days)
    for by in ("series", "step", "seen"):
        expected = (rows["actual"] - rows["forecast"]).abs().groupby(rows[by]).mean()
        found = trees.backtest(SHOP, origins=3, by=by)["mae"].sort_index()
        pd.testing.assert_series_equal(found, expected, check_names=False, rtol=1e-4)


def test_bands_hold_their_share_at_every_step():
    walks = (
        np.cumsum(np.random.default_rng(0).standard_t(4, (300, 46)), axis=1)
        * np.geomspace(1, 100, 300)[:, None]
    )
    table = pd.DataFrame(walks[:, :40]).stack().rename_axis(["item", "day"]).rename("y")
    model = forecaster("statistical", predict_until=6, quantiles=[0.1, 0.9], **NAMES)
    with pytest.warns(UserWarning, match="beat the baseline"):  # nothing does, on a random walk
        found = model.fit(table.reset_index(), "y").predict()
    low, high = (found[f"y_q{level}"].to_numpy().reshape(300, 6) for level in (0.1, 0.9))
    inside = np.mean((low <= walks[:, 40:]) & (walks[:, 40:] <= high), axis=0)
    assert 0.73 < inside.min() <= inside.max() < 0.87


def test_a_series_that_is_shorter_than_the_horizon_gets_a_forecast():
    with pytest.warns(UserWarning, match="too few to hold out|beat the baseline"):
        model = ak.TimeseriesForecaster(predict_until=12, max_trials=3, verbose=0).fit(y=[5, 7, 6])
    assert np.abs(model.predict() - 6).max() < 3


def test_with_little_to_judge_by_the_families_count_alike():
    y = 50 + 5 * np.sin(np.arange(72) * np.pi / 6) + np.random.default_rng(0).normal(0, 2, 72)
    families = {"models": ["statistical", "linear"], "max_trials": 2}
    model = forecaster("", season=12, **families).fit(y=y)
    assert list(trials_of(model)["timeseries_block/block_type"]) == families["models"]
    assert model.leaderboard()["reason"][0].count("0.50 of trial") == 2


@pytest.mark.parametrize(("given", "lowest"), [(None, 0), (False, -3)])
def test_amounts_are_kept_at_or_above_zero(given, lowest):
    y = np.arange(60.0)[::-1] + np.random.default_rng(0).random(60) / 10
    model = forecaster("statistical", non_negative=given, quantiles=[0.1]).fit(y=y)
    for found in (model.predict(), model.predict_quantiles()):
        assert found.min() == lowest if given is None else found.min() < lowest


@pytest.mark.filterwarnings("ignore:No trial beat")
@pytest.mark.parametrize(
    "loss", ["msle", "mape", "poisson", "huber", "log_cosh", "smape", keras.losses.Huber(2.0)]
)
def test_baselines_have_a_score_under_every_loss(loss):
    y = np.random.default_rng(0).poisson(1 + 2 * (np.arange(120) % 7 == 0))
    board = forecaster("statistical", loss=loss).fit(y=y).leaderboard().set_index("trial")
    assert np.isfinite(board["score"][["last_value", "seasonal_naive", "1"]]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"season": 0}, "season must be at least 1"),
        ({"season": [7, 2.5]}, "season must be a whole number"),
        ({"non_negative": "yes"}, "True or False"),
        ({"point": "mode"}, "'mean'"),
        ({"point": "mean", "loss": "mae"}, "loss asks for the median"),
        ({"pretrained": True}, "no pretrained 'linear'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        forecaster("linear", **arguments).fit(y=np.arange(50.0))


@pytest.mark.slow
@only_tensorflow
@pytest.mark.nightly
def test_trees_counts_and_smoothing_are_exported_in_every_format(trees, tmp_path):
    """`export` itself runs what it wrote, and compares the answers."""
    smooth = forecaster("statistical", season=7).fit(y=MEANS[-147:] + np.arange(147) / 9)
    for number, model in enumerate((trees, smooth)):
        for name in ("saved", "model.onnx", "model.tflite"):
            model.export(path := tmp_path / f"{number}{name}")
            assert path.exists()


def test_a_search_is_not_resumed_under_another_point_or_bound(tmp_path):
    y = np.sin(np.arange(90) / 2) + 2 + np.random.default_rng(0).normal(0, 0.1, 90)
    for arguments in ({}, {}, {"point": "median"}, {"non_negative": False}):
        forecaster("linear", directory=tmp_path, **arguments).fit(y=y)
    assert len(list(tmp_path.glob("*/*/search.json"))) == 3


@pytest.mark.parametrize("idle_from", [0, 30])
@pytest.mark.filterwarnings("ignore:No trial beat")  # a baseline's bands have to hold too
def test_idle_series_do_not_narrow_the_bands_of_the_others(idle_from):
    rng, days = np.random.default_rng(0), pd.date_range("2023-01-01", periods=220)
    table = pd.DataFrame({"item": np.arange(16).repeat(220), "day": np.tile(days, 16)})
    is_idle = (table["item"] >= 8) & (table["day"] >= days[idle_from])
    table["units"] = np.where(is_idle, 0, rng.normal(60, 4, len(table)))
    model = forecaster("linear", quantiles=[0.1, 0.9], predict_until=2, **NAMES)
    found = model.fit(table[table["day"] < days[170]], "units").backtest(table, "units")
    found = found[~found["seen"] & (found["actual"] > 0)]
    low, high = (found[name] for name in found if "q0." in name)
    assert 0.74 < found["actual"].between(low, high).mean() < 0.87
