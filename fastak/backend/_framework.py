"""Picks the module that matches Keras's backend."""

from __future__ import annotations

from typing import TYPE_CHECKING

import keras

if TYPE_CHECKING or keras.backend.backend() == "tensorflow":
    from fastak.backend import _tensorflow as framework
elif keras.backend.backend() == "jax":
    from fastak.backend import _jax as framework
else:
    raise ImportError(
        f"fastak runs on TensorFlow or JAX, but Keras's backend is {keras.backend.backend()!r}. "
        "Set KERAS_BACKEND to 'tensorflow' or 'jax' before importing Keras."
    )

__all__ = ["framework"]
