import numpy as np
import pandas as pd
import pytest

from fastak.data.specs._table import _in_two, days_and_seconds
from fastak.layers._tabular._columns import Bins, Calendar, Recentre, RobustScale
from fastak.layers._tabular._pairs import ColumnPairs
from tests.helpers import numpy


def adapted(layer, data):
    layer.build((None, *data.shape[1:]))
    layer.adapt(data)
    return layer


def test_the_calendar_agrees_with_pandas():
    seconds = np.random.default_rng(0).integers(-4e9, 8e9, 500)
    times = pd.DatetimeIndex([*pd.to_datetime(seconds, unit="s"), pd.Timestamp("2000-02-29"), None])
    found = numpy(Calendar()(days_and_seconds(times.to_numpy())[:, None]))
    wanted = np.stack([times.month, times.day, times.day_of_week, times.hour], axis=1)
    np.testing.assert_array_equal(np.floor(found[:, 1:5]), wanted)
    assert np.isnan(found[-1]).all()


def test_wide_numbers_keep_their_small_differences():
    pairs = _in_two(1.7e12 + np.arange(9.0))[:, None]
    assert np.diff(numpy(adapted(Recentre(), pairs)(pairs))[:, 0]).tolist() == [1] * 8


def test_scaling_ignores_outliers_and_is_finite_for_anything():
    numbers = np.random.default_rng(0).normal(300_000, 1000, (2000, 3)).astype("float32")
    numbers[:20, 0], numbers[:, 1], numbers[:, 2] = 1e30, 7, np.nan
    layer = adapted(RobustScale(), numbers)
    assert numpy(layer(numbers))[20:, 0].std() == pytest.approx(1, abs=0.05)
    odd = np.array([[np.nan] * 3, [3.4e38] * 3, [-3.4e38] * 3], "float32")
    assert numpy(layer(odd)) == pytest.approx(np.repeat([[0], [8], [-8]], 3, axis=1), abs=1e-3)


def test_bins_are_not_spent_on_one_common_value():
    numbers = np.r_[np.zeros(900), np.arange(1, 101)].astype("float32")[:, None]
    found = numpy(adapted(Bins(20), numbers)(numbers))[:, 0]
    assert (found[-1] - found[0]).sum() >= 13
    assert (np.diff(found.sum(1)[899:]) > 0).all()


def households(rows=500):
    """Rooms that go with the households, noise, a flag, and two columns that oppose each other."""
    rng = np.random.default_rng(0)
    homes, ratio, north = rng.lognormal(5, 1, rows), rng.uniform(3, 7, rows), rng.normal(size=rows)
    noise, west = rng.normal(size=rows), rng.normal(-north, 0.8)
    return np.c_[noise, homes * ratio, homes > 150, homes, north, west].astype("float32"), ratio


def test_pairs_hold_the_ratio_of_the_most_correlated_columns_first():
    numbers, ratio = households()
    layer = adapted(ColumnPairs(3), numbers)
    found = numpy(layer(numbers))
    assert numpy(layer.columns).tolist() == [1, 4, 0, 3, 5, 0]
    assert np.corrcoef(found[:, 0], np.log(ratio))[0, 1] > 0.98
    north, west = ((c - c.mean()) / c.std() for c in numbers.T[4:])
    np.testing.assert_allclose(found[:, [1, 4]], np.c_[north - west, north + west], atol=1e-4)
    assert not found[:, [2, 5]].any()


def test_pairs_pass_on_only_their_own_gaps_and_are_finite_for_anything_else():
    numbers = households()[0]
    numbers[::9, 1], numbers[5, 4], numbers[6, 3] = np.nan, 3.4e38, 0
    layer = adapted(ColumnPairs(3), numbers)
    odd = np.array([[np.nan, np.nan, 0, 1, 1, 1], [3.4e38] * 6, [-3.4e38] * 6, [0] * 6], "float32")
    found = numpy(layer(odd))
    assert np.argwhere(~np.isfinite(found)).tolist() == [[0, 0], [0, 3]]
    assert np.nanmax(np.abs(found)) <= 200


@pytest.mark.parametrize("column", [np.full(50, np.nan), np.ones(50), np.arange(50) - 9])
def test_a_copy_or_a_column_without_values_makes_no_pair(column):
    numbers = np.c_[column, 2 * column].astype("float32")
    assert not numpy(adapted(ColumnPairs(1), numbers)(numbers)).any()
