import numpy as np
import pandas as pd
import pytest

from fastak.data.specs._table import _in_two, days_and_seconds
from fastak.layers._tabular._columns import Bins, Calendar, Recentre, RobustScale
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
