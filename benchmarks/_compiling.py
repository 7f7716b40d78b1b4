"""Watches tracing, compiling and reads from the device, in the framework and so for any fastak."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import keras


class Compiling:
    """Starts watching when it is made.

    Attributes:
        compilations: The seconds of each. On TensorFlow, that is a function's first call.
    """

    def __init__(self) -> None:
        self.compilations: list[float] = []
        self._spans: list[tuple[float, float]] = []
        (self._watch_jax if keras.backend.backend() == "jax" else self._watch_tensorflow)()

    @property
    def seconds(self) -> float:
        """Of tracing and compiling. What is nested or simultaneous counts once."""
        total, reached = 0.0, 0.0
        for start, end in sorted(self._spans):
            total, reached = total + max(end - max(start, reached), 0), max(reached, end)
        return total

    def _add(self, seconds: float, *, compiles: bool) -> None:
        self._spans.append((time.monotonic() - seconds, time.monotonic()))
        self.compilations += [seconds] * compiles

    def _watch_jax(self) -> None:
        import jax

        def hear(event: str, seconds: float, **_: Any) -> None:
            if event.startswith("/jax/core/compile/"):
                self._add(seconds, compiles="backend_compile" in event)

        jax.monitoring.register_event_duration_secs_listener(hear)

    def _watch_tensorflow(self) -> None:
        from tensorflow.python.eager import context
        from tensorflow.python.framework import func_graph

        called: set[str] = set()
        call = context.Context.call_function

        def timed(function: Callable[..., Any], *args: Any, compiles: bool, **kwargs: Any) -> Any:
            start = time.monotonic()
            found = function(*args, **kwargs)
            self._add(time.monotonic() - start, compiles=compiles)
            return found

        def call_function(own: Any, name: str, *args: Any, **kwargs: Any) -> Any:
            if name in called:
                return call(own, name, *args, **kwargs)
            called.add(name)
            return timed(call, own, name, *args, compiles=True, **kwargs)

        context.Context.call_function = call_function
        trace = func_graph.func_graph_from_py_func
        func_graph.func_graph_from_py_func = functools.partial(timed, trace, compiles=False)
