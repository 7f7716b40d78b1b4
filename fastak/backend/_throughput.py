"""How fast the device multiplies matrices, which says how much work suits it."""

from __future__ import annotations

import functools
import time

import numpy as np
from keras import ops

from fastak.backend._config import ExecutionConfig, Gpu
from fastak.backend._framework import framework

_SIDES = (1024, 4096, 8192)  # below the first, two cores reach under two thirds of their rate
_ENOUGH_SECONDS = 5e-4  # for a product to outweigh the call; a judgement


@functools.cache
def throughput(gpu: Gpu | None) -> float:
    """Flops a second, in the precision that a large model would train in. Takes about 0.1 s."""
    dtype = ((gpu and gpu.precision) or "float32").removeprefix("mixed_")

    def product(x: np.ndarray) -> list[np.ndarray]:
        x = ops.cast(x, dtype)
        return [ops.cast(ops.max(ops.matmul(x, x)), "float32")]

    run = framework.compile_call(product, [], ExecutionConfig(xla=False, cpu=gpu is None))
    for side in _SIDES:
        x, seconds = framework.to_device(np.full((side, side), 1 / side, "float32")), []
        for _ in range(6):
            start = time.perf_counter()
            framework.to_host(run(x))
            seconds.append(time.perf_counter() - start)
        if min(seconds) > _ENOUGH_SECONDS:
            break
    return 2 * side**3 / min(seconds)
