"""Work that goes on beside the caller's, and settings of the process that threads share."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")


def in_background(function: Callable[..., _T], *args: Any) -> Future[_T]:
    """Call a function on a thread of its own, with the caller's context variables."""
    worker = ThreadPoolExecutor(1)
    future = worker.submit(contextvars.copy_context().run, function, *args)
    worker.shutdown(wait=False)
    return future


def once(function: Callable[..., _T]) -> Callable[..., _T]:
    """Cache results like `functools.cache`, but make concurrent callers wait for the first call."""
    cached, lock = functools.cache(function), threading.RLock()

    @functools.wraps(function)
    def call(*args: Any) -> _T:
        with lock:
            return cached(*args)

    return call


@contextlib.contextmanager
def setting(variable: contextvars.ContextVar[_T], value: _T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class SharedScope:
    """Keeps a scope that changes the whole process open for as long as any thread is within it."""

    def __init__(self, scope: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        self._scope, self._lock, self._inside = scope, threading.Lock(), 0
        self._opened = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._opened.enter_context(self._scope())
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._opened.close()
