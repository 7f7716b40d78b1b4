"""Chooses the kernels of a training step on a GPU, where they differ from those that predict.

XLA times cuDNN's algorithms for each convolution and each of its gradients. On an H100 that took as
long as 3,400 to 3,600 steps save over generic kernels, for networks ten times apart in their work.
So only a longer run gets cuDNN. A model that is only scored never wins the time back.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import layers, ops

from fastak.backend._config import ExecutionConfig
from fastak.backend._keras_internals import calls_of, sublayers
from fastak.backend._parallel import SINGLE_DEVICE
from fastak.backend.kernels import _generic, _lean, _switch

STEPS_TO_TUNE = 3500
# Generic kernels hold every patch of a batch. Patches take up to 4 bytes a number, and may fill a
# third of the device. `_ASSUMED_BYTES` is the device's size if the framework does not report it.
_BYTES_PER_NUMBER, _ASSUMED_BYTES = 12, 12e9
_SMALL_PATCH = 64  # numbers, as in a stem, whose few channels cuDNN would pad
# On an H100, an LSTM over 3 steps was up to twice as fast without cuDNN, which takes about 0.4 ms
# to set up a call. The length at which the two are level is an estimate.
_SHORT_WINDOW = 8


def suits_generic(model: keras.Model, rows: int, device_bytes: int | None) -> bool:
    """Check whether all of a model's convolutions are plain and a batch's patches fit in memory."""
    found = [x for x in sublayers(model) if isinstance(x, _switch.CONVOLUTIONS)]
    if not all(_is_plain(layer) and calls_of(layer) for layer in found):
        return False
    outputs = (calls_of(layer)[0].output_tensors[0].shape[1:-1] for layer in found)
    positions = (math.prod(n or math.inf for n in shape) for shape in outputs)
    numbers = sum(n * _patch(layer) for n, layer in zip(positions, found, strict=True))
    return _BYTES_PER_NUMBER * rows * numbers <= (device_bytes or _ASSUMED_BYTES)


def has_short_windows(model: keras.Model) -> bool:
    """Check whether all of a model's recurrent layers read so few steps that cuDNN is slower."""
    recurrent = [x for x in sublayers(model) if isinstance(x, layers.RNN | layers.Bidirectional)]
    lengths = [node.input_tensors[0].shape[1] for x in recurrent for node in calls_of(x)]
    return bool(lengths) and all(n is not None and n <= _SHORT_WINDOW for n in lengths)


@contextlib.contextmanager
def training_kernels(model: keras.Model, config: ExecutionConfig) -> Iterator[None]:
    """Switch layers to the forms for this step in place, and back again."""
    applies = config.gpu and config.xla and config.replicas is SINGLE_DEVICE
    with contextlib.ExitStack() as undo:
        for layer in sublayers(model) if applies else ():
            for name, method in _forms(layer, config).items():
                undo.enter_context(_switch.overridden(layer, name, method))
        yield


def _forms(layer: Any, config: ExecutionConfig) -> dict[str, Callable[..., Any] | None]:
    """Return the methods that replace a layer's in training. None selects the class's method."""
    if _is_plain(layer):
        if config.tunes and _patch(layer) > _SMALL_PATCH:
            return {"call": None, "convolution_op": None}
        return _switch.generic_methods(layer, _convolve)
    if type(layer) is layers.BatchNormalization and config.precision:
        return {"call": functools.partial(_normalise, layer)}
    is_max = type(layer) in _switch.MAX_POOLINGS and layer.data_format == "channels_last"
    if is_max and tuple(layer.strides) == tuple(layer.pool_size):
        return {"call": functools.partial(_pool, layer, layer.call)}
    return {}


def _is_plain(layer: Any) -> bool:
    own = getattr(type(layer), "convolution_op", None)
    usual = isinstance(layer, _switch.CONVOLUTIONS) and own is layers.Conv2D.convolution_op
    return usual and layer.groups == 1 and layer.data_format == "channels_last"


def _patch(layer: Any) -> int:
    return math.prod(layer.kernel.shape[:-1])


def _convolve(x: Any, kernel: Any, window: _generic.Window) -> Any:
    is_usual = max(window.strides) == 1 and None not in x.shape
    return (_lean if is_usual else _generic).convolve(x, ops.cast(kernel, x.dtype), window)


def _pool(layer: Any, otherwise: Callable[[Any], Any], inputs: Any) -> Any:
    sides = list(zip(inputs.shape[1:-1], layer.pool_size, strict=True))
    if None in inputs.shape or (layer.padding == "same" and any(n % size for n, size in sides)):
        return otherwise(inputs)
    return _lean.max_pool(inputs, layer.pool_size)


def _normalise(layer: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    is_half = keras.backend.standardize_dtype(inputs.dtype) in ("float16", "bfloat16")
    fits = is_half and _switch.is_plain_normalization(layer)
    if not (fits and training and layer.trainable and mask is None):
        return type(layer).call(layer, inputs, training, mask)
    return _lean.normalise(layer, inputs)
