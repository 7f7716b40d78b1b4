"""Switches the layers of a built model to other kernels, in place and with the same weights.

Cloning would miss the layers inside nested models and users' own layers. Nothing set here is part
of a layer's config, so a switched model saves as a stock one.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from typing import Any

import keras
from keras import layers, ops

from fastak.backend._keras_internals import sublayers
from fastak.backend.kernels import _generic as generic

_DENSE = (layers.Conv1D, layers.Conv2D, layers.Conv3D)
_DEPTHWISE = (layers.DepthwiseConv1D, layers.DepthwiseConv2D)
_SEPARABLE = (layers.SeparableConv1D, layers.SeparableConv2D)
MAX_POOLINGS = (layers.MaxPooling1D, layers.MaxPooling2D, layers.MaxPooling3D)
_AVERAGE = (layers.AveragePooling1D, layers.AveragePooling2D, layers.AveragePooling3D)
CONVOLUTIONS = (*_DENSE, *_DEPTHWISE, *_SEPARABLE)
POOLINGS = (*MAX_POOLINGS, *_AVERAGE)
RECURRENT = (layers.LSTM, layers.GRU)

Convolve = Callable[[Any, Any, generic.Window], Any]  # of inputs and a kernel


def use_generic(model: keras.Model, kinds: Collection[str] = ("convolution", "recurrent")) -> None:
    """Switch the layers of these kinds from cuDNN to generic kernels."""
    if "convolution" in kinds:
        use_generic_convolutions(model, (*CONVOLUTIONS, *POOLINGS))
    if "recurrent" in kinds:
        _use_generic_recurrence(model)


def use_generic_convolutions(model: keras.Model, kinds: Collection[type[Any]]) -> None:
    for layer in sublayers(model):
        if isinstance(layer, tuple(kinds)):
            for name, method in generic_methods(layer).items():
                override(layer, name, method)


def generic_methods(layer: keras.Layer, convolve: Convolve = generic.convolve) -> dict[str, Any]:
    """Make the methods that take a convolution or a pooling off cuDNN.

    What a subclass has redefined stays as it is. Keras tells subclasses to build on
    `convolution_op`, though its own `Conv1D` does not call that.
    """
    stock = next(kind for kind in (*CONVOLUTIONS, *POOLINGS) if isinstance(layer, kind))
    if stock in _DENSE and type(layer).convolution_op is not stock.convolution_op:
        return {}
    methods: dict[str, Any] = {}
    if stock in _DENSE:
        methods["convolution_op"] = functools.partial(_convolution_op, layer, convolve)
    if type(layer).call is stock.call:
        methods["call"] = _generic_call(layer, convolve)
    return methods


def _use_generic_recurrence(model: keras.Model) -> None:
    for layer in sublayers(model):
        if isinstance(layer, RECURRENT):
            layer.use_cudnn = False
            layer.supports_jit = True  # Keras cleared this when it chose cuDNN


def has_generic_convolutions(model: keras.Model) -> bool:
    kinds = (*CONVOLUTIONS, *POOLINGS)
    found = (vars(layer) for layer in sublayers(model) if isinstance(layer, kinds))
    return any("call" in own or "convolution_op" in own for own in found)


def confine(
    model: keras.Model, scope: Callable[[], AbstractContextManager[Any]], *, training: bool = True
) -> None:
    """Make a model that is handed to the user run inside `scope`.

    With `training=False`, the scope does not apply to training.
    """

    def scoped(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            with scope() if training or not kwargs.get("training") else contextlib.nullcontext():
                return method(*args, **kwargs)

        return call

    # A compiled function takes its device from where it is called, so `call` is not enough.
    for name in (
        "call",
        "evaluate",
        "predict",
        "predict_on_batch",
        "test_on_batch",
        *["fit"] * training,
    ):
        override(model, name, scoped(getattr(model, name)))


def override(layer: keras.Layer, name: str, function: Callable[..., Any]) -> None:
    object.__setattr__(layer, name, function)  # past Keras's tracking of attributes


@contextlib.contextmanager
def overridden(
    layer: keras.Layer, name: str, function: Callable[..., Any] | None
) -> Iterator[None]:
    """Replace a layer's method within a scope. None selects the method of the layer's class."""
    before = vars(layer).pop(name, None)
    if function:
        override(layer, name, function)
    try:
        yield
    finally:
        vars(layer).pop(name, None)
        if before:
            override(layer, name, before)


def is_plain_normalization(layer: Any) -> bool:
    """Check that a `BatchNormalization` uses none of the options that the faster forms lack."""
    special = layer.synchronized or getattr(layer, "renorm", False)
    return layer.axis == -1 and layer.center and not special


def _generic_call(layer: keras.Layer, convolve: Convolve) -> Callable[[Any], Any]:
    form = _pool if isinstance(layer, POOLINGS) else functools.partial(_convolve, convolve)

    def call(inputs: Any) -> Any:
        y = _channels_last(layer, functools.partial(form, layer), inputs)
        activation = getattr(layer, "activation", None)
        return y if activation is None else activation(y)

    return call


def _convolution_op(layer: keras.Layer, convolve: Convolve, inputs: Any, kernel: Any) -> Any:
    return _channels_last(layer, lambda x: convolve(x, kernel, _window(layer)), inputs)


def _convolve(convolve: Convolve, layer: keras.Layer, x: Any) -> Any:
    if isinstance(layer, _DEPTHWISE):
        y = generic.convolve_depthwise(x, layer.kernel, _window(layer))
    elif isinstance(layer, _SEPARABLE):
        y = generic.convolve_depthwise(x, layer.depthwise_kernel, _window(layer))
        ones = (1,) * layer.rank
        y = generic.convolve(y, layer.pointwise_kernel, generic.Window(ones, ones, ones, "valid"))
    else:
        y = convolve(x, layer.kernel, _window(layer))
    return y + layer.bias if layer.use_bias else y


def _pool(layer: keras.Layer, x: Any) -> Any:
    window = generic.Window(layer.pool_size, layer.strides, (1,) * len(x.shape), layer.padding)
    return (generic.max_pool if isinstance(layer, MAX_POOLINGS) else generic.average_pool)(
        x, window
    )


def _window(layer: keras.Layer) -> generic.Window:
    return generic.Window(layer.kernel_size, layer.strides, layer.dilation_rate, layer.padding)


def _channels_last(layer: keras.Layer, function: Callable[[Any], Any], x: Any) -> Any:
    if layer.data_format == "channels_last":
        return function(x)
    return ops.moveaxis(function(ops.moveaxis(x, 1, -1)), -1, 1)
