"""How fast the device multiplies matrices, which says how much work suits it."""

from __future__ import annotations

import math
import time

import numpy as np
from keras import ops

from fastak.backend._config import ExecutionConfig, Gpu
from fastak.backend._framework import framework
from fastak.backend._threads import once

# On smaller matrices, two cores reach under two thirds of their rate, and an H100 takes 0.2 ms.
_CPU_SIDE, _GPU_SIDE = 1024, 4096
_ROUND_SECONDS = 2e-3  # each round queues this much work, so the final wait hardly counts
_ROUNDS, _MAX_SECONDS = 5, 0.1


@once
def throughput(gpu: Gpu | None) -> float:
    """Measure flops a second, in the precision that a large model would train in."""
    dtype = ((gpu and gpu.precision) or "float32").removeprefix("mixed_")

    def product(x: np.ndarray) -> list[np.ndarray]:
        x = ops.cast(x, dtype)
        return [ops.cast(ops.max(ops.matmul(x, x)), "float32")]

    config = ExecutionConfig(xla=False, cpu=gpu is None, gpu=gpu is not None)
    run, side = framework.compile_call(product, [], config), _GPU_SIDE if gpu else _CPU_SIDE
    x = framework.to_device(np.full((side, side), 1 / side, "float32"))
    framework.to_host(run(x))  # which compiles
    count, best, end = 1, math.inf, time.perf_counter() + _MAX_SECONDS
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        framework.to_host([run(x)[0] for _ in range(count)])
        best = min(best, (time.perf_counter() - start) / count)
        count = math.ceil(_ROUND_SECONDS / best)
        if time.perf_counter() > end:
            break
    return 2 * side**3 / best
