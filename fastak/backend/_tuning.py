"""Faster ways to run two stock layers with TensorFlow on a CPU. The results are the same."""

from __future__ import annotations

import contextlib
import functools
import math
from pathlib import Path
from typing import Any

import keras
from keras import layers, ops

from fastak import _startup
from fastak.backend import _generic, _switch
from fastak.backend._framework import framework


def tune_for_cpu(model: keras.Model) -> None:
    if framework.fused_batch_norm is None:
        return
    for layer in _switch.sublayers(model):
        if type(layer) is layers.BatchNormalization and _is_plain(layer):
            _switch.override(layer, "call", functools.partial(_normalise, layer))
        elif getattr(type(layer), "convolution_op", None) is layers.Conv2D.convolution_op:
            _switch.override(layer, "convolution_op", functools.partial(_convolve, layer))


def spare_single_rows() -> None:
    """Without AVX-512, oneDNN takes 100 times as long to convolve one row as to convolve two.

    Turning oneDNN on is fastak's doing, and holds for the whole process. So this has to mend every
    Keras convolution in it, those of a model that the user loads or builds included.
    """
    if framework.fused_batch_norm is None or not _startup.ASKED_FOR_ONEDNN:
        return
    with contextlib.suppress(OSError):
        if "avx512f" in Path("/proc/cpuinfo").read_text():
            return
    base = next(kind for kind in layers.Conv2D.__mro__ if "convolution_op" in vars(kind))
    stock = base.convolution_op

    @functools.wraps(stock)
    def convolution_op(layer: Any, inputs: Any, kernel: Any) -> Any:
        if inputs.shape[0] != 1 or framework.gpus():
            return stock(layer, inputs, kernel)
        return stock(layer, ops.concatenate([inputs, inputs]), kernel)[:1]

    base.convolution_op = convolution_op


def _is_plain(layer: Any) -> bool:
    special = layer.synchronized or getattr(layer, "renorm", False)
    return layer.axis == -1 and layer.scale and layer.center and not special


def _normalise(layer: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    """One kernel in place of a dozen, in under half their time."""
    fits = len(inputs.shape) == 4 and None not in inputs.shape and inputs.dtype == "float32"
    if not (training and layer.trainable and mask is None and fits):
        return type(layer).call(layer, inputs, training, mask)
    outputs, mean, unbiased = framework.fused_batch_norm(
        inputs, layer.gamma.value, layer.beta.value, epsilon=layer.epsilon
    )
    variance = unbiased * (1 - 1 / math.prod(inputs.shape[:-1]))
    for average, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        average.assign(average * layer.momentum + value * (1 - layer.momentum))
    return outputs


def _convolve(layer: Any, inputs: Any, kernel: Any) -> Any:
    """oneDNN takes 20 to 40 times as long when a kernel is larger than the map that it pads."""
    sides = zip(layer.kernel_size, inputs.shape[1:-1], strict=True)
    usual = layer.data_format == "channels_last" and layer.padding == "same"
    if not usual or all(n is None or size <= n for size, n in sides):
        return type(layer).convolution_op(layer, inputs, kernel)
    window = _generic.Window(layer.kernel_size, layer.strides, layer.dilation_rate, "same")
    padded = _generic.pad(inputs, window, 0.0)
    return ops.conv(padded, kernel, layer.strides, "valid", "channels_last", layer.dilation_rate)
