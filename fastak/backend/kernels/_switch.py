"""Switches the layers of a built model to other kernels, in place and with the same weights.

Cloning would miss the layers inside nested models and users' own layers. Nothing set here is part
of a layer's config, so a switched model saves as a stock one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any

import keras
from keras import layers, ops

from fastak.backend._keras_internals import sublayers
from fastak.backend.kernels import _generic as generic

_DENSE = (layers.Conv1D, layers.Conv2D, layers.Conv3D)
_DEPTHWISE = (layers.DepthwiseConv1D, layers.DepthwiseConv2D)
_SEPARABLE = (layers.SeparableConv1D, layers.SeparableConv2D)
_MAX = (layers.MaxPooling1D, layers.MaxPooling2D, layers.MaxPooling3D)
_AVERAGE = (layers.AveragePooling1D, layers.AveragePooling2D, layers.AveragePooling3D)
CONVOLUTIONS = (*_DENSE, *_DEPTHWISE, *_SEPARABLE)
POOLINGS = (*_MAX, *_AVERAGE)
RECURRENT = (layers.LSTM, layers.GRU)


def use_generic(model: keras.Model, kinds: Collection[str] = ("convolution", "recurrent")) -> None:
    """Take the layers of these kinds off cuDNN."""
    if "convolution" in kinds:
        _use_generic_convolutions(model)
    if "recurrent" in kinds:
        _use_generic_recurrence(model)


def _use_generic_convolutions(model: keras.Model) -> None:
    for layer in sublayers(model):
        stock = next((c for c in (*CONVOLUTIONS, *POOLINGS) if isinstance(layer, c)), None)
        if stock is None:
            continue
        # What a subclass has redefined stays as it is. `convolution_op` is the method that
        # Keras tells subclasses to build on.
        own_op = stock in _DENSE and type(layer).convolution_op is not stock.convolution_op
        if stock in _DENSE and not own_op:
            override(layer, "convolution_op", functools.partial(_convolution_op, layer))
        if type(layer).call is stock.call and not own_op:
            override(layer, "call", _generic_call(layer))


def _use_generic_recurrence(model: keras.Model) -> None:
    for layer in sublayers(model):
        if isinstance(layer, RECURRENT):
            layer.use_cudnn = False
            layer.supports_jit = True  # Keras cleared this when it chose cuDNN


def confine(model: keras.Model, scope: Callable[[], AbstractContextManager[Any]]) -> None:
    """Make a model that is handed to the user enter `scope` whenever it runs."""

    def scoped(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            with scope():
                return method(*args, **kwargs)

        return call

    # A compiled function takes its device from where it is called, so `call` is not enough.
    for name in ("call", "fit", "evaluate", "predict", "predict_on_batch", "test_on_batch"):
        override(model, name, scoped(getattr(model, name)))


def override(layer: keras.Layer, name: str, function: Callable[..., Any]) -> None:
    object.__setattr__(layer, name, function)  # past Keras's tracking of attributes


def _generic_call(layer: keras.Layer) -> Callable[[Any], Any]:
    form = _pool if isinstance(layer, POOLINGS) else _convolve

    def call(inputs: Any) -> Any:
        y = _channels_last(layer, functools.partial(form, layer), inputs)
        activation = getattr(layer, "activation", None)
        return y if activation is None else activation(y)

    return call


def _convolution_op(layer: keras.Layer, inputs: Any, kernel: Any) -> Any:
    return _channels_last(layer, lambda x: generic.convolve(x, kernel, _window(layer)), inputs)


def _convolve(layer: keras.Layer, x: Any) -> Any:
    if isinstance(layer, _DEPTHWISE):
        y = generic.convolve_depthwise(x, layer.kernel, _window(layer))
    elif isinstance(layer, _SEPARABLE):
        y = generic.convolve_depthwise(x, layer.depthwise_kernel, _window(layer))
        ones = (1,) * layer.rank
        y = generic.convolve(y, layer.pointwise_kernel, generic.Window(ones, ones, ones, "valid"))
    else:
        y = generic.convolve(x, layer.kernel, _window(layer))
    return y + layer.bias if layer.use_bias else y


def _pool(layer: keras.Layer, x: Any) -> Any:
    window = generic.Window(layer.pool_size, layer.strides, (1,) * len(x.shape), layer.padding)
    return (
        generic.max_pool(x, window) if isinstance(layer, _MAX) else generic.average_pool(x, window)
    )


def _window(layer: keras.Layer) -> generic.Window:
    return generic.Window(layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding)


def _channels_last(layer: keras.Layer, function: Callable[[Any], Any], x: Any) -> Any:
    if layer.data_format == "channels_last":
        return function(x)
    return ops.moveaxis(function(ops.moveaxis(x, 1, -1)), -1, 1)
