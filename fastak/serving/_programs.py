"""The compiled forms of one model, and which of them runs a batch."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import ExecutionConfig, framework, sublayers
from fastak.layers import CATEGORY_BYTES, Forest, PretrainedTransformer, single
from fastak.serving._file import users_code

LENGTHS = (1, 8, 64, 512)  # of batches, where each needs a compilation
# The rows, or the steps down a tree, from which XLA wins its compiling back on two cores.
_ROWS_FOR_XLA, _STEPS_FOR_XLA = 100_000, 30_000_000
_PIECES = 16  # of the longest length, which a table's batch has room for


class Programs:
    """Runs batches of a model that is on its kernels.

    TensorFlow can do without XLA. On a CPU, one trace then serves batches of every length, and XLA
    is kept for many rows, and for the single rows of a table that a service is asked about.
    """

    def __init__(self, model: keras.Model, config: ExecutionConfig, *, is_table: bool) -> None:
        self.model, self.config = model, config
        inside = list(sublayers(model))
        self.transformers = {type(x) for x in inside if isinstance(x, PretrainedTransformer)}
        forests = [layer for layer in inside if isinstance(layer, Forest)]
        steps = sum(forest.steps for forest in forests)
        self.many_rows = min(_ROWS_FOR_XLA, _STEPS_FOR_XLA // max(steps, 1))
        is_optional = framework.RUNS_WITHOUT_XLA and config.xla and not (config.gpu or config.eager)
        self._is_open = is_optional and not users_code(model)
        self._is_table, self._is_warm = self._is_open and is_table, False

        for forest in forests if self._is_open else ():
            forest.freeze()
        # As plain tensors, the weights cost a call far less than as variables.
        values = [(x, ops.stop_gradient(x.value)) for x in model.variables if self._is_open]

        def forward(*inputs: Any) -> list[Any]:
            with keras.StatelessScope(values) if values else contextlib.nullcontext():
                return keras.tree.flatten(model(single(inputs), training=False))

        self._few = self._many = framework.compile_call(forward, model.variables, config)
        if framework.RUNS_WITHOUT_XLA:
            axes = [(0, 2) if is_table and None in x.shape[2:] else (0,) for x in model.inputs]
            plain = dataclasses.replace(
                config, xla=False, fuse=False, open_axes=tuple(axes) * self._is_open
            )
            self._few = framework.compile_call(forward, model.variables, plain)
        if self._is_open:  # which spares a second trace
            self._many = framework.compile_call(self._few, model.variables, config)

    def length_for(self, rows: int, most: int, *, many: bool) -> int:
        """Return the length that a batch of `rows` is padded to, up to `most`."""
        if self._is_open and not many:
            return min(rows, most, LENGTHS[-1])
        if self._is_table and most >= LENGTHS[-1] and rows > LENGTHS[-2]:
            return min(-(-rows // LENGTHS[-1]), most // LENGTHS[-1], _PIECES) * LENGTHS[-1]
        allowed = [length for length in LENGTHS if length <= most]
        return next((length for length in allowed if length >= rows), allowed[-1])

    def __call__(self, inputs: Sequence[np.ndarray], *, many: bool) -> list[np.ndarray]:
        if self._is_table and len(inputs[0]) == 1:
            if not self._is_warm:  # so that a service's first larger batch does not stall
                self._few(*inputs)
                self._is_warm = True
            return framework.to_host(self._many(*map(_at_full_width, inputs)))
        if (pieces := len(inputs[0]) // LENGTHS[-1]) > 1:
            # Short pieces stay in the cache, and with two at a time no core waits for Python.
            with ThreadPoolExecutor(2) as pool:
                found = pool.map(self._many, *(np.split(x, pieces) for x in inputs))
                heads = zip(*map(framework.to_host, found), strict=True)
                return [np.concatenate(head) for head in heads]
        return framework.to_host((self._many if many else self._few)(*inputs))


def _at_full_width(x: np.ndarray) -> np.ndarray:
    """Pad a table's categories, so that a longer one needs no new compilation."""
    if x.dtype != np.uint8 or x.ndim != 3:
        return x
    padded = np.zeros((*x.shape[:2], CATEGORY_BYTES), "uint8")
    padded[..., : x.shape[2]] = x
    return padded
