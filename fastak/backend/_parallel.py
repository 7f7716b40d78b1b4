"""One training step over several devices. `framework.replicas` makes them from a strategy."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import keras


class DataParallel:
    """One device, which needs nothing done."""

    count = 1

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """A model and its optimiser are built within this."""
        return contextlib.nullcontext()

    def adapt(self, model: keras.Model) -> None:
        """Make the layers of a model act as if one device had the whole batch."""

    def share(self, arrays: Any) -> Any:
        """Put them where a step can read them."""
        return arrays

    def run(self, update: Callable[[Any], list[Any]], batch: Any) -> list[Any]:
        """Call `update` on each replica's rows. Its scalars are averaged, and its rows joined."""
        return update(batch)


SINGLE_DEVICE = DataParallel()
