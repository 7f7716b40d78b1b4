"""Solvers' large products on a GPU."""

import numpy as np
import pytest

import fastak as ak
from fastak.backend import GpuMatrix, _matrices, gpu_pays
from tests.helpers import clusters


def test_products_are_numpys_and_survive_a_fault(monkeypatch):
    def check():
        np.testing.assert_allclose(held @ right, x @ right, atol=1e-4)
        np.testing.assert_allclose(held.T @ left, x.T @ left, atol=1e-4)

    def fail(message):
        def compiled(transposed):
            raise RuntimeError(message)

        monkeypatch.setattr(_matrices, "_compiled", compiled)

    rng = np.random.default_rng(0)
    x, right, left = (rng.normal(size=s).astype("float32") for s in ((700, 9), (9, 3), (700, 3)))
    held = GpuMatrix(x)
    check()
    fail("a bug")
    with pytest.raises(RuntimeError, match="a bug"):
        check()
    fail("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes.")
    check()


def test_only_large_problems_go_to_the_gpu(monkeypatch):
    monkeypatch.setattr(_matrices, "free_cores", lambda: 2)
    assert gpu_pays((8000, 768), 77, 200)
    assert not gpu_pays((800, 768), 2, 200)
    assert not gpu_pays((10**6, 10), 1, 200)


@pytest.mark.usefixtures("pretend_gpu")
@pytest.mark.parametrize("family", ["linear", "kernel", "ridge"])
def test_a_model_is_the_same_wherever_it_is_solved(family, monkeypatch):
    def answers(on_gpu):
        monkeypatch.setattr("fastak.layers._estimators._base.gpu_pays", lambda *shape: on_gpu)
        settings = {"max_trials": 1, "seed": 0, "verbose": 0}
        if family == "ridge":
            y = np.sin(np.arange(300) / 3) + np.random.default_rng(0).normal(0, 0.1, 300)
            model = ak.TimeseriesForecaster(predict_until=4, models=["linear"], **settings)
            return np.asarray(model.fit(y=y).predict(), float)
        x, y = clusters(300, noise=1.0)
        model = ak.StructuredDataClassifier(models=[family], **settings)
        return model.fit(x, y, validation_split=0.25).predict_proba(x)

    used, compiled = [], _matrices._compiled
    monkeypatch.setattr(_matrices, "_compiled", lambda flag: used.append(flag) or compiled(flag))
    on_host = answers(False)
    assert not used
    np.testing.assert_allclose(answers(True), on_host, atol=5e-3)
    assert used
