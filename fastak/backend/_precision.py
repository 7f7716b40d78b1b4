"""Mixed precision for the train step alone.

Models are built, scored and saved in float32, so they predict the same on every device. Only
while the train step is traced do the layers that gain from half precision compute in it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import keras
from keras import layers

from fastak.backend._switch import CONVOLUTIONS, POOLINGS

# Exact types: a user's subclass may hold float32 constants of its own. Recurrent layers are left
# out because JAX's cuDNN LSTM is float32 only.
_HALF_SAFE = {
    *CONVOLUTIONS,
    *POOLINGS,
    layers.Activation,
    layers.BatchNormalization,
    layers.Dense,
    layers.Dropout,
    layers.Flatten,
}


def keep_float32(layer: keras.Layer) -> keras.Layer:
    """Exempt a layer, such as the one that makes the logits."""
    layer._fastak_float32 = True
    return layer


@contextlib.contextmanager
def mixed_precision(model: keras.Model, policy: str | None) -> Iterator[None]:
    """Switch the model's layers to `policy` in place, and back again."""
    switched = [
        layer
        for layer in (_visible(model) if policy else ())
        if type(layer) in _HALF_SAFE
        and layer.dtype_policy.name == "float32"
        and not getattr(layer, "_fastak_float32", False)
    ]
    for layer in switched:
        layer.dtype_policy = policy
    try:
        yield
    finally:
        for layer in switched:
            layer.dtype_policy = "float32"


def _visible(model: keras.Model) -> Iterator[keras.Layer]:
    """Layers that a graph calls. One that a user's `call` uses could meet float32 arithmetic."""
    for layer in model.layers:
        if isinstance(layer, keras.Function | keras.Sequential):
            yield from _visible(layer)
        else:
            yield layer
