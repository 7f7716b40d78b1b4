"""Picks the module that matches Keras's backend."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import keras

if TYPE_CHECKING or keras.backend.backend() == "tensorflow":
    from fastak.backend.tensorflow import _core as framework
elif keras.backend.backend() == "jax":
    from fastak.backend.jax import _core as framework
elif keras.backend.backend() == "torch":
    from fastak.backend.torch import _core as framework
else:
    raise ImportError(
        f"fastak cannot train on Keras's {keras.backend.backend()!r} backend. Set KERAS_BACKEND to "
        "'tensorflow', 'jax' or 'torch' before importing Keras."
    )


def tensorflow_serving(what: str = "This") -> Any:
    """The module `_tensorflow_serving`. On another backend, the error says that `what` needs it."""
    if keras.backend.backend() != "tensorflow":
        raise RuntimeError(
            f"{what} needs TensorFlow, but Keras runs on {framework.NAME}. Call save(path) here, "
            "and then fastak.load(path) in a process with KERAS_BACKEND=tensorflow."
        )
    from fastak.backend.tensorflow import _serving

    return _serving


__all__ = ["framework", "tensorflow_serving"]
