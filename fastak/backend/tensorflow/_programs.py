"""Traces stateful Keras code with TensorFlow, and decides where its operations run."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fastak.backend._config import ExecutionConfig
from fastak.backend._loops import Loop, run_in_python
from fastak.backend._notices import while_compiling
from fastak.backend._parallel import SINGLE_DEVICE
from fastak.backend._threads import SharedScope, setting
from fastak.backend.tensorflow import _cpu, _runtime

CUDNN_OPS = ("Conv", "DepthwiseConv", "CudnnRNN", "MaxPool", "AvgPool", "FusedBatchNorm", "LRN")
_FUSED_SHAPES = 8  # Untuned. The most traces to keep; one search meets only a few shapes.

# The config of the function being traced, if its int32 arithmetic needs explicit placement.
_placing: contextvars.ContextVar[ExecutionConfig | None] = contextvars.ContextVar(
    "placing", default=None
)


def on_cpu() -> contextlib.AbstractContextManager[Any]:
    return tf.device("CPU:0")


@contextlib.contextmanager
def offloading() -> Iterator[None]:
    """Put the operations that need cuDNN on the CPU; outside a graph, put all of them there."""

    def device(op: Any) -> str:
        return "/device:CPU:0" if op.type.startswith(CUDNN_OPS) else op.device

    with on_cpu() if tf.executing_eagerly() else tf.compat.v1.device(device):
        yield


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


_full_precision = SharedScope(_without_tf32)


def full_precision(gpu: bool = True) -> contextlib.AbstractContextManager[Any]:
    return _full_precision


class Loops:
    """One graph, which XLA compiles whole under `config.xla`. It runs in `full_precision`."""

    def __init__(
        self, loops: Sequence[Loop], variables: Sequence[Any], config: ExecutionConfig
    ) -> None:
        _cpu.spend_bool_notice()
        self._loops, self._config = loops, config
        # Under XLA, a function for each body would only add to the time of compiling.
        self._bodies = [x.body if _uses_xla(config) else _function(x.body, config) for x in loops]
        whole = tf.function(self._stretches, jit_compile=_uses_xla(config), autograph=False)
        self._program = _Compiled(whole, config)

    def __call__(self, arguments: Any, counts: np.ndarray) -> None:
        if not self._config.eager:
            self._program(arguments, counts)
            return
        with _eager_scope(self._config):
            run_in_python([loop.body for loop in self._loops], arguments, counts)

    def compile(self, arguments: Any, counts: np.ndarray) -> None:
        """Do nothing: tracing holds the GIL, and XLA compiles only what is being run."""

    def read(self, variables: Sequence[Any]) -> list[Any]:
        # A variable copies its buffer before it changes one that a tensor still refers to.
        return [variable.value.read_value() for variable in variables]

    def write(self, variables: Sequence[Any], tensors: Sequence[Any]) -> None:
        for variable, tensor in zip(variables, tensors, strict=True):
            variable.value.assign(tensor, read_value=False)

    def _stretches(self, arguments: Any, counts: Any) -> list[Any]:
        def take(stretch: Any) -> None:
            row = tf.unstack(tf.gather(counts, stretch))
            for loop, body, count in zip(self._loops, self._bodies, row, strict=True):
                _repeat(functools.partial(body, arguments, stretch), count, loop.block)

        busy = tf.where(tf.reduce_sum(counts, axis=1) > 0, tf.range(counts.shape[0]) + 1, 0)
        _repeat(take, tf.reduce_max(busy))
        return []


def _repeat(once: Callable[[Any], Any], count: Any, block: int = 1) -> None:
    def advance(number: Any) -> list[Any]:
        if block == 1:
            once(number)
        else:
            _repeat(lambda index: once(number * block + index), block)
        return [number + 1]

    tf.while_loop(lambda number: number < count // block, advance, [0], parallel_iterations=1)


def compile_call(
    function: Callable[..., list[Any]], variables: Sequence[Any], config: ExecutionConfig
) -> Callable[..., list[Any]]:
    _cpu.spend_bool_notice()

    def eagerly(*args: Any) -> list[Any]:
        with _eager_scope(config):
            return function(*_tensors(args))

    if config.eager or (config.skip_tracing and not (config.cpu or config.cpu_offload)):
        return eagerly
    return _Compiled(_function(function, config), config)


@contextlib.contextmanager
def _eager_scope(config: ExecutionConfig) -> Iterator[None]:
    device = on_cpu() if config.cpu or config.cpu_offload else contextlib.nullcontext()
    with device, full_precision():
        yield


def fuse(function: Callable[..., Any]) -> Callable[..., Any]:

    def call(*args: Any, **kwargs: Any) -> Any:
        shapes = tuple(str(getattr(x, "shape", ())) for x in args)
        with quiet_tracing():
            return _fused(function, shapes, **kwargs)(*args)

    return call


@functools.lru_cache(_FUSED_SHAPES)
def _fused(function: Callable[..., Any], shapes: tuple[str, ...], **settings: Any) -> Any:
    """Compile `function` once for all models that give it these shapes.

    `tf.function`'s own cache holds settings weakly, so it would compile equal ones again.
    """
    bound = functools.partial(function, **settings)
    return tf.function(bound, jit_compile=True, autograph=False)


def integer_arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate an int32 function so that it runs wholly on the host or wholly on the device.

    Outside XLA, TensorFlow keeps most int32 operations on the host and a few on the GPU, with a
    copy at each change. So in a step without XLA, the function is compiled separately or left to
    the host.
    """

    @functools.wraps(function)
    def placed(*args: Any) -> Any:
        config = _placing.get()
        if config is None:
            return function(*args)
        call = functools.partial(function, *args)
        with _placed(None), contextlib.nullcontext() if config.fuse else on_cpu():
            return tf.function(call, jit_compile=True, autograph=False)() if config.fuse else call()

    return placed


