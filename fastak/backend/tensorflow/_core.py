"""The `Backend` for TensorFlow."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops.parallel_for import control_flow_ops

from fastak.backend import _keras_internals, _machine
from fastak.backend._base import Trainable
from fastak.backend._config import ExecutionConfig, Gpu
from fastak.backend._loops import Loop, run_in_python
from fastak.backend._parallel import SINGLE_DEVICE, DataParallel
from fastak.backend._threads import SharedScope
from fastak.backend.tensorflow import _cpu, _parallel

NAME = "TensorFlow"
CUDA_ON_WINDOWS = False
RUNS_WITHOUT_XLA = True
OFFLOADS_TO = "the CPU"
PREFERS_LIBRARY_PATH = True
Adam: Any = _cpu.Adam
Seeds: Any = _parallel.Seeds

_CUDNN_OPS = ("Conv", "DepthwiseConv", "CudnnRNN", "MaxPool", "AvgPool", "FusedBatchNorm", "LRN")

_GATHERED_ON_GPU = ("bool", "float16", "float32", "float64", "int64")  # as tensors, by GatherV2

# The config of the function being traced, if its int32 arithmetic needs a place of its own.
_placing: contextvars.ContextVar[ExecutionConfig | None] = contextvars.ContextVar(
    "placing", default=None
)

allows_xla = _keras_internals.allows_xla
tune_for_cpu = _cpu.tune_for_cpu
_cpu.spare_single_rows()


def versions() -> dict[str, str]:
    cuda = "yes" if tf.sysconfig.get_build_info()["is_cuda_build"] else "no"
    return {"tensorflow": tf.__version__, "built for CUDA": cuda}


def version_conflicts() -> list[str]:
    return []


def cuda_install_command() -> str:
    return f'pip install "tensorflow[and-cuda]=={tf.__version__}"'


def cudnn_version() -> int:
    """Only its major version is told, by what pip would install with it."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        wanted = "\n".join(metadata.requires("tensorflow") or ())
        major = re.search(r"nvidia-cudnn.*?[>=]=(\d+)", wanted)
        if major and tf.sysconfig.get_build_info()["is_cuda_build"]:
            return 10_000 * int(major[1])
    return 0


def start_without_cudnn() -> None:
    """Do nothing: it only needs a library of cuDNN's name to load."""


def needs_no_cache() -> bool:
    return "tf_xla_persistent_cache_directory" in os.environ.get("TF_XLA_FLAGS", "")


def keep_programs_in(folder: Path) -> None:
    if context.context()._physical_devices is not None:  # it read its flags when it looked for them
        raise RuntimeError("TensorFlow has already started. Import fastak before using it.")
    flag = f'--tf_xla_persistent_cache_directory="{folder}"'
    if flag not in (flags := os.environ.get("TF_XLA_FLAGS", "")):
        os.environ["TF_XLA_FLAGS"] = f"{flags} {flag}".strip()


def gpus() -> list[Gpu]:
    _find_devices()
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [Gpu(d.get("device_name", "GPU"), d.get("compute_capability")) for d in details]


@functools.cache
def _find_devices() -> None:
    with _machine.quiet_without_gpu():
        tf.config.list_physical_devices()


def is_own_error(error: Exception) -> bool:
    return isinstance(error, tf.errors.OpError)


def hides_gpus() -> bool:
    return bool(tf.config.list_physical_devices("GPU")) and not gpus()


def initialising() -> contextlib.AbstractContextManager[Any]:
    """A scope that gives new weights one TensorFlow name. Their Keras names stay as they are.

    TensorFlow builds a kernel of 44 kB for each name and shape that a variable has, and never
    frees it. Keras numbers its layers, so every model would bring new names.
    """
    return tf.variable_creator_scope(lambda make, **given: make(**given | {"name": "weight/"}))


def on_cpu() -> contextlib.AbstractContextManager[Any]:
    return tf.device("CPU:0")


