"""Muon (Jordan et al., 2024) for the kernels of image convolutions, and Adam for all else."""

from __future__ import annotations

from typing import Any

import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers import register

# The rate and the momentum are judgements, with no recorded source or sensitivity.
# The polynomial is the one published with Muon.
_RATE = 12.5  # of an orthogonal update, relative to Adam's
_MOMENTUM = 0.7
_ITERATIONS = 3  # a judgement: more are nearer to orthogonal, and slower
_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # pushes every singular value towards 1


@register
class ConvolutionMuon(framework.Adam):  # type: ignore[name-defined]
    """Muon for convolution kernels, which Keras's own Muon leaves to Adam."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        members = tuple(variable.shape)[: min(len(learning_rate.shape), 1)]  # if in a stack
        if (
            len(variable.shape) - len(members) != 4 or variable.shape[-1] == 1
        ):  # a depthwise one has one column
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        gradient = ops.cast(gradient, variable.dtype)
        moved = ops.multiply(momentum, _MOMENTUM) + gradient
        self.assign(momentum, moved)
        shape = (*members, -1, variable.shape[-1])
        update = _orthogonal(ops.reshape(gradient + _MOMENTUM * moved, shape))
        rate = _RATE * ops.cast(learning_rate, variable.dtype)
        self.assign_sub(variable, rate * ops.reshape(update, variable.shape))


def _orthogonal(x: Any) -> Any:
    """Orthogonalise `x` roughly, by Newton-Schulz iteration on its smaller Gram matrix."""
    if x.shape[-2] < x.shape[-1]:
        return _transposed(_orthogonal(_transposed(x)))
    first, third, fifth = _POLYNOMIAL
    x = x / (ops.sqrt(ops.sum(ops.square(x), axis=(-2, -1), keepdims=True)) + 1e-12)
    # For a GPU the square is completed, which makes an iteration three cuBLAS calls with nothing in
    # between: each can scale its product, or add a constant matrix to it.
    shift, identity = third / (2 * fifth), np.eye(x.shape[-1])
    shifted, rest = (ops.array(k * identity, x.dtype) for k in (shift, first / fifth - shift**2))
    for _ in range(_ITERATIONS):
        gram = ops.matmul(_transposed(x), x)
        if framework.gpus():
            gram = gram + shifted
            x = fifth * ops.matmul(x, ops.matmul(gram, gram) + rest)
        else:
            x = first * x + ops.matmul(x, third * gram + fifth * ops.matmul(gram, gram))
    return x


def _transposed(x: Any) -> Any:
    return ops.transpose(x, (0, 2, 1) if len(x.shape) == 3 else (1, 0))
