"""Forecasts that know the time of year and the holidays."""

import datetime
import pickle

import holidays
import numpy as np
import pandas as pd
import pytest

import fastak as ak
from tests.helpers import only_tensorflow, real_data

ROLES = {"time_column": "date", "series_column": "item", "seed": 0, "verbose": 0}
DAYS = pd.date_range("2022-01-01", "2025-05-31")
WEEK = np.where(DAYS.day_of_week >= 5, 1.4, 1)
CHRISTMAS = (DAYS.month == 12) & (DAYS.day >= 18) & (DAYS.day <= 24)
GOOD_FRIDAYS = pd.to_datetime(["2022-04-15", "2023-04-07", "2024-03-29", "2025-04-18"])
EASTER = 1 - DAYS.isin(GOOD_FRIDAYS) + DAYS.isin(GOOD_FRIDAYS - pd.Timedelta(days=1))


def sales(means, days=DAYS):
    sold = np.random.default_rng(0).poisson(means)
    items = np.repeat(np.arange(len(sold)), len(days))
    return pd.DataFrame({"item": items, "date": np.tile(days, len(sold)), "units": sold.ravel()})


def forecaster(family="linear", **arguments):
    defaults = {"models": [family], "max_trials": 1, "predict_until": 14, **ROLES}
    return ak.TimeseriesForecaster(**defaults | arguments)


def totals(model, means, days=DAYS):
    """The forecast's daily sums, and the true ones."""
    found = model.predict().groupby("date")["units"].sum()
    return found.to_numpy(), means[:, days.isin(found.index)].sum(0)


@pytest.mark.parametrize("family", ["statistical", "linear", "trees"])
def test_the_week_before_christmas_doubles_as_it_did_twice_before(family):
    means = np.linspace(3, 30, 40)[:, None] * WEEK * (1 + CHRISTMAS)
    model = forecaster(family).fit(sales(means).query("date <= '2024-12-14'"), "units")
    assert model.leaderboard()["trial"][0] == "1"
    np.testing.assert_allclose(*totals(model, means), rtol=0.15)


def test_much_data_keeps_only_the_effects_that_it_has(monkeypatch):
    monkeypatch.setattr("fastak.data.series.dates._effects._MAX_KEPT", 50_000)
    levels, past = np.full((60, 1), 200), "date <= '2024-12-14'"
    assert forecaster().fit(sales(levels * WEEK).query(past), "units")._spec.dates is None
    model = forecaster().fit(sales(means := levels * (1 + CHRISTMAS)).query(past), "units")
    assert len(model._history.rows) < 60 * 400
    np.testing.assert_allclose(*totals(model, means), rtol=0.15)


@pytest.mark.slow
def test_weekly_stores_beat_the_same_week_last_year_within_their_band():
    rows = pd.read_csv(real_data("walmart/weekly.csv"), parse_dates=["Date"], dayfirst=True)
    rows = rows.rename(columns={"Store": "item", "Date": "date", "Weekly_Sales": "units"})
    rows = rows[["item", "date", "Holiday_Flag", "units"]]
    coming = rows[rows["date"].between("2011-11", "2012-01-27")].reset_index(drop=True)
    how = {"predict_until": 13, "quantiles": [0.1, 0.9], "pretrained": False, "max_trials": 3}
    model = ak.TimeseriesForecaster(**how, **ROLES).fit(rows[rows["date"] < "2011-11"], "units")
    found = model.predict(future=coming.drop(columns="units"))
    assert model.season_ == 52
    assert (found["units"] - coming["units"]).abs().sum() < 0.055 * coming["units"].sum()
    assert 0.72 < coming["units"].between(found["units_q0.1"], found["units_q0.9"]).mean() < 0.88


def test_a_signed_series_with_an_index_follows_its_year_from_under_two_cycles():
    wave = pd.Series(10 * np.sin(2 * np.pi * DAYS.day_of_year / 365.25), DAYS)
    y = (wave + np.random.default_rng(0).normal(0, 1, len(DAYS)))[:"2023-05-31"]
    model = ak.TimeseriesForecaster(predict_until=60, max_trials=2, seed=0, verbose=0).fit(y=y)
    assert np.abs(model.predict()[:, 0] - wave["2023-06":][:60]).mean() < 2  # it falls by 10


def test_a_spike_in_one_of_several_years_does_not_come_again():
    means = 50 * WEEK * (1 + 5 * (DAYS == "2024-03-06"))[None]
    model = forecaster().fit(sales(means).query("date < '2025-03'"), "units")
    np.testing.assert_allclose(*totals(model, means), rtol=0.15)