@contextlib.contextmanager
def offloading() -> Iterator[None]:
    """Put the operations that need cuDNN on the CPU; outside a graph, put all of them there."""

    def device(op: Any) -> str:
        return "/device:CPU:0" if op.type.startswith(_CUDNN_OPS) else op.device

    with on_cpu() if tf.executing_eagerly() else tf.compat.v1.device(device):
        yield


def replicas(strategy: Any) -> DataParallel:
    if tf.distribute.has_strategy():
        raise RuntimeError(
            "fit was called inside a strategy's scope. Call it outside, and pass the strategy as "
            "distribution_strategy=."
        )
    if strategy is None or strategy is tf.distribute.get_strategy():
        return SINGLE_DEVICE
    return _parallel.Replicated(strategy)


def to_device(array: np.ndarray) -> Any:
    if array.dtype.name not in _GATHERED_ON_GPU and gpus():
        # For the other dtypes only variables have a GPU gather. A tensor would be copied to the
        # host, whole, by every step that XLA does not compile.
        return tf.Variable(array, trainable=False, name="column")
    # An operation brings it to the default device. Given the array itself, it makes at most one
    # copy on the host, where `convert_to_tensor` and `tf.identity` hold two.
    return tf.raw_ops.Identity(input=array)


def gather(array: Any, indices: Any) -> Any:
    return tf.gather(array, indices)


def to_host(tensors: Sequence[Any], *, frozen: bool = False) -> list[np.ndarray]:
    return [np.asarray(tensor.numpy()) for tensor in tensors]


def put(variable: Any, index: Any, value: Any) -> None:
    variable.value.scatter_update(tf.IndexedSlices(value[None], tf.reshape(index, [1])))


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


_full_precision = SharedScope(_without_tf32)


def full_precision() -> contextlib.AbstractContextManager[Any]:
    return _full_precision


def device_bytes() -> int | None:
    return None  # it reports only what is in use


def can_stack(*, gpu: bool, convolutions: bool) -> bool:
    return not convolutions  # with a kernel for each member, they have no vectorised form


def vectorize(function: Callable[[Any], Any], arguments: Any) -> Any:
    """`tf.vectorized_map`, without the inner `tf.function` that it adds under XLA.

    That function's gradient takes shapes from its outputs. XLA then treats every weight as a
    constant, and compiles again for each step.
    """

    def member(index: Any) -> Any:
        return function(tf.nest.map_structure(lambda x: tf.gather(x, index), arguments))

    width = tf.nest.flatten(arguments)[0].shape[0]
    return control_flow_ops._pfor_impl(member, width, fallback_to_while_loop=True)


def on_first_columns(function: Callable[[Any], Any], x: Any, count: Any) -> Any:
    return function(x[:, :count])


def in_turn(function: Callable[[Any, Any], Any], x: Any, stacked: dict[str, Any]) -> Any:
    for own in zip(*map(tf.unstack, stacked.values()), strict=True):
        x = function(x, dict(zip(stacked, own, strict=True)))
    return x


def descend(step: Callable[[Any, Any], Any], places: Any, levels: int) -> Any:
    return functools.reduce(step, range(levels), places)


def differentiate(
    objective: Callable[[], tuple[Any, list[Any]]], model: Trainable
) -> tuple[list[Any], list[Any]]:
    with tf.GradientTape() as tape:
        loss, report = objective()
        if tf.distribute.has_strategy():  # the optimiser sums the replicas' gradients
            loss = loss / tf.distribute.get_strategy().num_replicas_in_sync
    variables, zero = [v.value for v in model.trainable_variables], tf.UnconnectedGradients.ZERO
    return tape.gradient(loss, variables, unconnected_gradients=zero), report


def apply(optimizer: keras.Optimizer, gradients: list[Any], model: Trainable) -> None:
    optimizer.apply(gradients, model.trainable_variables)


