"""Sales as tills record them, the bands of each kind of item, and totals."""

import numpy as np
import pandas as pd
import pytest

import fastak as ak

DAYS = pd.date_range("2024-01-01", periods=330)
KINDS = ["live", "live", "live", "dead", "ended", "launched", "new", "young"]


def forecaster(**arguments):
    defaults = {"models": ["linear"], "max_trials": 1, "predict_until": 7, "seed": 0, "verbose": 0}
    return ak.TimeseriesForecaster(
        time_column="date", **defaults | {"series_column": "item"} | arguments
    )


def table(sold):
    items = np.repeat(np.arange(len(sold)), sold.shape[1])
    dates = np.tile(DAYS[: sold.shape[1]], len(sold))
    return pd.DataFrame({"item": items, "date": dates, "units": sold.ravel()})


def test_each_kind_of_item_gets_a_band_that_holds():
    rng = np.random.default_rng(0)
    means = rng.lognormal(4, 0.8, (240, 1)) * np.where(DAYS[:207].day_of_week >= 5, 1.4, 1)
    rows = table(means * rng.gamma(20, 1 / 20, means.shape))
    kind, day = np.take(KINDS, rows["item"] % 8), (rows["date"] - DAYS[0]).dt.days
    is_idle = (
        (kind == "dead") | (kind == "ended") & (day > 120) | (kind == "launched") & (day < 170)
    )
    rows = rows.assign(units=rows["units"] * ~is_idle, kind=kind, deal=day % 9 == 0)
    rows = rows[day >= rows["kind"].map({"new": 200, "young": 197}).fillna(0)]
    past, coming = (rows[side] for side in (rows["date"] < DAYS[200], rows["date"] >= DAYS[200]))
    model = forecaster(quantiles=[0.1, 0.9]).fit(past.drop(columns="kind"), "units")
    found = model.predict(future=coming[["item", "date", "deal"]]).set_axis(coming.index)
    inside = coming["units"].between(found["units_q0.1"], found["units_q0.9"])
    held, sums = inside.groupby(coming["kind"]).mean(), found.groupby(coming["kind"])["units"].sum()
    assert held[["live", "launched", "new", "young"]].between(0.7, 0.92).all()
    assert held[["dead", "ended"]].min() > 0.9
    assert sums[["dead", "ended"]].max() < 0.01 * sums["live"]
    assert sums["launched"] == pytest.approx(coming.query("kind == 'launched'")["units"].sum(), 0.1)


def test_a_till_has_no_rows_for_days_without_sales():
    sold = np.random.default_rng(0).poisson(0.45, (48, 300))
    sold[40:44, 150:] = sold[44:, :200] = 0  # four items end, and four start
    rows = table(sold).query("units > 0")
    with pytest.raises(ValueError, match="fill_gaps"):
        forecaster().fit(rows, "units")
    model = forecaster(fill_gaps=0).fit(rows[rows["date"] < DAYS[293]], "units")
    found = model.update(rows[rows["date"] >= DAYS[293]]).predict()
    assert list(found["date"]) == list(DAYS[300:307]) * 48
    means = found.groupby("item")["units"].mean()
    np.testing.assert_allclose([means[:40].mean(), means[44:].mean()], 0.45, rtol=0.2)
    assert means[40:44].max() < 0.1


