"""Bounds the one cache of JAX's that has no bound: its traces of each function for each shape.

A model's traces are freed with the model. Traces of `jax.numpy`'s functions would stay for good,
and a model of a new shape adds a hundred. `jax.clear_caches` would make every model compile again.
"""

from __future__ import annotations

from typing import Any

from jax._src.interpreters import partial_eval

_MAX_TRACES = 2048  # as in most of JAX's other caches; about 25 MB
_LASTING = ("jax.", "fastak.layers.")  # modules whose functions live as long as the process


def trim() -> None:
    """Drop the traces of library functions, if there are many. Compiled programs are untouched."""
    cache: Any = getattr(partial_eval, "trace_to_jaxpr", None)
    if not hasattr(cache, "evict_weakref") or cache.cache_info().currsize <= _MAX_TRACES:
        return
    traced = (key[0]() for key in cache.cache_keys())
    lasting = [f for f in traced if str(getattr(f, "__module__", "")).startswith(_LASTING)]
    if len(lasting) > _MAX_TRACES:
        for function in {id(f): f for f in lasting}.values():
            cache.evict_weakref(function)
