import os
import platform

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