@pytest.fixture(scope="module")
def chain():
    """Stores whose sales share their region's weather, and which a deal raises by a half."""
    rng = np.random.default_rng(0)
    weather, deals = rng.normal(1, 0.1, (3, 330)).repeat(12, axis=0), rng.random((36, 330)) < 0.1
    rows = table(rng.normal(rng.uniform(80, 200, (36, 1)) * weather * (1 + deals / 2), 10))
    store, item = divmod(rows["item"], 4)
    rows = rows.assign(store=store, item=item, region=np.take(list("NSW"), store // 3))
    rows = rows.assign(deal=deals.ravel(), noise=rng.random(len(rows)))
    roles = {"series_column": ["store", "item"], "static_columns": ["region"]}
    model = forecaster(quantiles=[0.1, 0.9], metrics=["wape"], **roles)
    later = rows[rows["date"] >= DAYS[230]]
    return model.fit(rows.drop(later.index), "units"), later


@pytest.mark.parametrize("by", ["total", "region", "store", ["region", "item"]])
def test_totals_add_up_and_their_bands_hold(chain, by):
    model, later = chain
    plan, names = later[later["date"] < DAYS[237]].drop(columns="units"), np.setdiff1d(by, "total")
    each = model.predict(future=plan).merge(plan)
    found = model.predict(future=plan, by=by)
    keys = [*(name for name in found if name in names), "date"]
    expected = each.groupby(keys, as_index=False)["units"].sum()
    pd.testing.assert_frame_equal(found[[*keys, "units"]], expected, check_dtype=False, rtol=1e-5)
    held = model.backtest(later, by=by)["in_band"]  # of 100 days, calibrated on 46
    assert held.mean() == pytest.approx(0.8, abs=0.06 + 0.06 / len(held))


def test_a_backtest_by_group_scores_the_sums(chain):
    model, later = chain
    rows = model.backtest(later, origins=9)
    sums = rows.groupby([rows["series"].str[0], "origin", "step"])[["actual", "forecast"]].sum()
    errors = (sums["actual"] - sums["forecast"]).abs().groupby(level=0).sum()
    found = model.backtest(later, origins=9, by="store")["wape"]
    np.testing.assert_allclose(found, errors / sums["actual"].groupby(level=0).sum(), rtol=1e-4)


def test_a_total_is_refused_for_other_columns_and_for_series_that_lag(chain):
    model, later = chain
    plan = later[later["date"] < DAYS[237]].drop(columns="units")
    with pytest.raises(ValueError, match="'total', 'store', 'item', 'region'"):
        model.predict(future=plan, by="deal")
    with pytest.raises(ValueError, match="has only 6 of the 7 latest"):
        model.predict(future=plan[:-1], by="total")


def test_a_total_leaves_out_a_series_that_ended_and_refuses_one_on_other_weekdays():
    rows = table(np.random.default_rng(0).normal(100, 1, (3, 280)))[::7]
    model = forecaster().fit(rows[(rows["item"] < 2) | (rows["date"] < DAYS[150])], "units")
    np.testing.assert_allclose(model.predict(by="total")["units"], 200, rtol=0.02)
    rows = rows.assign(date=rows["date"] + pd.to_timedelta(rows["item"], "D"))
    with pytest.raises(ValueError, match="at the same times"):
        forecaster().fit(rows, "units").predict(by="total")


def test_the_total_of_skewed_series_is_that_of_their_means():
    sold = 100 * np.random.default_rng(0).lognormal(0, 0.8, (40, 200))
    model = forecaster().fit(table(sold), "units")
    assert model.predict()["units"].mean() < 0.9 * sold.mean()  # these are medians
    assert model.predict(by="total")["units"].mean() == pytest.approx(40 * sold.mean(), 0.08)


def test_the_covariate_that_moves_sales_is_the_important_one(chain):
    model, later = chain
    found = model.feature_importance(later).set_index("column")["importance"]
    assert list(found.index[:1]) == ["deal"]
    assert found["deal"] > 20 * found[["noise", "region"]].abs().max()


def test_a_blend_leaves_out_the_family_that_cannot_see_a_peak():
    rng = np.random.default_rng(0)
    fair = np.arange(207) % 23 == 18
    rows = table(rng.normal(100 + 80 * fair, 10, (1, 207))).assign(fair=fair)
    model = forecaster(models=["statistical", "linear"], max_trials=2).fit(rows[:200], "units")
    found = model.predict(future=rows[200:].drop(columns="units"))["units"]
    np.testing.assert_allclose(found, 100 + 80 * fair[200:], atol=15)
