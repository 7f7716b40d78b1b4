"""The options that XLA compiles with, which are chosen so that it compiles sooner."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from typing import Any

import jax

# The older code generator compiles a step in half the time.
_CPU = "xla_cpu_use_fusion_emitters"
# XLA otherwise compiles and times many Triton kernels for each matrix product, where cuBLAS has one
# ready. On an H200 that took half of the first image model's compilation.
_GPU = "xla_gpu_enable_triton_gemm"


def compiler_options(*, gpu: bool) -> dict[str, Any]:
    """Return the options for a GPU or a CPU, except those that `XLA_FLAGS` names."""
    name = _GPU if gpu else _CPU
    return {name: False} if name not in os.environ.get("XLA_FLAGS", "") and _exists(name) else {}


def add_flag(flag: str) -> bool:
    """Add a flag to `XLA_FLAGS`, and return whether XLA accepts it.

    An unknown flag aborts the process, so a child process tries the flag first.
    """
    flags = f"{os.environ.get('XLA_FLAGS', '')} {flag}".strip()
    trial = [sys.executable, "-c", "import jax; jax.jit(lambda: 0)()"]
    settings = {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    if subprocess.run(trial, env=os.environ | settings, capture_output=True).returncode:
        return False
    os.environ["XLA_FLAGS"] = flags
    return True


@functools.cache
def _exists(name: str) -> bool:
    try:
        with jax.default_device(jax.devices("cpu")[0]):  # the CPU knows the GPU's options too
            jax.jit(lambda: 0).lower().compile({name: False})
    except jax.errors.JaxRuntimeError:
        return False
    return True
