"""What to tell the user about a GPU that does not work, on the platform that they are on."""

from __future__ import annotations

from fastak.backend import _machine
from fastak.backend._framework import framework
from fastak.backend.fallback._faults import Fault

_PROBLEMS = {
    Fault.MEMORY: "The GPU has no memory free",
    Fault.CUDNN: "cuDNN does not work",
    Fault.CUDNN_LAUNCH: "cuDNN does not work",
    Fault.TOOLKIT: "CUDA's compiler, ptxas or libdevice, is missing or broken",
    Fault.AUTOTUNER: "XLA's autotuner found no kernel that runs on this GPU",
    Fault.BLAS: "cuBLAS does not work",
    Fault.ARCHITECTURE: f"This build of {framework.NAME} has no kernels for this GPU",
    Fault.XLA: "XLA does not work on this GPU",
    None: "The GPU does not work",
}


def problem(fault: Fault | None) -> str:
    """Return the start of a sentence that names what is broken."""
    return _PROBLEMS[fault]


def cure(fault: Fault | None) -> str:
    """Return the usual fix for `fault`. None means a GPU that is unseen or fails in another way."""
    if fault is Fault.MEMORY:
        return "End the other processes that use it, which `nvidia-smi` lists."
    if fault is Fault.ARCHITECTURE:
        return f"Install a release of {framework.NAME} that supports its compute capability."
    if fault is Fault.TOOLKIT:
        return (
            "`pip install nvidia-cuda-nvcc-cu12` brings both; or name your CUDA folder in "
            "XLA_FLAGS=--xla_gpu_cuda_data_dir=."
        )
    return _reinstalling()


def _reinstalling() -> str:
    system, name = _machine.system(), framework.NAME
    if system == "Colab":  # an upgrade there replaces libraries that other packages need
        return (
            "In Colab, choose a GPU under Runtime > Change runtime type. If a package has replaced "
            f"the {name} that Colab brings, choose Runtime > Disconnect and delete runtime."
        )
    if system == "macOS":
        return f"{name} has no CUDA build for macOS. For a GPU, use Linux or Colab."
    if system == "Windows" and not framework.CUDA_ON_WINDOWS:
        return f"{name} uses no GPU on Windows itself. Run Python inside WSL2, where it does."
    driver = " Under WSL2, the NVIDIA driver belongs on Windows and not inside Linux."
    return (
        f"`{framework.cuda_install_command()}` installs the CUDA libraries that match {name}."
        + driver * (system == "WSL2")
    )
