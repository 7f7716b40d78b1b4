"""The options that XLA compiles with, which are chosen so that it compiles sooner."""

from __future__ import annotations

import functools
import os
from typing import Any

import jax

# The older code generator compiles a step in half the time.
_CPU = "xla_cpu_use_fusion_emitters"
# XLA otherwise compiles and times many Triton kernels for each matrix product, where cuBLAS has one
# ready. On an H200 that took half of the first image model's compilation.
_GPU = "xla_gpu_enable_triton_gemm"


def compiler_options(*, cpu: bool, gpu: bool) -> dict[str, Any]:
    """For a program that may run on these devices. What `XLA_FLAGS` names stays as it is there."""
    names = [_CPU] * cpu + [_GPU] * gpu
    flags = os.environ.get("XLA_FLAGS", "")
    return {name: False for name in names if name not in flags and _exists(name)}


@functools.cache
def _exists(name: str) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({name: False})
    except jax.errors.JaxRuntimeError:
        return False
    return True
