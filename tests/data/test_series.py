"""From series to windows and splits, without any training."""

import dataclasses
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fastak.backend import framework
from fastak.data import Specs, Splitting, series
from fastak.data.series._season import detect_season
from fastak.training.device import _columns
from tests.helpers import numpy


def read(x, y, splitting=None, validation_data=None, **given):
    fields = dict.fromkeys(field.name for field in dataclasses.fields(series.Request))
    request = series.Request(**fields | {"predict_from": 1, "seconds": np.inf} | given)
    return series.read_series(x, y, request, splitting=splitting, validation_data=validation_data)


def following(dataset):
    history = series.History.from_arrays(dataset.history)
    return series.future_rows(dataset.specs.inputs[0], history, None, None)


def test_windows_hold_the_right_rows_on_the_host_and_on_the_device():
    frame = pd.DataFrame({"id": [2] * 6 + [10] * 3, "t": [0, 1, 2, 4, 5, 6, 3, 4, 5]})
    frame = frame.assign(
        y=frame["id"] * 100 + frame["t"], known=frame["t"] * 0.5, kind=[*"abcabcabc"]
    )
    where = {"time_column": "t", "series_column": "id", "past_columns": ["kind"]}
    dataset = read(frame[::-1], "y", lookback=3, predict_from=2, predict_until=3, **where)
    rows = np.array(
        [0, 4, 7], "int32"
    )  # the times 0 and 4 of the first series, and 3 of the second
    found, gap = dataset.source.take(rows), np.nan
    np.testing.assert_array_equal(
        found["x0past_targets"][..., 0], [[gap, gap, 200], [202, gap, 204], [gap, gap, 1003]]
    )
    np.testing.assert_array_equal(found["y0"][:, :2, 0], [[202, gap], [206, gap], [1005, gap]])
    np.testing.assert_array_equal(found["x0known_numbers"][1, :, 0], [1, gap, 2, 3, gap])
    assert bytes(found["x0past_categories"][1, :, 0, 0]) == b"c\0a"
    for name, column in _columns.place(dataset.source).items():
        np.testing.assert_array_equal(
            numpy(_columns.take(column, framework.to_device(rows))), found[name]
        )


def test_memory_does_not_grow_with_lookback():
    y, peaks = np.sin(np.arange(30_000.0)), []
    for lookback in (2, 2000):
        tracemalloc.start()
        read(None, y, Splitting(), lookback=lookback)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_no_training_target_is_as_late_as_a_validation_target():
    frame = pd.concat(pd.DataFrame({"id": n, "t": np.arange(n, 100)}) for n in (0, 30, 95))
    dataset = read(
        frame.assign(y=frame["t"]),
        "y",
        Splitting(),
        time_column="t",
        series_column="id",
        predict_until=5,
    )
    (fold,) = dataset.folds
    trained, scored = (dataset.targets(rows)[0][:, :-2] for rows in (fold.train, fold.validation))
    assert np.nanmax(trained) + 1 == np.nanmin(scored) == 83
    assert np.nanmax(dataset.targets(dataset.unsplit().folds[0].train)[0][:, :-2]) == 99


@pytest.mark.parametrize(
    ("freq", "zone"),
    [(freq, None) for freq in ("15min", "D", "B", "W-SUN", "MS", "ME", "QS", "YE")]
    + [("h", "Europe/Zurich"), ("D", "Europe/Zurich")],
)
def test_the_step_is_inferred_despite_gaps_and_goes_on_rightly(freq, zone):
    times = pd.date_range("2024-03-29", periods=60, freq=freq, tz=zone)
    frame = pd.DataFrame({"when": times[:55], "y": np.arange(55.0)}).drop([3, 20, 21])
    dataset = read(frame.sample(frac=1, random_state=0), "y", time_column="when", predict_until=5)
    assert len(dataset.source) == 55
    assert list(following(dataset)["when"]) == list(times[55:])
    assert Specs.from_json(dataset.specs.to_json()) == dataset.specs


def test_absent_rows_take_fill_gaps_and_marked_ones_stay_missing():
    frame = pd.DataFrame(
        {"t": [0, 1, 3, 4, 5], "y": [5, -1, 7, 8, np.nan], "deal": [0, 0, 1, 0, 1]}
    )
    dataset = read(frame, "y", time_column="t", fill_gaps=0, missing_values=[-1], lookback=4)
    found = dataset.source.take(np.array([3]))
    np.testing.assert_array_equal(found["x0past_targets"].ravel(), [5, np.nan, 0, 7])
    assert following(dataset).to_dict("list") == {"t": [5], "deal": [1]}


