"""Compiles stateful Keras code with JAX.

The code is made pure by running it in a `StatelessScope` over the variables that it names, and the
new values are written back afterwards.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import keras
import numpy as np

from fastak.backend._config import ExecutionConfig
from fastak.backend._loops import Loop, run_in_python
from fastak.backend._notices import while_compiling
from fastak.backend._threads import in_background
from fastak.backend.jax import _options, _traces

# Untuned. Up to this size, a call leaves the old state as it was, so that a snapshot costs nothing.
# A larger state is updated in place, and copied for a snapshot.
_MAX_COPIED_BYTES = 1 << 27


class Loops:
    """Loops as one XLA program under `config.xla`, or else as Python loops over compiled bodies.

    Attributes:
        program: The single XLA program. It takes the variables' values, arguments and counts.
    """

    def __init__(
        self, loops: Sequence[Loop], variables: Sequence[Any], config: ExecutionConfig
    ) -> None:
        self._loops, self._variables, self._config = loops, variables, config
        self._bodies = [_new_state(loop.body, variables) for loop in loops]
        self._compiling: Future[Any] | None = None
        self._is_new = True
        size = sum(value.nbytes for value in values_of(variables))
        self._in_place = not config.eager and (not config.xla or size > _MAX_COPIED_BYTES)
        # State that came back divided among devices would make the next call compile again.
        layout = getattr(config.replicas, "whole", None)
        donated = (0,) * self._in_place
        jit = functools.partial(_jit, config=config, donate_argnums=donated, out_shardings=layout)
        self.program, self._each = jit(self._stretches), list(map(jit, self._bodies))

    def __call__(self, arguments: Any, counts: np.ndarray) -> None:
        if self._compiling:
            self._compiling.exception()  # the call meets any error again
            self._compiling = None
        is_new, self._is_new = self._is_new, False
        with _scope(self._config), while_compiling(self._config, is_new):
            state, arguments = _moved((values_of(self._variables), arguments), self._config)
            if self._config.xla:
                state = self.program(state, arguments, jax.device_put(counts))
            else:

                def advance(body: Callable[..., Any], *given: Any) -> None:
                    state[:] = body(state, *given)

                run_in_python(
                    [functools.partial(advance, f) for f in self._each], arguments, counts
                )
            assign(self._variables, state)

    def compile(self, arguments: Any, counts: np.ndarray) -> None:
        if not self._config.xla:
            return
        with _scope(self._config):
            given = _moved((values_of(self._variables), arguments), self._config)
            lowered = self.program.lower(*given, jax.device_put(counts))
        # XLA releases the GIL, and JAX caches the result for the call.
        self._compiling = in_background(self._finish_compiling, lowered)

    def _finish_compiling(self, lowered: Any) -> None:
        with while_compiling(self._config, is_new=True):
            lowered.compile()

    def read(self, variables: Sequence[Any]) -> list[Any]:
        return self._kept(values_of(variables))

    def write(self, variables: Sequence[Any], tensors: Sequence[Any]) -> None:
        assign(variables, self._kept(list(tensors)))

    def _kept(self, arrays: list[Any]) -> list[Any]:
        return jax.device_put(arrays, may_alias=False) if self._in_place else arrays

    def _stretches(self, state: list[Any], arguments: Any, counts: Any) -> list[Any]:
        def take(stretch: Any, state: list[Any]) -> list[Any]:
            for number, (loop, body) in enumerate(zip(self._loops, self._bodies, strict=True)):
                once = functools.partial(_swapped, body, arguments, stretch)
                state = _repeat(once, state, counts[stretch, number], loop.block)
            return state

        busy = jax.numpy.where(counts.any(axis=1), np.arange(len(counts), dtype="int32") + 1, 0)
        return jax.lax.fori_loop(0, busy.max(), take, state)


def _swapped(body: Callable[..., Any], arguments: Any, stretch: Any, index: Any, state: Any) -> Any:
    return body(state, arguments, stretch, index)


def _repeat(once: Callable[[Any, Any], Any], state: Any, count: Any, block: int) -> Any:
    def whole_block(number: Any, state: Any) -> Any:
        return jax.lax.fori_loop(0, block, lambda i, x: once(number * block + i, x), state)

    return jax.lax.fori_loop(0, count // block, whole_block if block > 1 else once, state)


def _new_state(body: Callable[..., None], variables: Sequence[Any]) -> Callable[..., list[Any]]:
    pure = purify(body, variables)

    def advance(state: list[Any], *args: Any) -> list[Any]:
        return pure(state, *args)[0]

    return advance


def compile_call(
    function: Callable[..., list[Any]], variables: Sequence[Any], config: ExecutionConfig
) -> Callable[..., list[Any]]:
    pure = purify(function, variables)
    compiled = _jit(lambda *args: pure(*args)[1], config)

    seen: set[Any] = set()
    tracing = threading.Lock()  # a layer may change itself while it runs in Python

    def run(*args: Any) -> list[Any]:
        shapes = tuple(map(np.shape, jax.tree.leaves(args)))
        is_new = shapes not in seen
        turn = tracing if is_new or config.eager else contextlib.nullcontext()
        with turn, _scope(config), full_precision(config.gpu), while_compiling(config, is_new):
            found = compiled(*_moved((values_of(variables), *jax.device_put(args)), config))
        seen.add(shapes)
        return found

    return run


def purify(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    """Turn `function(*args)` into `(state, *args) -> (state, result)`."""

    def pure(state: list[Any], *args: Any) -> tuple[list[Any], Any]:
        with keras.StatelessScope(zip(variables, state, strict=True)) as scope:
            result = function(*args)
        return [scope.get_current_value(v) for v in variables], result

    return pure


def full_precision(gpu: bool = True) -> contextlib.AbstractContextManager[Any]:
    return jax.default_matmul_precision("float32") if gpu else contextlib.nullcontext()


def on_cpu() -> contextlib.AbstractContextManager[Any]:
    return jax.default_device(jax.devices("cpu")[0])


def values_of(variables: Sequence[Any]) -> list[Any]:
    return [variable.value for variable in variables]


def assign(variables: Sequence[Any], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _jit(function: Callable[..., Any], config: ExecutionConfig, **settings: Any) -> Any:
    _traces.trim()
    options = _options.compiler_options(gpu=config.gpu and not config.cpu_offload)
    return jax.jit(function, compiler_options=options, **settings)


@contextlib.contextmanager
def _scope(config: ExecutionConfig) -> Iterator[None]:
    device = on_cpu() if config.cpu or config.cpu_offload else contextlib.nullcontext()
    with device, jax.disable_jit() if config.eager else contextlib.nullcontext():
        yield


def _moved(arrays: Any, config: ExecutionConfig) -> Any:
    if config.cpu or config.cpu_offload:
        return jax.device_put(arrays, jax.devices("cpu")[0])
    return config.replicas.share(arrays)
