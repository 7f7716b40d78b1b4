"""Mixed precision for the train step alone.

Models are built, scored and saved in float32, so they predict the same on every device. Only
while the train step is traced do the layers that gain from half precision compute in it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import keras
from keras import layers

from fastak.backend._keras_internals import calls_in, sublayers
from fastak.backend.kernels._switch import CONVOLUTIONS, POOLINGS

# The layers that may compute in half precision. fastak's layers opt in with `is_half_safe`.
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
# The layers whose outputs are of about unit size. fastak's layers opt in with `scales_inputs`.
_SCALING = (
    layers.BatchNormalization,
    layers.Embedding,
    layers.LayerNormalization,
    layers.Normalization,
    layers.Rescaling,
    layers.RNN,
)


def keep_float32(layer: keras.Layer) -> keras.Layer:
    """Exempt a layer from mixed precision, such as the one that makes the logits."""
    layer._fastak_float32 = True
    return layer


@contextlib.contextmanager
def mixed_precision(model: keras.Model, policy: str | None) -> Iterator[None]:
    """Switch the model's layers to `policy` in place, and back again."""
    exposed = _fed_unscaled(model) if policy == "mixed_float16" else set()
    switched = [
        layer
        for layer in (_visible(model) if policy else ())
        if (type(layer) in _HALF_SAFE or vars(type(layer)).get("is_half_safe"))
        and layer.dtype_policy.name == "float32"
        and not getattr(layer, "_fastak_float32", False)
        and id(layer) not in exposed
    ]
    for layer in switched:
        layer.dtype_policy = policy
    try:
        yield
    finally:
        for layer in switched:
            layer.dtype_policy = "float32"


def _visible(model: keras.Model) -> Iterator[keras.Layer]:
    """Yield the layers that the model's graph calls directly.

    Layers inside a user's `call` are left out, since their outputs could meet float32 arithmetic.
    """
    for layer in model.layers:
        if isinstance(layer, keras.Function | keras.Sequential):
            yield from _visible(layer)
        else:
            yield layer


def _fed_unscaled(model: keras.Model) -> set[int]:
    """Return the ids of the layers that an input reaches before anything has scaled it.

    float16 ends at 65,504, which a column of prices exceeds.
    """
    unscaled, exposed = {id(x) for x in model.inputs}, set[int]()
    for node in calls_in(model):
        if not any(id(x) in unscaled for x in node.input_tensors):
            continue
        inside = sublayers(node.operation) if isinstance(node.operation, keras.Layer) else []
        exposed.update(map(id, inside))
        if not any(isinstance(x, _SCALING) or getattr(x, "scales_inputs", 0) for x in inside):
            unscaled.update(map(id, node.output_tensors))
    return exposed
