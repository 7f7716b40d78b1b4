import keras
import pytest

from fastak.backend import _probe, doctor
from tests.helpers import run_python


def test_the_command_prints_versions_devices_probes_and_the_rung():
    output = run_python("-m", "fastak", "doctor")
    assert f"keras: {keras.__version__}" in output
    assert output.count("kernels: ok") == 6
    assert "Kernels in use: c" in output


def test_a_gpu_that_the_backend_does_not_see(monkeypatch, tmp_path):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'Tesla T4, 550.54'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(_probe, "probe", lambda *args, **kwargs: None)
    report = "\n".join(doctor.report())
    for part in (
        "Tesla T4 with driver 550.54",
        "does not see it",
        "pip install",
        "CUDA_VISIBLE_DEVICES",
    ):
        assert part in report


@pytest.mark.parametrize(("generic_works", "rung"), [(True, "generic"), (False, "cpu")])
def test_a_broken_cudnn(generic_works, rung, pretend_gpu, monkeypatch):
    def probe(family, *, generic, xla):
        works = generic_works and (generic or family == "dense")
        return None if works else RuntimeError("DNN library initialization failed")

    monkeypatch.setattr(_probe, "probe", probe)
    report = "\n".join(doctor.report())
    assert "convolution, stock kernels: FAILED (RuntimeError: DNN library" in report
    assert f"Kernels in use: {rung}" in report
    assert "cuDNN does not work" in report
