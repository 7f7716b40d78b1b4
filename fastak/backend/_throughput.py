"""How fast the device multiplies matrices, which says how much work suits it."""

from __future__ import annotations

import functools
import time

import numpy as np
from keras import ops

from fastak.backend._config import ExecutionConfig, Gpu
from fastak.backend._framework import framework

# The side of the matrices, and how many products are queued before the host waits. On smaller ones,
# two cores reach under two thirds of their rate. An H100 takes 0.2 ms for one of the GPU's.
_CPU, _GPU = (1024, 1), (4096, 8)


@functools.cache
def throughput(gpu: Gpu | None) -> float:
    """Measure flops a second, in the precision that a large model would train in."""
    dtype = ((gpu and gpu.precision) or "float32").removeprefix("mixed_")

    def product(x: np.ndarray) -> list[np.ndarray]:
        x = ops.cast(x, dtype)
        return [ops.cast(ops.max(ops.matmul(x, x)), "float32")]

    config = ExecutionConfig(xla=False, cpu=gpu is None, gpu=gpu is not None)
    run, (side, queued) = framework.compile_call(product, [], config), _GPU if gpu else _CPU
    x, seconds = framework.to_device(np.full((side, side), 1 / side, "float32")), []
    for count in (1, *[queued] * 5):  # the first compiles
        start = time.perf_counter()
        framework.to_host([run(x)[0] for _ in range(count)])
        seconds.append((time.perf_counter() - start) / count)
        if sum(seconds[1:]) * count > 0.1:
            break
    return 2 * side**3 / min(seconds)
