import importlib.util
import os
import platform
import sys
import warnings

import pytest

from fastak import _startup
from tests.helpers import ROOT, only_tensorflow, run_python, start_python

SCRIPT = """
import os, fastak
from tensorflow.python.util import _pywrap_util_port
print(_pywrap_util_port.IsMklEnabled(), os.environ.get("TF_ENABLE_ONEDNN_OPTS"))
"""


@pytest.mark.slow
@only_tensorflow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="is about x86")
@pytest.mark.parametrize(("setting", "printed"), [(None, "True None"), ("0", "False 0")])
@pytest.mark.nightly
def test_onednn_is_on_unless_the_user_says_otherwise(setting, printed, monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    if setting:
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", setting)
    assert run_python("-c", SCRIPT).strip() == printed


@pytest.mark.parametrize(
    ("chosen", "added"),
    [
        ({}, {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
        ({"TF_FORCE_GPU_ALLOW_GROWTH": "false", "XLA_PYTHON_CLIENT_MEM_FRACTION": ".5"}, {}),
    ],
)
def test_gpu_memory_is_taken_as_needed_unless_the_user_has_chosen(chosen, added, monkeypatch):
    assert "TF_FORCE_GPU_ALLOW_GROWTH" in os.environ  # by the import
    monkeypatch.setattr(os, "environ", dict(chosen))
    _startup._share_gpu_memory()
    assert os.environ == chosen | added


@pytest.mark.slow
@pytest.mark.nightly
def test_an_old_keras_that_is_still_loaded_asks_for_a_restart():
    script = "import keras; keras.__version__ = '3.13.2'; import fastak"
    errors = start_python("-c", script).communicate(timeout=300)[1]
    assert "still runs 3.13.2, which it imported earlier. Restart Python" in errors


@pytest.mark.slow
def test_the_import_prints_no_notice_and_holds_back_nothing_else(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    script = """
import os, fastak
with fastak._startup.without_notices():
    os.write(2, b"I0000 00:00:1.2 3 a.cc:1] notice\\nE0000 00:00:1.2 3 a.cc:1] error\\n")
    os.write(2, b"E0102 13:04:33.99 3 cuda_timer.cc:86] Delay kernel timed out: measured\\n")
"""
    errors = start_python("-c", script).communicate(timeout=300)[1]
    assert errors == "E0000 00:00:1.2 3 a.cc:1] error\n"


@pytest.mark.slow
def test_a_masked_recurrent_model_predicts_in_silence(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    path = ROOT / "tests/serving/stored/format_1/masked_gru.fastak"
    script = f"import fastak; print(len(fastak.load({str(path)!r}).predict(['good', 'bad'])))"
    output, errors = start_python("-c", script).communicate(timeout=300)
    assert output == "2\n"
    assert "oneDNN" not in errors


def test_requests_does_not_warn_of_chardet_but_may_of_anything_else(monkeypatch, tmp_path):
    (tmp_path / "requests.py").write_text(
        "from warnings import warn\n"
        "warn('urllib3 (2.5.0) or chardet (7.8.0)/charset_normalizer (3.4.2) does not match')\n"
        "warn('Old version of cryptography')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "requests", None)  # so that the real one is put back
    del sys.modules["requests"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        _startup._import_requests()
        assert warnings.filters == before
    assert [str(warning.message) for warning in caught] == ["Old version of cryptography"]


@pytest.mark.slow
@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("jax", "tensorflow"))), reason="needs both frameworks"
)
def test_on_jax_tensorflow_is_never_loaded(monkeypatch, tmp_path):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    script = f"""
import sys, fastak, numpy
x, path = numpy.random.default_rng(0).normal(size=(60, 2)), {str(tmp_path / "model")!r}
model = fastak.StructuredDataRegressor(models=["linear"], max_trials=1, verbose=0)
model.fit(x, x[:, 0], validation_split=0.3).save(path)
fastak.load(path).predict(x)
print("tensorflow" in sys.modules)
"""
    assert start_python("-c", script, backend="jax").communicate(timeout=300) == ("False\n", "")
