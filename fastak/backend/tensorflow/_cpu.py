"""Faster ways to run stock layers and Adam where TensorFlow goes without XLA, as on a CPU."""

from __future__ import annotations

import contextlib
import functools
import math
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

from fastak import _startup
from fastak.backend._keras_internals import sublayers
from fastak.backend._notices import without_notices
from fastak.backend.kernels import _generic, _switch

_WIDE = 64  # Untuned. The fewest input channels at which bfloat16 gains more than its casts cost.


@keras.saving.register_keras_serializable("fastak")
class Adam(keras.optimizers.Adam):
    """Adam with one kernel a weight in place of twenty, which is quicker to trace and to run."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        plain = variable.dtype == "float32" and not len(getattr(learning_rate, "shape", ()))
        if self.amsgrad or isinstance(gradient, tf.IndexedSlices) or not plain:
            super().update_step(gradient, variable, learning_rate)
            return
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def tune_for_cpu(model: keras.Model) -> str | None:
    """Switch layers in place to faster equivalents. Return any mixed precision that pays."""
    for layer in sublayers(model):
        if type(layer) is layers.BatchNormalization and _switch.is_plain_normalization(layer):
            _switch.override(layer, "call", functools.partial(_normalise, layer))
        elif getattr(type(layer), "convolution_op", None) is layers.Conv2D.convolution_op:
            _switch.override(layer, "convolution_op", functools.partial(_convolve, layer))
    convolutions = [x for x in sublayers(model) if isinstance(x, _switch.CONVOLUTIONS)]
    plain = all(isinstance(x, layers.Conv2D) and x.groups == 1 for x in convolutions)
    pays = plain and any(x.kernel.shape[-2] >= _WIDE for x in convolutions)
    return "mixed_bfloat16" if pays and _has_bfloat16() else None


def spare_single_rows() -> None:
    """Make every Keras convolution in the process double a batch of one row, where that pays.

    Without AVX-512, oneDNN takes 100 times as long to convolve one row as to convolve two. fastak
    turns oneDNN on for the whole process, so this has to mend the user's own models too.
    """
    if not _startup.ASKED_FOR_ONEDNN or "avx512f" in _cpu_flags():
        return
    base = next(kind for kind in layers.Conv2D.__mro__ if "convolution_op" in vars(kind))
    stock = base.convolution_op

    @functools.wraps(stock)
    def convolution_op(layer: Any, inputs: Any, kernel: Any) -> Any:
        if inputs.shape[0] != 1 or tf.config.get_visible_devices("GPU"):
            return stock(layer, inputs, kernel)
        return stock(layer, ops.concatenate([inputs, inputs]), kernel)[:1]

    base.convolution_op = convolution_op


@functools.cache
def spend_bool_notice() -> None:
    """Provoke and drop a harmless "error", which TensorFlow logs only once in a process.

    The message says that oneDNN cannot transpose booleans, which Keras's RNNs do to their masks.
    """
    with without_notices, tf.init_scope(), tf.device("CPU:0"):
        tf.transpose([[True, False], [True, True]])


@functools.cache
def _cpu_flags() -> frozenset[str]:
    """Return the words of /proc/cpuinfo, which include the CPU's flags. Empty except on Linux."""
    with contextlib.suppress(OSError):
        return frozenset(Path("/proc/cpuinfo").read_text().split())
    return frozenset()


def _has_bfloat16() -> bool:
    """Check whether the CPU has bfloat16 instructions. Emulated bfloat16 is slower than float32."""
    return _startup.ASKED_FOR_ONEDNN and "avx512_bf16" in _cpu_flags()


def _normalise(layer: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    """Apply batch normalisation as one kernel instead of a dozen, in under half the time."""
    fits = len(inputs.shape) == 4 and None not in inputs.shape
    fits &= inputs.dtype in ("float32", "bfloat16")
    if not (training and layer.trainable and mask is None and fits):
        return type(layer).call(layer, inputs, training, mask)
    gamma = layer.gamma.value if layer.scale else tf.ones(layer.beta.shape)
    outputs, mean, unbiased = tf.compat.v1.nn.fused_batch_norm(
        inputs, gamma, layer.beta.value, epsilon=layer.epsilon
    )
    variance = unbiased * (1 - 1 / math.prod(inputs.shape[:-1]))
    for average, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        average.assign(average.value * layer.momentum + value * (1 - layer.momentum))
    return outputs


def _convolve(layer: Any, inputs: Any, kernel: Any) -> Any:
    """Convolve, but first pad a map smaller than the kernel, where oneDNN is 20 to 40x slower."""
    sides = zip(layer.kernel_size, inputs.shape[1:-1], strict=True)
    usual = layer.data_format == "channels_last" and layer.padding == "same"
    if not usual or all(n is None or size <= n for size, n in sides):
        return type(layer).convolution_op(layer, inputs, kernel)
    window = _generic.Window(layer.kernel_size, layer.strides, layer.dilation_rate, "same")
    padded = _generic.pad(inputs, window, 0.0)
    return ops.conv(padded, kernel, layer.strides, "valid", "channels_last", layer.dilation_rate)
