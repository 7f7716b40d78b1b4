"""The probe of cuDNN's libraries, on stand-ins. tests/cuda has the real ones."""

import ctypes
import shutil
import subprocess
import sys

import pytest

import fastak as ak
from fastak.backend import device_status, doctor, framework
from fastak.backend.fallback import _cudnn_probe, _self_test
from fastak.backend.fallback._cudnn_probe import Damage
from tests.backend.fallback.faults import fallbacks
from tests.helpers import QUICK, clusters, only_jax, small, stripes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the probe is for Linux")
PARTS = ("Graph", "Ops", "Cnn", "Adv")


@pytest.mark.parametrize(
    ("changes", "extent"),
    [
        ({}, None),
        ({"cudnnGetVersion": "abort()"}, "all"),
        ({"cudnnGetVersion": "return 990700"}, "all"),
        ({"cudnnCnnVersionCheck": "return 1002"}, "kernels"),
        ({"cudnnAdvVersionCheck": "abort()"}, "recurrent"),
    ],
)
def test_the_extent_of_the_damage_is_found(changes, extent, tmp_path, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    bodies = {
        "cudnnGetVersion": "return 990800",
        **{f"cudnn{p}VersionCheck": "return 0" for p in PARTS},
    }
    source = "#include <stdlib.h>\n" + "".join(
        f"int {n}() {{{b};}}" for n, b in (bodies | changes).items()
    )
    library = tmp_path / "libcudnn.so.99"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source.encode(), check=True
    )
    for part in ("heuristic", "engines_precompiled", "engines_runtime_compiled"):
        (tmp_path / f"libcudnn_{part}.so.99").symlink_to(library)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    damage = _cudnn_probe.probe(990800, prefers_library_path=True)
    assert (damage and damage.extent) == extent


def test_a_hidden_library_loads_and_has_no_functions():
    assert "libcudnn.so.98" in _cudnn_probe.probe(980000, prefers_library_path=False).cause
    _cudnn_probe.hide("libcudnn.so.98")
    assert not hasattr(ctypes.CDLL("libcudnn.so.98"), "cudnnGetVersion")


def test_a_damaged_cudnn_is_never_called_and_is_named_once(pretend_gpu, monkeypatch):
    def self_test(kind, *, generic, xla):
        assert generic or kind == "dense"

    monkeypatch.setattr(_self_test, "self_test", self_test)
    device_status.record(Damage("all", "Cannot load symbol cudnnGetVersion"))
    x, y = stripes(shape=(12, 8))
    with pytest.warns(ak.FallbackWarning) as record:
        found = [
            small(block, learning_rate=0.02).fit(x / 255, y, **QUICK).kernels_
            for block in (ak.ConvBlock(filters=4), ak.RNNBlock(bidirectional=False))
        ]
    (warning,) = fallbacks(record)
    assert "Cannot load symbol" in warning
    assert found == ["generic"] * 2
    assert "convolution, stock kernels: FAILED (Cannot load" in "\n".join(doctor.report())
    with pytest.raises(RuntimeError, match="Cannot load symbol"):
        small(kernels="cudnn").fit(x, y)


def test_without_a_gpu_nobody_hears_of_it():
    device_status.record(Damage("all", "libcudnn.so.9: No such file"))
    assert not framework.gpus()
    assert small().fit(*clusters(), **QUICK).kernels_ == "cpu"


@only_jax
@pytest.mark.slow
def test_a_flag_that_xla_lacks_is_not_added(monkeypatch):
    from fastak.backend.jax import _options

    monkeypatch.setenv("XLA_FLAGS", "")
    assert not _options.add_flag("--xla_no_such_flag=true")
    assert _options.os.environ["XLA_FLAGS"] == ""