def test_a_year_ahead_has_christmas_in_it_and_gives_nothing_away():
    means = np.linspace(20, 60, 8)[:, None] * (1 + CHRISTMAS)
    weeks = means[:, 2:1094].reshape(8, -1, 7).sum(-1), DAYS[2:1094:7]
    rows = sales(*weeks)
    model = forecaster("trees", predict_until=52).fit(rows.query("date < '2024-03'"), "units")
    found, true = totals(model, *weeks)
    assert found[len(true) - 2 : len(true)].sum() == pytest.approx(true[-2:].sum(), 0.1)
    changed = rows.assign(units=rows["units"].where(rows["date"] <= "2023-06-05", 900))
    first, second = (model.backtest(x, origins=["2023-06-05"]) for x in (rows, changed))
    np.testing.assert_allclose(first["forecast"], second["forecast"], rtol=1e-4)


@pytest.fixture(scope="module")
def easter():
    means = np.linspace(5, 50, 12)[:, None] * WEEK * EASTER
    rows = sales(means).query("date < '2025-04-10'")
    return forecaster(holidays="DE-BY", quantiles=[0.1, 0.9]).fit(rows, "units"), rows, means


def test_a_moving_feast_and_the_day_before_are_forecast_on_their_own_dates(easter):
    model, rows, means = easter
    found, true = totals(model, means)
    np.testing.assert_allclose(found, true, rtol=0.1, atol=0.05 * true.mean())
    last_year = model.predict(rows.query("date < '2025-03-22'")).groupby("date")["units"].sum()
    np.testing.assert_allclose(last_year, means[:, DAYS.isin(last_year.index)].sum(0), rtol=0.1)


def test_a_new_item_shares_the_others_holidays(easter):
    model, rows, _ = easter
    new = rows.query("item == 11 and date > '2025-02'").assign(item=99)
    found = model.predict(new).set_index("date")["units"]
    np.testing.assert_allclose(found["2025-04-16":"2025-04-18"], [50, 100, 0], atol=12)


def test_a_band_is_wider_at_a_peak_even_for_its_size(easter):
    found = easter[0].predict().query("item == 11").set_index("date")
    widths = (found["units_q0.9"] - found["units_q0.1"]) / found["units"]
    assert widths["2025-04-17"] > widths["2025-04-16"]


