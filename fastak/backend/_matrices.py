"""Large matrix products on the GPU, for solvers that otherwise work in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from keras import ops

from fastak.backend._config import ExecutionConfig
from fastak.backend._cores import free_cores
from fastak.backend._framework import framework
from fastak.backend._threads import once
from fastak.backend.fallback._faults import classify

# Estimates: a core's flops a second, the numbers a second that go to a GPU or come from it, and the
# seconds to compile the products for new shapes.
_CORE_RATE, _TRANSFER_RATE, _COMPILE_SECONDS = 5e10, 1e9, 0.5
_ROW_MULTIPLE = 512  # rows are padded to this, so that folds share their programs


def gpu_pays(shape: tuple[int, ...], columns: int, products: int) -> bool:
    """Estimate whether a GPU is faster for `products` products of a matrix by `columns` columns."""
    rows, width = shape
    on_host = 2 * products * rows * width * columns / (_CORE_RATE * free_cores())
    return rows * (width + products * columns) / _TRANSFER_RATE + _COMPILE_SECONDS < on_host


class GpuMatrix:
    """A float32 matrix that stays on the GPU, for `x @ array` and `x.T @ array`.

    Both products take and return NumPy arrays. After a device fault, they run on the host.
    """

    def __init__(self, x: np.ndarray) -> None:
        self._x, self._held = x, list[Any]()
        # The caller's scope keeps work on the CPU, and a separate thread is outside that scope.
        self._worker: ThreadPoolExecutor | None = ThreadPoolExecutor(1)

    @property
    def T(self) -> _Transposed:
        return _Transposed(self)

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return self._product(other, transposed=False)[: len(self._x)]

    def _product(self, other: np.ndarray, *, transposed: bool) -> np.ndarray:
        def run() -> np.ndarray:
            self._held = self._held or [framework.to_device(_padded(self._x))]
            operand = _padded(other) if transposed else np.asarray(other, "float32")
            return framework.to_host(_compiled(transposed)(*self._held, operand))[0]

        if self._worker:
            try:
                return self._worker.submit(run).result()
            except Exception as error:
                if classify(error) is None:
                    raise
                self._worker, self._held = None, []
        return (self._x.T if transposed else self._x) @ other


class _Transposed:
    def __init__(self, matrix: GpuMatrix) -> None:
        self._matrix = matrix

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return self._matrix._product(other, transposed=True)


def _padded(x: np.ndarray) -> np.ndarray:
    return np.pad(np.asarray(x, "float32"), ((0, -len(x) % _ROW_MULTIPLE), (0, 0)))


@once
def _compiled(transposed: bool) -> Callable[..., list[Any]]:
    def product(x: Any, other: Any) -> list[Any]:
        return [ops.matmul(ops.transpose(x) if transposed else x, other)]

    return framework.compile_call(product, [], ExecutionConfig(xla=False, gpu=True))
