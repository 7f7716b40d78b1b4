"""The `Backend` for TensorFlow."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Sequence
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
from fastak.backend._config import Gpu
from fastak.backend._parallel import SINGLE_DEVICE, DataParallel
from fastak.backend._threads import once
from fastak.backend.tensorflow import _cpu, _parallel, _programs

NAME = "TensorFlow"
CUDA_ON_WINDOWS = False
RUNS_WITHOUT_XLA = True
OFFLOADS_TO = "the CPU"
PREFERS_LIBRARY_PATH = True
Adam: Any = _cpu.Adam
Seeds: Any = _parallel.Seeds

_GATHERED_ON_GPU = ("bool", "float16", "float32", "float64", "int64")  # as tensors, by GatherV2

allows_xla = _keras_internals.allows_xla
compile_call = _programs.compile_call
full_precision = _programs.full_precision
fuse = _programs.fuse
integer_arithmetic = _programs.integer_arithmetic
offloading = _programs.offloading
on_cpu = _programs.on_cpu
compile_loops = _programs.Loops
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
    """Return cuDNN's major version, the only part that TensorFlow's pip requirements give."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        wanted = "\n".join(metadata.requires("tensorflow") or ())
        major = re.search(r"nvidia-cudnn.*?[>=]=(\d+)", wanted)
        if major and tf.sysconfig.get_build_info()["is_cuda_build"]:
            return 10_000 * int(major[1])
    return 0


def start_without_cudnn() -> None:
    """Do nothing: TensorFlow only needs some library with cuDNN's name to load."""


def needs_no_cache() -> bool:
    return "tf_xla_persistent_cache_directory" in os.environ.get("TF_XLA_FLAGS", "")


def keep_programs_in(folder: Path) -> None:
    if context.context()._physical_devices is not None:  # device discovery has read the flags
        raise RuntimeError("TensorFlow has already started. Import fastak before using it.")
    flag = f'--tf_xla_persistent_cache_directory="{folder}"'
    if flag not in (flags := os.environ.get("TF_XLA_FLAGS", "")):
        os.environ["TF_XLA_FLAGS"] = f"{flags} {flag}".strip()


def gpus() -> list[Gpu]:
    _find_devices()
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [Gpu(d.get("device_name", "GPU"), d.get("compute_capability")) for d in details]


@once
def _find_devices() -> None:
    with _machine.quiet_without_gpu():
        tf.config.list_physical_devices()


def is_own_error(error: Exception) -> bool:
    return isinstance(error, tf.errors.OpError)


def hides_gpus() -> bool:
    return bool(tf.config.list_physical_devices("GPU")) and not gpus()


def initialising() -> contextlib.AbstractContextManager[Any]:
    """Open a scope that gives all new weights one TensorFlow name. Their Keras names are kept.

    TensorFlow builds a kernel of 44 kB for each name and shape that a variable has, and never
    frees it. Keras numbers its layers, so every model would bring new names.
    """
    return tf.variable_creator_scope(lambda make, **given: make(**given | {"name": "weight/"}))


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


def device_bytes() -> int | None:
    return None  # TensorFlow reports only the memory in use


def can_stack(*, gpu: bool, convolutions: bool) -> bool:
    return not convolutions  # convolutions with a kernel per instance have no vectorised form


def vectorize(function: Callable[[Any], Any], arguments: Any) -> Any:
    """Run `tf.vectorized_map`, without the inner `tf.function` that it adds under XLA.

    That function's gradient takes shapes from its outputs. XLA then treats every weight as a
    constant, and compiles again for each step.
    """

    def instance(index: Any) -> Any:
        return function(tf.nest.map_structure(lambda x: tf.gather(x, index), arguments))

    width = tf.nest.flatten(arguments)[0].shape[0]
    return control_flow_ops._pfor_impl(instance, width, fallback_to_while_loop=True)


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


def tune_for_gpu(model: keras.Model) -> None:
    pass


def reaches_cudnn(layer: keras.Layer) -> bool:
    return not layer.supports_jit  # Keras clears this flag when it chooses cuDNN


def cudnn_operations(function: Callable[..., Any], *examples: Any) -> set[str]:
    with _programs.quiet_tracing():
        graph = tf.function(function).get_concrete_function(*examples).graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return {node.op for node in nodes if node.op.startswith(_programs.CUDNN_OPS)}


def prefers_xla(*, gpu: bool, convolutions: bool, supports_jit: bool) -> bool:
    # On a CPU, XLA's stride-1 convolutions are slower than TensorFlow's own.
    return supports_jit and (gpu or not convolutions)
