"""Helpers for building models with Keras's functional API."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
from keras import KerasTensor

from fastak.backend import framework


def single(items: Sequence[Any]) -> Any:
    """Keras and AutoKeras both spell a list of one without the list."""
    return items[0] if len(items) == 1 else list(items)


def reapply(
    model: keras.Model, inputs: Sequence[KerasTensor], call: Callable[..., Any] | None = None
) -> list[KerasTensor]:
    """A model's own layers on other inputs, not nested. `call(layer, ...)` may step in for each."""

    def step(operation: Any) -> Any:
        return (lambda *args, **kwargs: call(operation, *args, **kwargs)) if call else operation

    return keras.tree.flatten(model._run_through_graph(list(inputs), operation_fn=step))


@contextlib.contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """For making layers. Keras seeds them from Python's generator, which is the caller's."""
    state = random.getstate()
    random.seed(seed)
    try:
        with framework.initialising():
            yield
    finally:
        random.setstate(state)
