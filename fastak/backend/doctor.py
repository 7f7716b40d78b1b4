"""The report that `python -m fastak doctor` prints."""

from __future__ import annotations

import os
import platform
import re
import warnings
from collections.abc import Iterator
from importlib import metadata

import joblib
import keras
import keras_tuner

from fastak._version import __version__
from fastak.backend import _machine
from fastak.backend._framework import framework
from fastak.backend._lightgbm import lightgbm_problem
from fastak.backend.fallback import _advice, _self_test
from fastak.backend.fallback._faults import FallbackWarning, cause
from fastak.backend.fallback._manager import KernelManager
from fastak.backend.fallback._status import device_status


def report() -> Iterator[str]:
    """Yield the report's lines one by one, since a broken driver may kill the process midway."""
    yield "Versions"
    versions = {
        "fastak": __version__,
        "python": f"{platform.python_version()} on {_machine.system()}",
        "keras": f"{keras.__version__} on {framework.NAME}",
        "keras-tuner": keras_tuner.__version__,
        **framework.versions(),
        **_nvidia_packages(),
    }
    yield from (f"  {name}: {version}" for name, version in versions.items())

    seen, installed = [gpu.name for gpu in framework.gpus()], _installed_gpus()
    yield "Devices"
    yield f"  CPU: {joblib.cpu_count()} cores"
    yield f"  GPUs that the NVIDIA driver lists: {', '.join(installed) or 'none'}"
    yield f"  GPUs that {framework.NAME} sees: {', '.join(seen) or 'none'}"

    yield f"Self-tests (one compiled training step each, on the {'GPU' if seen else 'CPU'})"
    for generic in (False, True):
        for kind in _self_test.KERNEL_KINDS:
            yield f"  {kind}, {'generic' if generic else 'stock'} kernels: {_tested(kind, generic)}"

    yield f"Kernels in use: {_kernels_in_force()}"
    trees = lightgbm_problem()
    yield f"LightGBM: {'FAILED' if trees else 'ok'}"
    yield "Advice"
    advice = [*_gpu_advice(bool(seen), bool(installed)), *[f"{trees}."] * bool(trees)]
    yield from (f"  {line}" for line in advice)


def _tested(kind: str, generic: bool) -> str:
    fallbacks = device_status.fallbacks
    if (
        kind in fallbacks.generic and framework.gpus() and not generic
    ):  # trying a damaged cuDNN would end the process
        return f"FAILED ({device_status.cause})"
    xla = framework.allows_xla() and not fallbacks.no_xla
    error = _self_test.self_test(kind, generic=generic, xla=xla)
    return "ok" if error is None else f"FAILED ({cause(error)})"


def _nvidia_packages() -> dict[str, str]:
    found = {d.name: d.version for d in metadata.distributions() if re.match("nvidia[-_]", d.name)}
    return dict(sorted(found.items())) or {"NVIDIA's libraries from pip": "none"}


def _installed_gpus() -> list[str]:
    try:
        return _machine.installed_gpus()
    except OSError as error:
        return [f"unknown, {error}"]


def _kernels_in_force() -> str:
    """Name the kernels that the fallbacks choose for a model that uses every kind of kernel."""
    kernels = KernelManager()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)
        kernels.run(lambda: kernels.verify(_self_test.KERNEL_KINDS))
    return kernels.name


def _gpu_advice(seen: bool, installed: bool) -> Iterator[str]:
    if seen and not device_status.cause:
        yield "None: the GPU and cuDNN work."
        return
    if seen:
        yield f"{_advice.problem(device_status.fault)}, so training is slower than it could be."
        yield _advice.cure(device_status.fault)
        yield "If LD_LIBRARY_PATH leads to other CUDA libraries, unset it: they are loaded first."
        yield "If another process holds the GPU's memory, they cannot start either."
    elif installed:
        yield f"This machine has a GPU, but {framework.NAME} does not see it; fastak uses the CPU."
        yield _advice.cure(None)
        for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "LD_LIBRARY_PATH"):
            if name in os.environ:
                yield f"{name} is {os.environ[name]!r}, which may hide it; try unsetting that."
        yield "Check that nvidia-smi runs, and that the driver is new enough for that CUDA."
    else:
        yield "No GPU was found, so fastak uses the CPU."
        if _machine.system() in ("Linux", "WSL2"):
            yield "If there is one, install its driver; in a container, pass the GPU through."
        yield _advice.cure(None)
    if seen or installed:
        yield from framework.version_conflicts()
