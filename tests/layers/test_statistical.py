import numpy as np
import pytest
from keras import ops
from scipy import stats

from fastak.layers import CalibratedBands, Statistical
from fastak.layers._series import _smoothing
from tests.helpers import numpy

RNG = np.random.default_rng(0)
STEPS = np.arange(60.0)


def forecast(series, method="both", seasons=(), steps=6, **settings):
    windows = np.float32(series).reshape(-1, np.shape(series)[-1], 1)
    centre, scale = np.full((2, len(windows), 1, 1), 7, "float32")
    layer = Statistical(range(1, steps + 1), method, seasons, 1.0, **settings)
    return numpy(layer([windows, centre, scale]))[..., 0]


def test_the_matrices_give_what_the_recursion_gives_from_its_best_start():
    y = np.cumsum(RNG.normal(0.3, 1, 20))
    fit = _smoothing._fit(ops.array(np.r_[[np.nan] * 5, y][None], "float32"), trends=True)

    def recursion(level, trend, a, b, damping):
        errors = []
        for value in y:
            errors.append(value - level - damping * trend)
            level, trend = (
                level + damping * trend + a * errors[-1],
                damping * trend + b * errors[-1],
            )
        return np.array(errors), level, trend

    for number in (0, 14, 48, 89):
        own = fit.constants[number]
        base = recursion(0, 0, *own)[0]
        basis = np.transpose([base - recursion(*start, *own)[0] for start in np.eye(2)])
        _, *state = recursion(*np.linalg.lstsq(basis, base, rcond=None)[0], *own)
        found = [numpy(part)[0, number] for part in (fit.level, fit.trend)]
        np.testing.assert_allclose(found, state, atol=0.01)


def test_a_line_goes_on_damped_and_theta_takes_half_its_slope():
    line = 100 + 2 * STEPS + RNG.normal(0, 0.01, 60)
    np.testing.assert_allclose(forecast(line, "theta")[0], 218 + np.arange(1, 7), atol=0.3)
    np.testing.assert_allclose(forecast(line, "smoothing")[0], 218 + 2 * np.arange(1, 7), atol=1.5)


@pytest.mark.parametrize("level", [100, 0])
def test_seasons_are_continued_through_gaps(level):
    def values(t):
        return level + 9 * np.sin(t * np.pi / 2) + 5 * (t % 12 == 3)

    y = values(STEPS) + RNG.normal(0, 0.05, 60)
    y[[0, 1, 17, 40, 58]] = np.nan
    np.testing.assert_allclose(forecast(y, seasons=(4, 12))[0], values(STEPS[:6] + 60), atol=1)


def test_a_season_that_is_not_there_adds_little():
    found = forecast(RNG.normal(50, 1, (40, 60)), seasons=(12,), steps=12)
    assert found.std(axis=1).mean() < 0.5 * 5**-0.5  # half the noise of each phase's mean


@pytest.mark.parametrize("method", ["both", "intermittent"])
def test_every_series_gets_a_forecast_however_short_and_padding_changes_none(method):
    rows = np.full((5, 30), np.nan)
    rows[1, -1], rows[2, -2:], rows[3], rows[4, -12:] = 3, 5, 0, RNG.poisson(4, 12)
    found = forecast(rows, method, (4,), rate=0.1)
    np.testing.assert_allclose(found[:4], np.tile([[7], [3], [5], [0]], 6), atol=1e-3)
    np.testing.assert_allclose(found[4:], forecast(rows[4, -12:], method, (4,), rate=0.1), 1e-3)


def test_intermittent_demand_is_its_chance_times_its_size():
    y = np.where(RNG.random(400) < 0.2, RNG.integers(1, 9, 400), 0)
    chance, size = 0.2, 4.5
    for value in y:
        chance += 0.1 * ((value > 0) - chance)
        size += 0.1 * (value - size) * (value > 0)
    assert forecast(y, "intermittent", rate=0.1)[0] == pytest.approx(chance * size, 1e-3)


def test_small_counts_get_the_quantiles_of_a_negative_binomial():
    means, levels = np.float32([0, 0.05, 0.7, 6, 33]), [0.1, 0.5, 0.95]
    layer = CalibratedBands(levels, [[0, 0, 0]], True, [[0.1, 0.3]])
    found = numpy(layer(np.tile(means[:, None, None, None], 4)))[:, 0, 0]
    excess = 0.3 + 0.1 * means[1:, None]
    expected = stats.nbinom.ppf(levels, means[1:, None] / excess, 1 / (1 + excess))
    np.testing.assert_array_equal(found, np.c_[means, np.r_[[[0, 0, 0]], expected]])