def test_some_validation_origins_lie_a_year_before_the_forecast(easter):
    model, rows, _ = easter
    dataset = model._read(model._graph(), rows, "units", splitting=ak.data.Splitting())
    (fold,) = dataset.folds
    back = (len(rows) // 12 - 1) - fold.validation % (len(rows) // 12)
    assert 364 in back
    assert np.abs(fold.train[:, None] - fold.validation[back == 364]).min() >= 14


def test_a_forecast_does_not_depend_on_what_comes_after_its_origin(easter):
    model, rows, _ = easter
    for origin in ("2022-09-01", "2023-01-10", "2024-03-25"):
        changed = rows.assign(units=rows["units"].where(rows["date"] <= origin, 500))
        first, second = (model.backtest(x, origins=[origin])["forecast"] for x in (rows, changed))
        np.testing.assert_allclose(first, second, rtol=1e-4)
    with pytest.warns(UserWarning, match="sees only"):
        alone = model.predict(rows[rows["date"].between("2022-01-02", origin)])
    later = model.backtest(rows[rows["date"] > "2022-01-01"], origins=[origin])
    np.testing.assert_allclose(alone["units"], later["forecast"], rtol=1e-3)


def test_a_saved_model_finds_later_holidays_after_an_update(easter, tmp_path):
    _, rows, means = easter
    forecaster(holidays="DE").fit(rows.query("date < '2024-10'"), "units").save(tmp_path / "model")
    model = ak.load(tmp_path / "model").update(rows.query("date >= '2024-10'"))
    found, true = totals(pickle.loads(pickle.dumps(model)), means)
    np.testing.assert_allclose(found, true, rtol=0.1, atol=0.05 * true.mean())


NAMED = pd.DataFrame({"name": "Good Friday", "day": GOOD_FRIDAYS})


@pytest.mark.parametrize(
    "given",
    [
        list(GOOD_FRIDAYS.strftime("%Y-%m-%d")),
        list(GOOD_FRIDAYS.date),
        GOOD_FRIDAYS.to_numpy(),
        GOOD_FRIDAYS.tz_localize("Asia/Tokyo"),
        NAMED,
        NAMED.set_index("day")["name"],
        holidays.country_holidays("DE", years=range(2022, 2026)),
    ],
    ids=["text", "dates", "array", "zoned", "table", "series", "dict"],
)
def test_holidays_of_ones_own_are_taken_in_any_form_and_saved(given, tmp_path):
    rows = sales(200 * EASTER[None]).query("date < '2025-04-10'")
    forecaster(holidays=given).fit(rows, "units").save(tmp_path / "model")
    model = ak.load(tmp_path / "model").retrain(rows, "units")
    found = model.predict().set_index("date")["units"]["2025-04-16":"2025-04-18"]
    np.testing.assert_allclose(found, [200, 400, 0], atol=40)


def test_a_holiday_that_was_never_seen_is_taken_to_be_like_the_others():
    days = pd.date_range("2024-01-01", "2024-12-31")
    is_off = days.isin(pd.to_datetime(list(holidays.country_holidays("US", years=2024))))
    means = np.linspace(50, 90, 6)[:, None] * np.where(is_off, 0.4, 1)
    model = forecaster(holidays="US").fit(sales(means, days).query("date < '2024-11-20'"), "units")
    np.testing.assert_allclose(*totals(model, means, days), rtol=0.2)


def test_months_learn_from_the_number_of_their_holidays():
    months = pd.date_range("2005-01", "2024-12", freq="MS")
    off = pd.to_datetime(list(holidays.country_holidays("DE", years=range(2005, 2025))))
    means = 5000 - 400 * off.to_period("M").value_counts().reindex(months.to_period(), fill_value=0)
    rows = sales(means.to_numpy()[None], months).query("date < '2024'")
    model = forecaster(holidays="DE", predict_until=6).fit(rows, "units")
    np.testing.assert_allclose(*totals(model, means.to_numpy()[None], months), rtol=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"holidays": "Narnia"}, "not a code of the holidays package"),
        ({"holidays": "DE-XY"}, "DE-XY"),
        ({"holidays": 3}, "a code, dates or a table"),
        ({"holidays": []}, "no dates"),
        ({"holidays": ["2024-01-01", "soon"]}, "no date in row 1"),
        ({"holidays": NAMED.assign(until=GOOD_FRIDAYS)}, "a column of dates"),
        ({"holidays": "US", "time_column": "number"}, "holidays needs dates"),
        ({"holidays": "US", "time_column": None, "series_column": None}, "needs time_column"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not dates")
def test_bad_holidays_are_refused(arguments, message):
    rows = sales(np.full((1, 90), 20), DAYS[:90]).assign(number=range(90))
    with pytest.raises((TypeError, ValueError), match=message):
        forecaster(**arguments).fit(rows, "units")


def test_a_plot_marks_holidays_and_events():
    rows = sales(50 * EASTER[None]).assign(deal=DAYS.day == 15, price=np.cos(np.arange(len(DAYS))))
    model = forecaster(holidays="DE").fit(rows.query("date < '2025-04-10'"), "units")
    (axes,) = model.plot_forecast(
        future=rows.query("date >= '2025-04-10'").drop(columns="units")
    ).axes
    marks = {x.get_label(): [int(s[0, 0]) for s in x.get_segments()] for x in axes.collections}
    days = {
        k: [datetime.date(1970, 1, 1) + datetime.timedelta(n) for n in v] for k, v in marks.items()
    }
    assert {name: [f"{day:%m-%d}" for day in own] for name, own in days.items()} == {
        "holiday": ["04-18", "04-21"],
        "deal": ["02-15", "03-15", "04-15"],
    }
    assert [text.get_text() for text in axes.texts] == ["Good Friday", "Easter Monday"]


def test_months_on_the_30th_keep_their_day():
    days = pd.DatetimeIndex(
        [pd.Timestamp("2010-01-30") + pd.DateOffset(months=n) for n in range(104)]
    )
    rows = sales(np.full((1, 100), 20), days[:100])
    assert list(forecaster(predict_until=4).fit(rows, "units").predict()["date"]) == list(
        days[100:]
    )


@pytest.mark.slow
@pytest.mark.nightly
@only_tensorflow
@pytest.mark.parametrize("name", ["saved", "model.onnx", "model.tflite"])
def test_dates_are_exported_in_every_format(easter, tmp_path, name):
    """`export` itself runs what it wrote, and compares the answers."""
    easter[0].export(tmp_path / name)
    assert (tmp_path / name).exists()
