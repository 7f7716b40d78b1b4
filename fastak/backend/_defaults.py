"""The types and the seeds that Keras gives fastak's layers, whatever the process has set.

They apply only to the calling thread. Other threads keep their settings.
"""

from __future__ import annotations

import contextlib
import functools
import random
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from fastak.backend import _keras_internals
from fastak.backend._threads import SharedScope, setting

_Function = TypeVar("_Function", bound=Callable[..., Any])

_generator: ContextVar[random.Random | None] = ContextVar("generator", default=None)
_floatx: ContextVar[str | None] = ContextVar("floatx", default=None)


class _Seeds:
    def randint(self, low: int, high: int) -> int:
        return (_generator.get() or random).randint(low, high)


_own_seeds = SharedScope(lambda: _keras_internals.seeds_drawn_by(_Seeds()))
_own_floatx = SharedScope(
    lambda: _keras_internals.floatx_chosen_by(lambda usual: _floatx.get() or usual)
)


@contextlib.contextmanager
def seeding(seed: int) -> Iterator[None]:
    """Open a scope in which layers draw their seeds from a new generator instead of Python's."""
    with _own_seeds, setting(_generator, random.Random(seed)):
        yield


@contextlib.contextmanager
def float32() -> Iterator[None]:
    """Open a scope in which Keras's `floatx` and its default dtype policy are float32."""
    with _own_floatx, setting(_floatx, "float32"), _keras_internals.dtype_policy("float32"):
        yield


def in_float32(function: _Function) -> _Function:
    """Decorate a function to run under `float32`.

    With `float32()` itself as the decorator, the function's warnings would point at contextlib.
    """

    @functools.wraps(function)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        with float32():
            return function(*args, **kwargs)

    return cast(_Function, scoped)
