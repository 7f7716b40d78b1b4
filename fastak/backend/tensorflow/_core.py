"""The `Backend` for TensorFlow."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops.parallel_for import control_flow_ops

from fastak.backend import _keras_internals, _machine
from fastak.backend._base import Trainable
from fastak.backend._config import ExecutionConfig, Gpu, Step
from fastak.backend._parallel import SINGLE_DEVICE, DataParallel
from fastak.backend.tensorflow import _cpu, _parallel

NAME = "TensorFlow"
CUDA_ON_WINDOWS = False
RUNS_WITHOUT_XLA = True
OFFLOADS_TO = "the CPU"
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


def to_host(tensors: Sequence[Any]) -> list[np.ndarray]:
    return [np.asarray(tensor.numpy()) for tensor in tensors]


def read(variables: Sequence[Any]) -> list[Any]:
    # A variable copies its buffer before it changes one that a tensor still refers to.
    return [variable.value.read_value() for variable in variables]


def write(variables: Sequence[Any], tensors: Sequence[Any]) -> None:
    for variable, tensor in zip(variables, tensors, strict=True):
        variable.value.assign(tensor, read_value=False)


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


def compile_steps(
    step: Step, variables: Sequence[Any], config: ExecutionConfig
) -> Callable[..., list[Any]]:
    _cpu.spend_bool_notice()
    # The loop stays outside XLA, so that the step is compiled once whatever `count` is.
    one = _function(step, config)

    def eagerly(data: Any, indices: Any, lr_factors: Any, count: Any) -> list[Any]:
        reports = [step(data, indices[i], lr_factors[i]) for i in range(int(count))]
        return [tf.add_n(rows) for rows in zip(*reports, strict=True)]

    def loop(data: Any, indices: Any, lr_factors: Any, count: Any) -> list[Any]:
        reported = one.get_concrete_function(data, indices[0], lr_factors[0]).structured_outputs
        sums = [tf.zeros(r.shape, r.dtype) for r in reported]

        def body(i: Any, sums: list[Any]) -> tuple[Any, list[Any]]:
            return i + 1, list(map(tf.add, sums, one(data, indices[i], lr_factors[i])))

        return tf.while_loop(lambda i, _: i < count, body, (0, sums), parallel_iterations=1)[1]

    if config.eager:
        return compile_call(eagerly, variables, config)
    return _Compiled(tf.function(loop, autograph=False), config)


def compile_call(
    function: Callable[..., list[Any]], variables: Sequence[Any], config: ExecutionConfig
) -> Callable[..., list[Any]]:
    _cpu.spend_bool_notice()

    def eagerly(*args: Any) -> list[Any]:
        with on_cpu() if config.cpu or config.cpu_offload else contextlib.nullcontext():
            return function(*_tensors(args))

    if config.eager or (config.skip_tracing and not (config.cpu or config.cpu_offload)):
        return eagerly
    return _Compiled(_function(function, config), config)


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


def _function(function: Callable[..., Any], config: ExecutionConfig) -> Any:
    # XLA cannot compile a step that spans devices.
    xla = config.xla and config.replicas is SINGLE_DEVICE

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
        with self._scope():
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
