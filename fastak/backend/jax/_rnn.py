"""Gets masked sequences through JAX's cuDNN LSTM and its quick GRU, which Keras gives no mask.

Each row's real steps are moved to the front, and the layer runs over all steps unmasked. What it
computes on the padding comes later than every real step, so it can be thrown away. cuDNN's own
ragged lengths are not used, since JAX passes them to the forward kernel alone.
"""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import keras
from keras import layers
from keras.src.backend.jax import rnn as kernels

from fastak.backend._keras_internals import calls_of, sublayers
from fastak.backend.kernels import _switch


def tune_for_gpu(model: keras.Model) -> None:
    for layer in sublayers(model):
        stock = next((kind for kind in _switch.RECURRENT if isinstance(layer, kind)), None)
        if stock and type(layer).inner_loop is stock.inner_loop and _can_pack(layer):
            _switch.override(layer, "inner_loop", functools.partial(_packed_loop, layer))


def reaches_cudnn(layer: keras.Layer) -> bool:
    """Check whether a recurrent layer runs as cuDNN's kernel, which JAX has for LSTMs only."""
    if not isinstance(layer, layers.LSTM) or not layer.use_cudnn or layer.recurrent_dropout:
        return False
    masked = any(node.arguments.kwargs.get("mask") is not None for node in calls_of(layer))
    settings = layer.activation, layer.recurrent_activation, layer.unroll, layer.use_bias
    return (_can_pack(layer) or not masked) and bool(kernels.cudnn_ok(*settings))


def _can_pack(layer: keras.Layer) -> bool:
    """Check that nothing needs the final state, which after packing would include the padding."""
    return not (layer.return_state or layer.stateful)


def _packed_loop(
    layer: keras.Layer, sequences: Any, initial_state: Any, mask: Any, training: bool = False
) -> tuple[Any, Any, Any]:
    """Run `inner_loop` on packed rows. Outputs are in the order in which the steps were read."""
    mask = keras.tree.flatten(mask)[0]
    if layer.go_backwards:  # Keras's own cuDNN path would flip the outputs once too often
        sequences, mask = jnp.flip(sequences, 1), None if mask is None else jnp.flip(mask, 1)
    if mask is None:
        return _forwards(layer, sequences, initial_state, training)

    rows, seen = jnp.arange(len(mask))[:, None], jnp.cumsum(mask, axis=1)
    slots = jnp.where(mask, seen, seen[:, -1:] + jnp.cumsum(~mask, axis=1)) - 1
    real = jnp.where(mask[..., None], sequences, 0)
    packed = jnp.zeros_like(real).at[rows, slots].set(real, unique_indices=True)
    _, outputs, states = _forwards(layer, packed, initial_state, training)
    # As in Keras's loop, a masked step gives zeros, or else repeats the output before it.
    zeroed = layer.zero_output_for_mask
    shown, other = (
        (mask, 0) if zeroed else (seen > 0, keras.tree.flatten(initial_state)[0][:, None])
    )
    steps = slice(None) if layer.return_sequences else slice(-1, None)
    outputs = outputs[rows, jnp.maximum(seen[:, steps] - 1, 0)]
    outputs = jnp.where(shown[:, steps, None], outputs, other)
    return outputs[:, -1], outputs, states


def _forwards(layer: keras.Layer, sequences: Any, state: Any, training: bool) -> Any:
    """Run the layer's stock loop forwards, and return the outputs of all steps."""
    settings = layer.go_backwards, layer.return_sequences
    layer.go_backwards, layer.return_sequences = False, True
    try:
        return type(layer).inner_loop(layer, sequences, state, None, training)
    finally:
        layer.go_backwards, layer.return_sequences = settings
