"""The real cuDNN, broken in each way, under JAX's real CUDA plugin. Neither needs a GPU."""

import json
import os

import pytest

from tests import broken_cudnn
from tests.helpers import start_python

# JAX's plugin makes these calls as it starts.
PLUGIN = """
import jax_plugins.xla_cuda12 as plugin, jax_cuda12_plugin._versions as versions
plugin._load_nvidia_libraries()
try:
    version = versions.cudnn_get_version()
except RuntimeError:
    version = None
"""
REPORT = """
import json, os
from fastak.backend import device_status
flags = "disable_binary_libraries" in os.environ["XLA_FLAGS"], "JAX_SKIP" in str(os.environ)
print(json.dumps([sorted(device_status.fallbacks.generic), bool(version), *flags]))
"""
BOTH = ["convolution", "recurrent"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a script on what looks like a machine with a GPU, with some libraries broken."""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 550.54'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("FASTAK_CACHE", "off")
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"):
        monkeypatch.delenv(name)

    def run(script, patterns):
        for name, value in broken_cudnn.environment(tmp_path, patterns).items():
            monkeypatch.setenv(name, value)
        process = start_python("-c", script)
        return *process.communicate(timeout=300), process.returncode

    return run


def test_without_fastak_a_broken_graph_library_aborts(run):
    _, errors, status = run(PLUGIN, broken_cudnn.WAYS["its graph library"])
    assert status < 0
    assert "Cannot load symbol cudnnGetVersion" in errors


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ((), [[], True, False, False]),
        (("libcudnn_adv*",), [["recurrent"], True, False, False]),
        (("libcudnn_engines*",), [BOTH, True, False, False]),
        (broken_cudnn.WAYS["its kernels"], [BOTH, True, False, False]),
        (broken_cudnn.WAYS["its graph library"], [BOTH, False, True, True]),
        (broken_cudnn.WAYS["all of it"], [BOTH, False, True, True]),
    ],
)
def test_with_it_only_what_is_broken_is_given_up(patterns, expected, run):
    output, errors, status = run(f"import fastak{PLUGIN}{REPORT}", patterns)
    assert status == 0, errors
    assert json.loads(output) == expected
