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
        if len(variable.shape) != 4 or variable.shape[-1] == 1:  # a depthwise one has one column
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        gradient = ops.cast(gradient, variable.dtype)
        moved = ops.multiply(momentum, _MOMENTUM) + gradient
        self.assign(momentum, moved)
        update = _orthogonal(ops.reshape(gradient + _MOMENTUM * moved, (-1, variable.shape[-1])))
        rate = _RATE * ops.cast(learning_rate, variable.dtype)
        self.assign_sub(variable, rate * ops.reshape(update, variable.shape))


def _orthogonal(x: Any) -> Any:
    """Orthogonalise `x` roughly, by Newton-Schulz iteration on its smaller Gram matrix."""
    if x.shape[0] < x.shape[1]:
        return ops.transpose(_orthogonal(ops.transpose(x)))
    first, third, fifth = _POLYNOMIAL
    x = x / (ops.sqrt(ops.sum(ops.square(x))) + 1e-12)
    # For a GPU the square is completed, which makes an iteration three cuBLAS calls with nothing in
    # between: each can scale its product, or add a constant matrix to it.
    shift, identity = third / (2 * fifth), np.eye(x.shape[1])
    shifted, rest = (ops.array(k * identity, x.dtype) for k in (shift, first / fifth - shift**2))
    for _ in range(_ITERATIONS):
        gram = ops.matmul(ops.transpose(x), x)
        if framework.gpus():
            gram = gram + shifted
            x = fifth * ops.matmul(x, ops.matmul(gram, gram) + rest)
        else:
            x = first * x + ops.matmul(x, third * gram + fifth * ops.matmul(gram, gram))
    return x
