"""New rows find their series and their place in time."""

import numpy as np
import pandas as pd
import pytest

import fastak as ak

QUICK = {"predict_until": 7, "models": ["linear"], "max_trials": 1, "seed": 0, "verbose": 0}
DAYS = pd.date_range("2024-01-01", periods=160)
WEEKS = pd.Series(50.0 + 10 * (DAYS.day_of_week == 5), DAYS)
WEEKS += np.random.default_rng(0).normal(0, 0.3, 160)
pytestmark = pytest.mark.filterwarnings("ignore:No trial beat")


def panel(*labels, days=slice(140)):
    parts = (pd.DataFrame({"id": x, "y": WEEKS[days] * n}) for n, x in enumerate(labels, 1))
    return pd.concat(parts).rename_axis("day").reset_index()


def forecaster(**more):
    return ak.TimeseriesForecaster(time_column="day", series_column="id", **QUICK, **more)


@pytest.mark.parametrize("start", [137, 140, 142], ids=["overlap", "next", "gap"])
def test_an_index_of_dates_places_new_rows(start, tmp_path):
    ak.TimeseriesForecaster(**QUICK).fit(y=WEEKS[:140].drop(DAYS[[30, 133]])).save(tmp_path / "m")
    found = ak.load(tmp_path / "m").update(y=WEEKS[start:146]).predict()
    np.testing.assert_allclose(found[:, 0], WEEKS[146:153], atol=3)


def test_an_index_may_hold_the_series_and_the_time():
    rows = panel("a", "b").set_index(["id", "day"])
    with pytest.raises(ValueError, match="index of y.*series_column"):
        ak.TimeseriesForecaster(**QUICK).fit(y=rows)
    model = forecaster().fit(rows, "y")
    found = model.update(panel("a", "b", days=slice(140, 143)).set_index(["id", "day"])).predict()
    np.testing.assert_allclose(found["y"], np.r_[WEEKS[143:150], 2 * WEEKS[143:150]], atol=3)


def test_targets_pair_with_a_long_table_by_their_index():
    rows = panel("a", "b")
    found = forecaster().fit(rows.drop(columns="y"), rows["y"].sort_values()).predict()
    np.testing.assert_allclose(found["y"][:7], WEEKS[140:147], atol=3)


@pytest.mark.parametrize(
    "labels", [("1.10", "2.50", "1.1"), ("007", "12", "7"), ("NA", "EU", "1e3")]
)
def test_labels_stay_as_the_file_has_them(labels, tmp_path):
    panel(*labels).to_csv(tmp_path / "old.csv", index=False)
    panel(labels[0], days=slice(140, 141)).to_csv(tmp_path / "new.csv", index=False)
    found = forecaster().fit(tmp_path / "old.csv", "y").update(tmp_path / "new.csv").predict()
    starts = found.groupby("id")["day"].min().to_dict()
    assert starts == {labels[0]: DAYS[141], labels[1]: DAYS[140], labels[2]: DAYS[140]}


def test_a_near_label_and_a_far_time_are_refused():
    model = forecaster().fit(panel("west", "007"), "y")
    new = panel("west", "007", days=slice(140, 142))
    for label, known in (("West", "west"), (7, "007")):
        with pytest.raises(ValueError, match=f"series '{label}', and the history has '{known}'"):
            model.update(new.replace({"id": {known: label}}))
    with pytest.raises(ValueError, match="future has the series 'West'"):
        model.predict(future=model.future_frame().replace({"id": {"west": "West"}}))
    with pytest.raises(ValueError, match="Row 3 of the new data, at 2042-05-21"):
        model.update(new.assign(day=[*new["day"][:3], pd.Timestamp("2042-05-21")]))
    assert set(model.predict()["day"]) == set(DAYS[140:147])
    assert "east" in set(model.update(panel("east", days=slice(130, 141))).predict()["id"])


def test_counts_without_zeros_need_to_say_what_an_absent_row_is():
    rows = panel("a", "b").assign(y=np.random.default_rng(0).poisson(1, 280)).query("y > 0")
    with pytest.raises(ValueError, match='fill_gaps=0.*fill_gaps="unknown"'):
        forecaster().fit(rows, "y")
    zeros, unknown = (forecaster(fill_gaps=x).fit(rows, "y").predict() for x in (0, "unknown"))
    assert zeros["y"].mean() == pytest.approx(1, abs=0.3)
    assert unknown["y"].mean() >= 1
