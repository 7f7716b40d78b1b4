"""The times that a forecaster gives to its steps, on every kind of calendar."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.tseries import offsets

import fastak as ak
from fastak.data import Specs, series
from tests.data.test_series import following, read

HOLIDAYS = offsets.CustomBusinessDay(holidays=["2023-05-01", "2023-06-20"])
INFERRED = [
    *(offsets.CustomBusinessDay(weekmask=week) for week in ("Mon Tue Wed Thu Fri Sat", "Tue Fri")),
    offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
    offsets.BusinessHour(),
    offsets.CustomBusinessHour(start="06:30", end="22:30", weekmask="Mon Tue Wed Thu Fri Sat"),
    offsets.CustomBusinessHour(start=("09:00", "14:00"), end=("12:00", "17:00")),
    offsets.LastWeekOfMonth(weekday=2),
    *("SMS", "SME", "BME", "BMS", "BQE", "BYS", "WOM-3FRI", "B", "W", "MS", "QE", "6h"),
]


def table(times):
    return pd.DataFrame({"when": times, "sold": np.sin(np.arange(len(times)))})


def next_times(times, **arguments):
    dataset = read(table(times), "sold", time_column="when", predict_until=4, **arguments)
    vars(dataset)["specs"] = Specs.from_json(json.loads(json.dumps(dataset.specs.to_json())))
    return list(following(dataset)["when"])


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("freq", INFERRED, ids=str)
def test_a_calendar_goes_on_as_pandas_has_it(freq, seed, named):
    """From any start, in any order, with a few rows absent, as times or as text."""
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("1990-01-01") + pd.Timedelta(days=rng.integers(3000))
    count = rng.integers(400, 450) if "Hour" in str(freq) else rng.integers(60, 120)
    times = pd.date_range(start, periods=count + 4, freq=freq)
    given = times[:-4].delete(rng.integers(1, count - 1, 3))
    given = given[rng.permutation(len(given))]
    found = next_times(given.astype(str) if seed else given, freq=freq if named else None)
    assert found == list(times[-4:])


def test_holidays_and_a_working_week_survive_saving(tmp_path):
    times = pd.date_range("2023-01-02", periods=122, freq=HOLIDAYS)
    arguments = {"models": ["linear"], "max_trials": 1, "seed": 0, "verbose": 0}
    model = ak.TimeseriesForecaster(predict_until=4, time_column="when", freq=HOLIDAYS, **arguments)
    model.fit(table(times[:-4]), "sold").save(tmp_path / "model")
    loaded = ak.load(tmp_path / "model")
    assert pd.Timestamp("2023-06-21") in times[-4:]
    assert list(loaded.predict()["when"]) == list(times[-4:])
    assert list(pd.date_range(times[0], times[-1], freq=loaded.freq)) == list(times)

    earlier = pd.date_range(end="2022-11-30", periods=60, freq=HOLIDAYS)
    assert loaded.predict(table(earlier))["when"][0] == pd.Timestamp("2022-12-01")
    with pytest.raises(ValueError, match=f"for {times[-4]} to .*future has no row in that time"):
        loaded.predict(future=pd.DataFrame({"when": pd.bdate_range("2023-09-01", periods=4)}))


@pytest.mark.parametrize(("freq", "form"), [("MS", "%Y%m"), ("D", "%Y%m%d"), ("B", "%Y%m%d")])
@pytest.mark.parametrize("kind", [int, str])
def test_dates_written_as_whole_numbers_are_dates(freq, form, kind):
    times = pd.date_range(end="2023-01-03", periods=64, freq=freq)
    assert next_times(times[:-4].strftime(form).astype(kind)) == list(times[-4:])


def test_other_whole_numbers_are_counted():
    assert next_times(np.arange(202301, 202361)) == [202361, 202362, 202363, 202364]
    days = np.arange(20240101, 20240131)
    assert next_times(days, column_types={"when": "numerical"})[1] == 20240132
    assert next_times(np.arange(45000, 45060), column_types={"when": "date"})[0] == pd.Timestamp(
        "2023-05-14"
    )


@pytest.mark.parametrize("step", ["15min", "1D", "250ms"])
def test_durations_stay_durations(step):
    times = pd.timedelta_range(0, periods=64, freq=step)
    assert next_times(times[:-4]) == list(times[-4:])
    assert next_times(list(map(str, times[:-4]))) == list(times[-4:])


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("freq", ["D", "5h"])
@pytest.mark.parametrize(
    "zone",
    ["Europe/Madrid", "Asia/Kolkata", "dateutil/Europe/London", "Australia/Sydney", "-03:30"],
)
def test_a_zone_from_any_source_holds_across_summer_time(zone, freq, as_text):
    if zone.startswith("dateutil") and pd.__version__.startswith("2.2."):
        pytest.skip("this pandas cannot make times in the zones of the newest dateutil")
    times = pd.date_range("2024-02-20", periods=304, freq=freq, tz=zone)
    found = next_times(times[:-4].astype(str) if as_text else times[:-4])
    assert list(map(str, found)) == list(map(str, times[-4:]))


@pytest.mark.parametrize("order", [slice(None, None, -1), np.r_[1, 0, 2:60]])
def test_an_index_of_times_has_to_rise(order):
    sold = pd.Series(np.arange(60.0), pd.date_range("2020-01-01", periods=60))
    with pytest.raises(ValueError, match="index of y do not rise"):
        read(None, sold.iloc[order])
    dataset = read(None, sold)
    history = series.History.from_arrays(dataset.history)
    with pytest.raises(ValueError, match="index of y do not rise"):
        series.for_forecasting(dataset.specs.inputs[0], history, None, sold.iloc[order], None)


@pytest.mark.parametrize("year", ["2203", "2032", "1923"])
def test_a_lone_far_off_date_is_named(year):
    days = list(pd.date_range("2023-01-01", periods=200).strftime("%Y-%m-%d"))
    days[100] = days[100].replace("2023", year)
    with pytest.raises(ValueError, match=f"the time {year}-04-11"):
        next_times(days)
    days[101] = days[101].replace("2023", year)
    with pytest.raises(ValueError, match=f"the time {year}-04-1[12]"):
        next_times(days)


def test_opening_hours_are_found_in_a_few_days():
    hours = offsets.CustomBusinessHour(start="08:00", end="20:00", weekmask="Mon Tue Wed Thu Sat")
    times = pd.date_range("2024-01-01 08:00", periods=100, freq=hours)
    assert next_times(times[:-4]) == list(times[-4:])


QUARTER_HOURS = pd.date_range("2024-01-01", periods=1000, freq="15min")


@pytest.mark.parametrize(
    ("times", "never"),
    [
        (QUARTER_HOURS[QUARTER_HOURS.hour // 8 == 1], "2024-01-01 16:00"),
        (pd.date_range("2024-01-01", periods=96, freq="h").strftime("%Y%m%d%H"), "2024010124"),
        (pd.date_range("2022-01-03", periods=104, freq="W").strftime("%G%V"), "202253"),
        (pd.date_range("2020-01-01", periods=91).strftime("%y%m%d"), "200132"),
        ([10 * year + quarter for year in range(2000, 2020) for quarter in (1, 2, 3, 4)], "20005"),
    ],
    ids=["opening", "hours", "weeks", "days", "quarters"],
)
def test_steps_that_never_have_a_row_are_named(times, never):
    with pytest.warns(UserWarning, match=f"never has a row for times such as {never}"):
        next_times(times)
    assert len(next_times(times, fill_gaps=0)) == 4


def test_the_advice_for_hours_as_numbers_works():
    times = pd.date_range("2024-01-01", periods=100, freq="h")
    numbers, options = times[:-4].strftime("%Y%m%d%H").astype(int), {"date_format": "%Y%m%d%H"}
    assert next_times(numbers, read_options=options) == list(times[-4:])


@pytest.mark.parametrize("seed", range(5))
def test_gaps_by_chance_are_not(seed):
    kept = np.random.default_rng(seed).random(1000) < 0.6
    kept[-1], kept[300:420] = True, False
    assert next_times(np.arange(1000)[kept])[0] == 1000
    assert next_times(QUARTER_HOURS[kept])[0] == QUARTER_HOURS[-1] + QUARTER_HOURS.freq


@pytest.mark.parametrize("zone", [None, "Europe/Madrid"])
@pytest.mark.parametrize("freq", ["D", "B", "MS", "h"])
def test_an_index_that_skips_a_step_leaves_a_gap(freq, zone):
    times = pd.date_range("2024-03-01", periods=90, freq=freq, tz=zone)
    read(None, pd.Series(np.arange(90.0), list(times)))
    dataset = read(None, pd.Series(np.arange(90.0), times).drop(times[40]))
    found = dataset.source.columns["y0"].values[:90, 0]
    np.testing.assert_array_equal(found, np.where(np.arange(90) == 40, np.nan, np.arange(90)))


def test_an_index_without_steps_is_named():
    seconds = np.random.default_rng(0).integers(1, 10_000, 90).cumsum()
    with pytest.warns(UserWarning, match="does not go in even steps"):
        assert (
            len(read(None, pd.Series(np.arange(90.0), pd.to_datetime(seconds, unit="s"))).source)
            == 90
        )


@pytest.mark.parametrize("order", [np.arange(60)[::-1], np.arange(60) % 30])
def test_dates_that_are_not_the_time_column_should_rise_too(order):
    rows = table(pd.date_range("2020-01-01", periods=60))
    read(rows, "sold")
    with pytest.raises(ValueError, match="do not rise.*time_column='when'"):
        read(rows.iloc[order], "sold")
    read(rows.iloc[order], "sold", column_types={"when": "date"})