def _uses_xla(config: ExecutionConfig) -> bool:
    return config.xla and config.replicas is SINGLE_DEVICE  # XLA cannot compile across devices


def _function(function: Callable[..., Any], config: ExecutionConfig) -> Any:
    xla = _uses_xla(config)

    def traced(*args: Any) -> Any:
        device = offloading() if config.cpu_offload else contextlib.nullcontext()
        with device, _placed(config if config.gpu and not xla else None):
            return function(*args)

    return tf.function(traced, jit_compile=xla, autograph=False)


def _placed(config: ExecutionConfig | None) -> contextlib.AbstractContextManager[None]:
    return setting(_placing, config)


def _tensors(arguments: Any) -> Any:
    """Convert arguments to tensors, except variables: converting one would read all of it."""
    if type(arguments) is tuple and all(type(x) is np.ndarray for x in arguments):
        return tuple(map(tf.constant, arguments))  # in a third of the time
    return tf.nest.map_structure(
        lambda x: x if isinstance(x, tf.Variable) else tf.convert_to_tensor(x), arguments
    )


class _Compiled:
    """Calls concrete functions directly, so that a warm call skips `tf.function`'s dispatch."""

    def __init__(self, function: Any, config: ExecutionConfig) -> None:
        self._function, self._config = function, config
        self._scope = on_cpu if config.cpu else contextlib.nullcontext
        self._traces: dict[tuple[Any, ...], Any] = {}
        self._tracing = threading.Lock()

    def __call__(self, *args: Any) -> list[Any]:
        with self._scope(), full_precision():
            args = _tensors(args)
            leaves = [(list(a.shape), a.dtype) for a in tf.nest.flatten(args)]
            for (shape, _), axes in zip(leaves, self._config.open_axes, strict=False):
                shape[:] = (None if axis in axes else n for axis, n in enumerate(shape))
            key = tuple((tuple(shape), dtype) for shape, dtype in leaves)
            with self._tracing:
                if is_new := key not in self._traces:
                    specs = [tf.TensorSpec(*leaf) for leaf in key]
                    self._traces[key] = self._trace(specs if self._config.open_axes else args)
            with while_compiling(self._config, is_new):
                return self._traces[key](*args)

    def _trace(self, args: Sequence[Any]) -> Callable[..., list[Any]]:
        with quiet_tracing():
            trace = self._function.get_concrete_function(*args)
        return _runtime.releasable(trace) if self._config.replicas is SINGLE_DEVICE else trace


@contextlib.contextmanager
def quiet_tracing() -> Iterator[None]:
    """Drop TensorFlow's advice on retracing: a search traces each of its models on purpose."""

    def keep(record: logging.LogRecord) -> bool:
        return "triggered tf.function retracing" not in str(record.msg)

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)
