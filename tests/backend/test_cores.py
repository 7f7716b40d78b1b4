import time
import types

import numpy as np
import pytest
import threadpoolctl

import fastak as ak
from fastak.backend import _cores
from fastak.layers._estimators import _lightgbm


@pytest.mark.parametrize(
    ("cores", "share", "free"), [(2, 0.95, 2), (2, 0.67, 1), (2, 0.5, 1), (8, 0.8, 6)]
)
def test_free_cores_follow_from_the_share_of_time_that_the_process_gets(
    monkeypatch, cores, share, free
):
    ticks = types.SimpleNamespace(monotonic=time.monotonic)
    ticks.process_time = lambda: share * cores * time.monotonic()
    monkeypatch.setattr(_cores, "time", ticks)
    monkeypatch.setattr(_cores, "_PROBE_SECONDS", 0.2)
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    assert _cores._probe.__wrapped__(0) == free


def test_blas_has_one_thread_on_busy_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr(_cores, "free_cores", lambda: 1)
    with threadpoolctl.threadpool_limits(2, "blas"):
        with _cores.without_spinning():
            assert {
                own["num_threads"] for own in _cores._libraries().select(user_api="blas").info()
            } == {1}
        assert {
            own["num_threads"] for own in _cores._libraries().select(user_api="blas").info()
        } == {2}


def test_trees_are_the_same_on_any_number_of_threads(monkeypatch):
    x = np.random.default_rng(0).normal(size=(1500, 5))

    def fitted(threads):
        monkeypatch.setattr(_lightgbm, "_threads", lambda cells: next(threads))
        model = ak.StructuredDataRegressor(models=["trees"], max_trials=1, seed=0, verbose=0)
        return model.fit(x, x[:, 0] * x[:, 1], validation_split=0.3).predict(x)

    np.testing.assert_array_equal(fitted(iter([2] + [1] * 999)), fitted(iter([1] * 999)))
