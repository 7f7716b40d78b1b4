"""Helpers for building models with Keras's functional API."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any

from fastak.backend import framework


def single(items: Sequence[Any]) -> Any:
    """Keras and AutoKeras both spell a list of one without the list."""
    return items[0] if len(items) == 1 else list(items)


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
