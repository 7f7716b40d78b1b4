"""The report that `python -m fastak doctor` prints."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import warnings
from collections.abc import Iterator

import keras
import keras_tuner

from fastak._version import __version__
from fastak.backend import _probe
from fastak.backend._faults import FallbackWarning, cause
from fastak.backend._framework import framework
from fastak.backend._ladder import Kernels, findings


def report() -> Iterator[str]:
    """The report's lines, each as soon as it is known: a broken driver may kill the process."""
    yield "Versions"
    versions = {
        "fastak": __version__,
        "python": platform.python_version(),
        "keras": f"{keras.__version__} on {framework.NAME}",
        "keras-tuner": keras_tuner.__version__,
        **framework.versions(),
    }
    yield from (f"  {name}: {version}" for name, version in versions.items())

    seen, installed = [gpu.name for gpu in framework.gpus()], installed_gpus()
    yield "Devices"
    yield f"  CPU: {os.cpu_count()} cores"
    yield f"  GPUs that the NVIDIA driver lists: {', '.join(installed) or 'none'}"
    yield f"  GPUs that {framework.NAME} sees: {', '.join(seen) or 'none'}"

    yield f"Probes (one compiled training step each, on the {'GPU' if seen else 'CPU'})"
    for generic in (False, True):
        for family in _probe.FAMILIES:
            error = _probe.probe(family, generic=generic, xla=True)
            result = "ok" if error is None else f"FAILED ({cause(error)})"
            yield f"  {family}, {'generic' if generic else 'stock'} kernels: {result}"

    yield f"Kernels in use: {_rung()}"
    yield "Advice"
    yield from (f"  {line}" for line in _advice(bool(seen), bool(installed)))


def installed_gpus() -> list[str]:
    """The GPUs in the machine according to the driver, whatever the framework makes of them."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    query = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        return [f"unknown, nvidia-smi failed ({type(error).__name__})"]
    return [line.replace(", ", " with driver ") for line in listed.stdout.splitlines() if line]


def _rung() -> str:
    """Where the ladder ends for a model that uses every family."""
    kernels = Kernels()

    def attempt() -> None:
        stack = [layer for family in _probe.FAMILIES.values() for layer in family()]
        kernels.prepare(keras.Sequential([keras.Input((8, 4)), *stack]))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)
        kernels.run(attempt)
    return kernels.name


def _advice(seen: bool, installed: bool) -> Iterator[str]:
    if seen and not findings.cause:
        yield "None: the GPU and cuDNN work."
    elif seen:
        yield "cuDNN does not work, so training is slower than it could be."
        yield f"Install the cuDNN that {framework.NAME} was built for: {framework.REINSTALL}"
        yield "If LD_LIBRARY_PATH leads to another cuDNN, unset it: that one is loaded first."
        yield "If another process holds the GPU's memory, cuDNN cannot start either."
    elif installed:
        yield f"This machine has a GPU, but {framework.NAME} does not see it; fastak uses the CPU."
        yield f"Install the CUDA libraries: {framework.REINSTALL}"
        for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "LD_LIBRARY_PATH"):
            if name in os.environ:
                yield f"{name} is {os.environ[name]!r}, which may hide it; try unsetting that."
        yield "Check that nvidia-smi runs, and that the driver is new enough for that CUDA."
    else:
        yield "No GPU was found, so fastak uses the CPU."
        yield "If there should be one, install its driver; in a container, pass the GPU through;"
        yield "in Colab, choose Runtime > Change runtime type."
