import platform

import pytest

from tests.helpers import only_tensorflow, run_python

SCRIPT = """
import os, fastak
from tensorflow.python.util import _pywrap_util_port
print(_pywrap_util_port.IsMklEnabled(), os.environ.get("TF_ENABLE_ONEDNN_OPTS"))
"""


@pytest.mark.slow
@only_tensorflow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="is about x86")
@pytest.mark.parametrize(("setting", "printed"), [(None, "True None"), ("0", "False 0")])
def test_onednn_is_on_unless_the_user_says_otherwise(setting, printed, monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    if setting:
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", setting)
    assert run_python("-c", SCRIPT).strip() == printed
