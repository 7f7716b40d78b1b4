"""Helpers for building models with Keras's functional API."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from fastak.backend import float32, framework, seeding


def single(items: Sequence[Any]) -> Any:
    """Unwrap a list of one, as Keras and AutoKeras both do."""
    return items[0] if len(items) == 1 else list(items)


@contextlib.contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Open a scope that seeds new layers, and makes them compute in float32."""
    with seeding(seed), float32(), framework.initialising():
        yield
