import re
import sys
import types
import warnings

import keras
import pytest

import fastak as ak
from fastak.backend import _machine, doctor, framework
from fastak.backend.fallback import _self_test
from tests.helpers import (
    BACKEND,
    QUICK,
    clusters,
    only_jax,
    only_tensorflow,
    run_python,
    small,
    start_python,
    trials_of,
)


@pytest.fixture
def report(monkeypatch):
    monkeypatch.setattr(_self_test, "self_test", lambda *args, **kwargs: None)
    return lambda: "\n".join(doctor.report())


@pytest.fixture
def unseen_gpu(monkeypatch, tmp_path):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'Tesla T4, 550.54'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(framework, "gpus", list)
    if BACKEND == "jax":
        monkeypatch.setattr(framework, "hides_gpus", lambda: False)


@pytest.mark.slow
def test_the_command_prints_versions_devices_self_tests_and_the_kernels():
    output = run_python("-m", "fastak", "doctor")
    assert f"keras: {keras.__version__}" in output
    assert output.count("kernels: ok") == 6
    assert "Kernels in use: c" in output


@pytest.mark.slow
def test_a_machine_without_a_gpu_hears_nothing_of_cuda(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    script = "from tests.helpers import *; small(verbose=1).fit(*clusters(), **QUICK)"
    output, errors = start_python("-c", script).communicate(timeout=300)
    assert "fastak on the CPU" in output
    assert not re.search(r"cuInit|CUDA.error|Could not find cuda", errors, re.IGNORECASE), errors


@pytest.mark.usefixtures("unseen_gpu")
def test_a_gpu_that_the_backend_does_not_see(monkeypatch, report):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    parts = (
        "Tesla T4 with driver 550.54",
        "does not see it",
        "pip install",
        "CUDA_VISIBLE_DEVICES",
    )
    assert [part for part in parts if part not in report()] == []


@pytest.mark.usefixtures("unseen_gpu")
def test_fit_says_once_that_a_gpu_goes_unused_unless_that_is_meant(monkeypatch):
    with monkeypatch.context() as meant, warnings.catch_warnings(action="error"):
        meant.setenv("CUDA_VISIBLE_DEVICES", "-1")
        small().fit(*clusters(), **QUICK)
    with pytest.warns(ak.FallbackWarning, match=r"has a GPU \(Tesla T4.*does not see it") as record:
        small().fit(*clusters(), **QUICK).fit(*clusters(), **QUICK)
    assert len(record) == 1


@pytest.mark.parametrize(
    ("platform", "release", "colab", "said", "unsaid"),
    [
        ("linux", "6.1.0", False, "pip install", "WSL2"),
        ("linux", "6.1.0", True, "Change runtime type", "pip install"),
        ("linux", "5.15-microsoft-standard-WSL2", False, "driver belongs on Windows", "Colab"),
        ("darwin", "24.0", False, "no CUDA build for macOS", "pip install"),
        ("win32", "11", False, "pip install" if BACKEND == "torch" else "inside WSL2", "Colab"),
    ],
)
def test_the_cure_is_the_platforms_own(platform, release, colab, said, unsaid, monkeypatch, report):
    monkeypatch.setattr(_machine, "sys", types.SimpleNamespace(platform=platform))
    monkeypatch.setattr(_machine.platform, "release", lambda: release)
    monkeypatch.delenv("COLAB_RELEASE_TAG", raising=False)
    if colab:
        monkeypatch.setenv("COLAB_RELEASE_TAG", "release-colab")
    advice = report().partition("Advice")[2]
    assert said in advice
    assert unsaid not in advice
    assert "--upgrade" not in advice


@only_tensorflow
def test_tensorflows_build_and_version_are_told_truly(report):
    import tensorflow as tf

    assert f"built for CUDA: {'yes' if tf.test.is_built_with_cuda() else 'no'}" in report()
    assert f'"tensorflow[and-cuda]=={tf.__version__}"' in report()


@only_jax
@pytest.mark.usefixtures("unseen_gpu")
@pytest.mark.parametrize("plugin", ["0.7.2", "0.10.2"])
def test_a_plugin_of_another_version_than_jaxlib_is_named(plugin, monkeypatch, report):
    versions = {"jaxlib": "0.10.2", "jax-cuda12-plugin": plugin}
    monkeypatch.setattr("fastak.backend.jax._core.versions", lambda: versions)
    assert ("uses no plugin of another version" in report()) == (plugin == "0.7.2")


def test_without_libomp_a_table_is_fitted_by_the_other_families(monkeypatch, report):
    class Unloadable:
        def find_spec(self, name, *arguments):
            if name == "lightgbm":
                raise OSError("dlopen(lib_lightgbm.dylib): Library not loaded: libomp.dylib")

    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "meta_path", [Unloadable(), *sys.meta_path])
    monkeypatch.setattr(_machine, "system", lambda: "macOS")
    x, y = clusters()
    with pytest.warns(UserWarning, match="brew install libomp.*went on without") as record:
        model = ak.StructuredDataClassifier(max_trials=1, seed=0, verbose=0).fit(x, y, **QUICK)
    assert len(record) == 1
    assert list(trials_of(model)["status"]) == ["completed"]
    assert model.score(x, y) > 0.9
    with pytest.raises(OSError, match="brew install libomp"):
        ak.StructuredDataClassifier(models=["trees"], verbose=0).fit(x, y)
    assert re.search("LightGBM: FAILED.*brew install libomp", report(), re.DOTALL)


@pytest.mark.parametrize(("generic_works", "rung"), [(True, "generic"), (False, "cpu")])
def test_a_broken_cudnn(generic_works, rung, pretend_gpu, monkeypatch):
    def probe(family, *, generic, xla):
        works = generic_works and (generic or family == "dense")
        return None if works else RuntimeError("DNN library initialization failed")

    monkeypatch.setattr(_self_test, "self_test", probe)
    report = "\n".join(doctor.report())
    assert "convolution, stock kernels: FAILED (RuntimeError: DNN library" in report
    assert f"Kernels in use: {rung}" in report
    assert "cuDNN does not work" in report
