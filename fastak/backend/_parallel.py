"""One training step over several devices. `framework.replicas` makes them from a strategy."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import keras


class DataParallel:
    """Spreads a training step over devices. This base class is for one device, and does nothing."""

    count = 1

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Open the scope in which to build a model and its optimiser."""
        return contextlib.nullcontext()

    def adapt(self, model: keras.Model) -> None:
        """Make the layers of a model act as if one device had the whole batch."""

    def share(self, arrays: Any) -> Any:
        """Put `arrays` where a step on any of the devices can read them."""
        return arrays

    def run(self, update: Callable[[Any], list[Any]], batch: Any) -> list[Any]:
        """Call `update` on each replica's rows. Average scalar results, and join the rest."""
        return update(batch)


SINGLE_DEVICE = DataParallel()