class _Loops:
    """One graph, which XLA compiles whole under `config.xla`. It runs in `full_precision`."""

    def __init__(
        self, loops: Sequence[Loop], variables: Sequence[Any], config: ExecutionConfig
    ) -> None:
        _cpu.spend_bool_notice()
        self._loops, self._config = loops, config
        self._bodies = [_function(loop.body, config) for loop in loops]
        whole = tf.function(self._stretches, jit_compile=_uses_xla(config), autograph=False)
        self._program = _Compiled(whole, config)

    def __call__(self, arguments: Any, counts: np.ndarray) -> None:
        if not self._config.eager:
            self._program(arguments, counts)
            return
        with _eager_scope(self._config):
            run_in_python([loop.body for loop in self._loops], arguments, counts)

    def compile(self, arguments: Any, counts: np.ndarray) -> None:
        """Do nothing: tracing holds Python's lock, and XLA compiles only what is being run."""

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


compile_loops = _Loops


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
        with _quiet_tracing():
            return _fused(function, **kwargs)(*args)

    return call


@functools.cache
def _fused(function: Callable[..., Any], **settings: Any) -> Any:
    """Compile `function` once a shape for all models, since XLA never frees a compilation.

    `tf.function`'s own cache holds settings weakly, so it would compile equal ones again.
    """
    bound = functools.partial(function, **settings)
    return tf.function(bound, jit_compile=True, autograph=False)


def integer_arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function that computes in int32, so that it runs on one side of the bus.

    Outside XLA, TensorFlow keeps most int32 operations on the host and a few on the GPU, with a
    copy at each change. So there the function is compiled by itself, or else left to the host.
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


def tune_for_gpu(model: keras.Model) -> None:
    pass


def reaches_cudnn(layer: keras.Layer) -> bool:
    return not layer.supports_jit  # Keras clears that when it chooses cuDNN


def cudnn_operations(function: Callable[..., Any], *examples: Any) -> set[str]:
    with _quiet_tracing():
        graph = tf.function(function).get_concrete_function(*examples).graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return {node.op for node in nodes if node.op.startswith(_CUDNN_OPS)}


def prefers_xla(*, gpu: bool, convolutions: bool, supports_jit: bool) -> bool:
    # On a CPU, XLA's stride-1 convolutions are slower than TensorFlow's own.
    return supports_jit and (gpu or not convolutions)


def _uses_xla(config: ExecutionConfig) -> bool:
    return config.xla and config.replicas is SINGLE_DEVICE  # it cannot compile across devices


def _function(function: Callable[..., Any], config: ExecutionConfig) -> Any:
    xla = _uses_xla(config)

    def traced(*args: Any) -> Any:
        device = offloading() if config.cpu_offload else contextlib.nullcontext()
        with device, _placed(config if config.gpu and not xla else None):
            return function(*args)

    return tf.function(traced, jit_compile=xla, autograph=False)


@contextlib.contextmanager
def _placed(config: ExecutionConfig | None) -> Iterator[None]:
    token = _placing.set(config)
    try:
        yield
    finally:
        _placing.reset(token)


def _tensors(arguments: Any) -> Any:
    """Convert arguments to tensors, except variables: converting one would read all of it."""
    return tf.nest.map_structure(
        lambda x: x if isinstance(x, tf.Variable) else tf.convert_to_tensor(x), arguments
    )


class _Compiled:
    """Calls concrete functions directly, so that a warm call skips `tf.function`'s dispatch."""

    def __init__(self, function: Any, config: ExecutionConfig) -> None:
        self._function = function
        self._scope = on_cpu if config.cpu else contextlib.nullcontext
        self._traces: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *args: Any) -> list[Any]:
        with self._scope(), full_precision():
            args = _tensors(args)
            key = tuple((tuple(a.shape), a.dtype) for a in tf.nest.flatten(args))
            if key not in self._traces:
                with _quiet_tracing():
                    self._traces[key] = self._function.get_concrete_function(*args)
            return self._traces[key](*args)


@contextlib.contextmanager
def _quiet_tracing() -> Iterator[None]:
    """Drop TensorFlow's advice on retracing: a search traces each of its models on purpose."""

    def keep(record: logging.LogRecord) -> bool:
        return "triggered tf.function retracing" not in str(record.msg)

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)
