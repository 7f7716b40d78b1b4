"""Weights made by NumPy and copied to the device. JAX would compile a program for each shape."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import keras
import numpy as np
from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.backend.jax.ops import core
from keras.src.initializers import constant_initializers, random_initializers

from fastak.backend._threads import SharedScope, setting

_is_on_host = contextvars.ContextVar("is_on_host", default=False)


@contextlib.contextmanager
def on_host() -> Iterator[None]:
    """Open a scope in which Keras's initialisers use NumPy, and arrays become tensors by a copy."""
    with _patches, setting(_is_on_host, True):
        yield


@contextlib.contextmanager
def _patched() -> Iterator[None]:
    with (
        mock.patch.object(random_initializers, "random", _Draws()),
        mock.patch.object(random_initializers, "ops", _Arrays()),
        mock.patch.object(constant_initializers, "ops", _Arrays()),
        mock.patch.object(core, "jnp", _Tensors()),
    ):
        yield


_patches = SharedScope(_patched)


class _Tensors:
    def __getattr__(self, name: str) -> Any:
        return getattr(jax.numpy, name)

    def asarray(self, x: Any, dtype: Any = None) -> Any:
        if _is_on_host.get() and not in_stateless_scope():
            is_array = isinstance(x, np.ndarray | np.generic)
            if is_array or (dtype and all(isinstance(n, int | float) for n in jax.tree.leaves(x))):
                return jax.device_put(np.array(x, dtype))
        return jax.numpy.asarray(x, dtype=dtype)


class _Arrays:
    def __getattr__(self, name: str) -> Any:
        if not _is_on_host.get():
            return getattr(keras.ops, name)
        if name in ("zeros", "ones", "eye", "diag", "sign", "transpose", "reshape"):
            return getattr(np, name)
        return np.linalg.qr if name == "qr" else getattr(keras.ops, name)


class _Draws:
    def __getattr__(self, name: str) -> Any:
        stock = getattr(keras.src.backend.random, name)

        def draw(shape: Any, dtype: Any = None, seed: Any = None, **moments: float) -> Any:
            if not isinstance(seed, int):  # a generator, whose state is Keras's to advance
                return stock(shape, dtype=dtype, seed=seed, **moments)
            found = _KINDS[name](np.random.default_rng(seed % (1 << 64)), shape, **moments)
            return np.asarray(found, dtype or keras.config.floatx())

        return draw if name in _KINDS and _is_on_host.get() else stock


def _truncated(rng: np.random.Generator, shape: Any, mean: float = 0, stddev: float = 1) -> Any:
    x = rng.standard_normal(shape)
    while (outside := np.abs(x) > 2).any():
        x[outside] = rng.standard_normal(outside.sum())
    return mean + stddev * x


_KINDS: dict[str, Callable[..., Any]] = {
    "uniform": lambda rng, shape, minval=0, maxval=1: rng.uniform(minval, maxval, shape),
    "normal": lambda rng, shape, mean=0, stddev=1: rng.normal(mean, stddev, shape),
    "truncated_normal": _truncated,
}