@pytest.mark.parametrize("period", [1, 4, 7, 12, 24, 52])
def test_the_season_is_detected(period):
    rng, steps = np.random.default_rng(period), np.arange(max(12 * period, 200))
    values = 3 * np.sin(2 * np.pi * steps / period) + 0.01 * steps + rng.normal(0, 0.2, len(steps))
    values[rng.random(len(steps)) < 0.1] = np.nan
    assert detect_season([values]) == period


@pytest.mark.parametrize(
    ("freq", "periods", "expected"),
    [("D", [7], (7,)), ("h", [24, 168], (24, 168)), ("MS", [], (12,)), ("D", [11], (11,))],
)
def test_the_calendar_gives_the_seasons_unless_the_data_shows_others(freq, periods, expected):
    rng, steps = np.random.default_rng(0), np.arange(900)
    y = rng.normal(size=900) + sum(rng.normal(0, 3, period)[steps % period] for period in periods)
    frame = pd.DataFrame({"t": pd.date_range("1950", periods=900, freq=freq), "y": y})
    assert read(frame, "y", time_column="t").specs.inputs[0].all_seasons == expected
    assert read(frame, "y", time_column="t", season=[9, 3]).specs.inputs[0].all_seasons == (3, 9)


DAYS = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30), "y": np.arange(30.0)})


@pytest.mark.parametrize(
    ("x", "y", "given", "message"),
    [
        (
            None,
            np.ones(312),
            {"lookback": 400, "predict_until": 10},
            "at least 410 rows, but y has 312",
        ),
        (
            None,
            np.ones(50),
            {"predict_from": 5, "predict_until": 2},
            "predict_until=2 is before predict_from=5",
        ),
        (None, [1, np.inf, 3], {}, "infinity.*row 1"),
        (None, np.full(9, np.nan), {}, "no known value"),
        (None, np.ones(50), {"quantiles": [10, 90]}, "between 0 and 1"),
        (np.ones((5, 2)), np.ones(9), {}, "y has 9 rows, but x has only 5"),
        (
            DAYS.iloc[[0, 1, 2, 2]],
            "y",
            {"time_column": "day"},
            "several rows for the time 2024-01-03",
        ),
        (DAYS, "y", {"time_column": "day", "freq": "2D"}, "steps of 2 days.*2024-01-02"),
        (DAYS, "y", {"time_column": "date"}, "'date'"),
        (DAYS.assign(day=DAYS["day"].where(DAYS["y"] != 4)), "y", {"time_column": "day"}, "row 4"),
        (DAYS, "y", {"series_column": "day"}, "needs time_column"),
    ],
)
def test_bad_series_are_refused_with_the_numbers(x, y, given, message):
    with pytest.raises(ValueError, match=message):
        read(x, y, **given)


def test_series_too_long_for_the_time_limit_keep_their_last_year(monkeypatch):
    monkeypatch.setattr("fastak.data.series._recent._WHOLE_ROWS", 900)
    days = pd.date_range("2021-01-01", periods=900)
    frame = pd.concat(pd.DataFrame({"id": n, "day": days[: 900 - n]}) for n in range(10))
    frame = frame.assign(y=np.arange(len(frame))).sample(frac=1, random_state=0)
    roles = {"time_column": "day", "series_column": "id"}
    with pytest.warns(UserWarning, match="of the 8,955 rows"):
        dataset = read(frame, "y", seconds=1e-3, **roles)
    assert len(dataset.source) == 9 * 401 + 900 - frame["id"].iloc[0]
    whole = read(frame, "y", seconds=1, **roles)
    assert len(whole.source) == len(frame)
    pd.testing.assert_frame_equal(following(dataset), following(whole))


def test_a_new_history_may_spell_its_columns_in_another_case():
    frame = pd.DataFrame({"day": pd.date_range("2024", periods=40), "units": np.arange(40.0)})
    dataset = read(frame[:30], "units", time_column="day")
    spec, history = dataset.specs.inputs[0], series.History.from_arrays(dataset.history)
    found = series.future_rows(spec, history, frame.rename(columns=str.upper), None)
    assert list(found["day"]) == [pd.Timestamp("2024-02-10")]
