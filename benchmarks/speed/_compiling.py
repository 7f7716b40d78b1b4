"""Watches where a fit's time goes, through the framework, and so for any release of fastak."""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import keras

COMPILING, RUNNING = "compiling", "running programs"
Span = tuple[float, float]


class Compiling:
    """Starts watching when it is made. With `runs`, it waits for each call and times that too.

    Attributes:
        compilations: The seconds of each. On TensorFlow, that is a function's first call.
        spans: By what was done in them. Where two kinds overlap, the one listed first counts.
    """

    def __init__(self, runs: bool = False) -> None:
        self.compilations: list[float] = []
        self.spans: dict[str, list[Span]] = defaultdict(list, {COMPILING: [], RUNNING: []})
        if keras.backend.backend() == "jax":
            self._watch_jax(runs)
        elif keras.backend.backend() == "tensorflow":
            self._watch_tensorflow()

    @property
    def seconds(self) -> float:
        """Of tracing and compiling. What is nested or simultaneous counts once."""
        return _covered(self.spans[COMPILING])

    def watch(self, owner: Any, name: str, kind: str) -> None:
        """Count the time in one of `owner`'s functions as this kind."""
        self.spans.setdefault(kind, [])
        setattr(owner, name, self._timed(getattr(owner, name), kind))

    def shares(self) -> dict[str, float]:
        """Return the seconds of each kind."""
        found, spans = {}, list[Span]()
        for kind, own in self.spans.items():
            before, spans = _covered(spans), spans + own
            found[kind] = _covered(spans) - before
        return found

    def _timed(self, function: Callable[..., Any], kind: str) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            start = time.monotonic()
            try:
                return function(*args, **kwargs)
            finally:
                self.spans[kind].append((start, time.monotonic()))

        return timed

    def _watch_jax(self, runs: bool) -> None:
        import jax

        def hear(event: str, seconds: float, **_: Any) -> None:
            if event.startswith("/jax/core/compile/"):
                self.spans[COMPILING].append((time.monotonic() - seconds, time.monotonic()))
                self.compilations += [seconds] * ("backend_compile" in event)

        def jit(function: Callable[..., Any], **settings: Any) -> Any:
            compiled = stock(function, **settings)
            timed = self._timed(lambda *args: jax.block_until_ready(compiled(*args)), RUNNING)
            timed.__dict__["lower"] = compiled.lower
            return timed if "compiler_options" in settings else compiled  # as whole programs have

        jax.monitoring.register_event_duration_secs_listener(hear)
        if runs:
            stock, jax.jit = jax.jit, jit

    def _watch_tensorflow(self) -> None:
        from tensorflow.python.eager import context
        from tensorflow.python.framework import func_graph

        called: set[str] = set()
        first, later = (
            self._timed(context.Context.call_function, kind) for kind in (COMPILING, RUNNING)
        )

        def call_function(own: Any, name: str, *args: Any, **kwargs: Any) -> Any:
            if name in called:
                return later(own, name, *args, **kwargs)
            called.add(name)
            start, found = time.monotonic(), first(own, name, *args, **kwargs)
            self.compilations.append(time.monotonic() - start)
            return found

        context.Context.call_function = call_function
        self.watch(func_graph, "func_graph_from_py_func", COMPILING)


def _covered(spans: Iterable[Span]) -> float:
    total, reached = 0.0, 0.0
    for start, end in sorted(spans):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total
