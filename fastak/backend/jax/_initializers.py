"""Initial weights made by NumPy. JAX would compile a program for each of their shapes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import numpy as np
from keras.src.initializers import constant_initializers, random_initializers

_patching = threading.RLock()


@contextlib.contextmanager
def on_host() -> Iterator[None]:
    """A scope in which Keras's initialisers compute their formulas with NumPy."""
    with (
        _patching,
        mock.patch.object(random_initializers, "random", _Draws()),
        mock.patch.object(random_initializers, "ops", _Arrays()),
        mock.patch.object(constant_initializers, "ops", _Arrays()),
    ):
        yield


class _Arrays:
    def __getattr__(self, name: str) -> Any:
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

        return draw if name in _KINDS else stock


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
