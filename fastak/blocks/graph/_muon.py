"""Muon (Jordan et al., 2024) for the kernels of image convolutions, and Adam for all else."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from keras import ops

from fastak.backend import SINGLE_DEVICE, ExecutionConfig, framework
from fastak.layers import register

# Each pair is the rate of an orthogonal update, relative to Adam's, and the momentum. `_FREE` is
# untuned. `_CONSTRAINED` is for filters that are kept at a norm of 1, and was chosen on held-out
# training rows of CIFAR-10. The polynomial is the one published with Muon.
_FREE, _CONSTRAINED = (12.5, 0.7), (5.0, 0.85)
_BESIDE_CONSTRAINED = 2  # a factor on Adam's rate, since biases then have to do all the scaling
_ITERATIONS = 3  # Untuned. More iterations come nearer to orthogonal, and are slower.
_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # pushes every singular value towards 1
# The multiplications that padding may add to one product on a GPU. An H100 takes about as long for
# them as it does to launch a kernel.
_FREE_PADDING = 2e8


@register
class ConvolutionMuon(framework.Adam):  # type: ignore[name-defined]
    """Muon for convolution kernels, which Keras's own Muon leaves to Adam."""

    @contextlib.contextmanager
    def together(
        self, gradients: Sequence[Any], variables: Sequence[Any], config: ExecutionConfig, axes: int
    ) -> Iterator[None]:
        """Orthogonalise all the updates of the step that is taken within this scope.

        They are computed in the step's precision, and on a GPU in a few padded batches. `axes` is 1
        for the variables of a stack, and otherwise 0.
        """
        pairs = zip(gradients, variables, strict=True)
        found = {
            self._get_variable_index(variable): self._matrix(gradient, variable, axes)
            for gradient, variable in pairs
            # A replica has only its part of the gradient until the step adds them up.
            if _is_kernel(variable, axes) and config.replicas is SINGLE_DEVICE
        }
        dtype = config.precision and config.precision.removeprefix("mixed_")
        updates = orthogonalised(list(found.values()), dtype, _FREE_PADDING if config.gpu else -1)
        self.__dict__["_updates"] = dict(zip(found, updates, strict=True))
        try:
            yield
        finally:
            self.__dict__.pop("_updates", None)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        axes = min(len(learning_rate.shape), 1)
        if not _is_kernel(variable, axes):
            if any(own.constraint for own in self._trainable_variables):
                learning_rate = ops.multiply(learning_rate, _BESIDE_CONSTRAINED)
            super().update_step(gradient, variable, learning_rate)
            return
        index = self._get_variable_index(variable)
        update = self.__dict__.get("_updates", {}).get(index)
        if update is None:
            (update,) = orthogonalised([self._matrix(gradient, variable, axes)])
        self.assign(self._momentums[index], self._moved(gradient, variable))
        rate = self._settings(variable)[0] * ops.cast(learning_rate, variable.dtype)
        self.assign_sub(variable, rate * ops.reshape(update, variable.shape))

    def _settings(self, variable: Any) -> tuple[float, float]:
        own = self._trainable_variables[self._get_variable_index(variable)]
        return _CONSTRAINED if own.constraint else _FREE

    def _moved(self, gradient: Any, variable: Any) -> Any:
        momentum = self._momentums[self._get_variable_index(variable)]
        return ops.multiply(momentum, self._settings(variable)[1]) + ops.cast(
            gradient, variable.dtype
        )

    def _matrix(self, gradient: Any, variable: Any, axes: int) -> Any:
        """Return Nesterov's update, with a column for each filter."""
        ahead = self._settings(variable)[1] * self._moved(gradient, variable)
        ahead = ahead + ops.cast(gradient, variable.dtype)
        return ops.reshape(ahead, (*variable.shape[:axes], -1, variable.shape[-1]))


def _is_kernel(variable: Any, axes: int) -> bool:
    return len(variable.shape) - axes == 4 and variable.shape[-1] > 1  # depthwise: one column


def orthogonalised(
    matrices: Sequence[Any], dtype: str | None = None, padding: float = -1
) -> list[Any]:
    """Orthogonalise each matrix roughly, computing in `dtype`.

    Matrices share a batch if zeros, which change no result, add at most `padding` multiplications
    to the product of each.
    """
    tall = [_transposed(x) if x.shape[-2] < x.shape[-1] else x for x in matrices]
    found = list(tall)
    for group in _groups([tuple(x.shape[-2:]) for x in tall], padding):
        if len(group) == 1:
            found[group[0]] = _newton_schulz(tall[group[0]], dtype)
            continue
        size = np.max([tall[i].shape for i in group], axis=0)
        padded = [ops.pad(tall[i], [(0, int(n)) for n in size - tall[i].shape]) for i in group]
        batch = _newton_schulz(ops.stack(padded), dtype)
        for place, i in enumerate(group):
            found[i] = batch[place, ..., : tall[i].shape[-2], : tall[i].shape[-1]]
    return [
        _transposed(y) if x.shape != y.shape else y for x, y in zip(matrices, found, strict=True)
    ]


def _groups(shapes: Sequence[tuple[int, ...]], padding: float) -> list[list[int]]:
    """Divide tall matrices among batches, and return the places of each batch's matrices."""
    work = [rows * columns**2 for rows, columns in shapes]
    groups: list[list[int]] = []
    for i in sorted(range(len(shapes)), key=lambda i: -work[i]):
        for group in groups:
            rows, columns = map(max, zip(*(shapes[k] for k in (*group, i)), strict=True))
            if rows * columns**2 - work[i] <= padding:
                group.append(i)
                break
        else:
            groups.append([i])
    return groups


def _newton_schulz(x: Any, dtype: str | None) -> Any:
    first, third, fifth = _POLYNOMIAL
    norm = ops.sqrt(ops.sum(ops.square(x), axis=(-2, -1), keepdims=True))
    y = ops.cast(x / (norm + 1e-12), dtype or x.dtype)
    diagonal = ops.cast(first * ops.eye(x.shape[-1], dtype="float32"), y.dtype)
    for _ in range(_ITERATIONS):
        gram = ops.matmul(_transposed(y), y)
        y = ops.matmul(y, fifth * ops.matmul(gram, gram) + (third * gram + diagonal))
    return ops.cast(y, x.dtype)


def _transposed(x: Any) -> Any:
    rank = len(x.shape)
    return ops.transpose(x, (*range(rank - 2), rank - 1, rank - 2))
