"""Whole fits on a GPU. `make test-gpu` runs them on a real one, and elsewhere one is pretended."""

import json
import os

import numpy as np
import pandas as pd
import pytest

import fastak as ak
from fastak.backend import Gpu, framework
from tests import broken_cudnn
from tests.helpers import QUICK, clusters, gradients, run_python, small, stripes

only_real = pytest.mark.skipif("FASTAK_TEST_GPU" not in os.environ, reason="needs a GPU")
ON_CPU = """
import sys, numpy, fastak
print(fastak.load(sys.argv[1]).predict_proba(numpy.load(sys.argv[2])).tolist())
"""
WITH_BROKEN_CUDNN = """
import json, warnings, fastak as ak
from tests.helpers import QUICK, small, stripes
x, y = stripes(shape=(12, 8))
with warnings.catch_warnings(record=True, action="always") as heard:
    models = [small(block, learning_rate=0.02) for block in (ak.ConvBlock(), ak.RNNBlock())]
    found = [(m.fit(x / 255, y, **QUICK).kernels_, m.score(x / 255, y) > 0.9) for m in models]
print(json.dumps([found, sum(w.category is ak.FallbackWarning for w in heard)]))
"""


@pytest.fixture(autouse=True)
def _gpu(monkeypatch):
    if not framework.gpus():
        monkeypatch.setattr(framework, "gpus", lambda: [Gpu("Pretend GPU", (9, 0))])


@pytest.mark.parametrize("kernels", ["auto", "cudnn"])
def test_airbench_learns_in_half_precision(kernels, monkeypatch):
    monkeypatch.setattr("fastak.backend.fallback._manager._MIN_FLOPS_FOR_HALF_PRECISION", 1)
    block, inputs = ak.ImageBlock(augment=False), ak.ImageInput()
    block.airbench_filters = 8
    model = ak.AutoModel(inputs, ak.ClassificationHead()(block(inputs)), max_trials=1, seed=0)
    x, y = stripes(shape=(17, 17))
    assert model.set_params(kernels=kernels).fit(x, y, verbose=0, **QUICK).score(x, y) > 0.9


def test_trees_say_that_they_need_no_kernels():
    x, y = clusters()
    model = ak.StructuredDataClassifier(models=["trees"], max_trials=1, seed=0, verbose=0)
    assert model.fit(pd.DataFrame(x), y).kernels_ == "none"


def test_trials_without_folds_are_stacked(monkeypatch):
    widths, vectorize = set(), framework.vectorize

    def watched(function, arguments):
        widths.add(arguments[0][0].shape[0])
        return vectorize(function, arguments)

    monkeypatch.setattr(framework, "vectorize", watched)
    x, y = clusters(1200, noise=0.5)
    model = small(learning_rate=None, max_trials=8).fit(x, y, **QUICK)
    assert model.score(x, y) > 0.7
    assert min(widths, default=2) > 1
    assert bool(widths) == framework.can_stack(gpu=True, convolutions=False)


@only_real
def test_predictions_are_the_cpus(tmp_path, monkeypatch):
    x, y = gradients(side=80)  # which are resized
    model = ak.ImageClassifier(pretrained=False, max_trials=1, seed=0, verbose=0)
    model.fit(x, y, epochs=1, validation_split=0.25).save(tmp_path / "model")
    np.save(tmp_path / "x.npy", x)
    found = model.predict_proba(x), model.export_model().predict(x, verbose=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    expected = json.loads(run_python("-c", ON_CPU, tmp_path / "model", tmp_path / "x.npy"))
    np.testing.assert_allclose(found, [expected] * 2, atol=2e-5)


@only_real
@pytest.mark.parametrize("way", broken_cudnn.WAYS)
def test_a_broken_cudnn_costs_one_warning_and_not_the_gpu(way, tmp_path, monkeypatch):
    if not broken_cudnn.installed() or framework.NAME == "PyTorch":
        pytest.skip("needs pip's cuDNN, and a framework that loads it only when it is used")
    for name, value in broken_cudnn.environment(tmp_path, broken_cudnn.WAYS[way]).items():
        monkeypatch.setenv(name, value)
    assert json.loads(run_python("-c", WITH_BROKEN_CUDNN)) == [[["generic", True]] * 2, 1]
