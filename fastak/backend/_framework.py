"""Picks the module that matches Keras's backend."""

from __future__ import annotations

from typing import Any

import keras

from fastak.backend._base import Backend


def _load() -> Backend:
    match keras.backend.backend():
        case "tensorflow":
            import fastak.backend.tensorflow._core as tensorflow

            return tensorflow
        case "jax":
            import fastak.backend.jax._core as jax

            return jax
        case "torch":
            import fastak.backend.torch._core as torch

            return torch
    raise ImportError(
        f"fastak cannot train on Keras's {keras.backend.backend()!r} backend. Set KERAS_BACKEND to "
        "'tensorflow', 'jax' or 'torch' before importing Keras."
    )


framework = _load()


def tensorflow_serving(what: str = "This") -> Any:
    """Return the module for exports and strings, or raise that `what` needs TensorFlow."""
    if keras.backend.backend() != "tensorflow":
        raise RuntimeError(
            f"{what} needs TensorFlow, but Keras runs on {framework.NAME}. Call save(path) here, "
            "and then fastak.load(path) in a process with KERAS_BACKEND=tensorflow."
        )
    from fastak.backend.tensorflow import _serving

    return _serving
