"""The `Backend` for JAX."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.metadata
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from fastak.backend import _machine
from fastak.backend._base import Trainable
from fastak.backend._config import Gpu
from fastak.backend._parallel import SINGLE_DEVICE, DataParallel
from fastak.backend._threads import once
from fastak.backend.jax import _cpu, _initializers, _options, _programs, _rnn
from fastak.backend.jax._programs import assign, values_of

NAME = "JAX"
CUDA_ON_WINDOWS = False
RUNS_WITHOUT_XLA = False
OFFLOADS_TO = "the CPU"
PREFERS_LIBRARY_PATH = False
Adam: Any = keras.optimizers.Adam
Seeds: Any = keras.random.SeedGenerator
initialising = _initializers.on_host
compile_loops = _programs.Loops
compile_call = _programs.compile_call
full_precision = _programs.full_precision
on_cpu = offloading = _programs.on_cpu
tune_for_cpu = _cpu.tune_for_cpu
tune_for_gpu = _rnn.tune_for_gpu
reaches_cudnn = _rnn.reaches_cudnn

_UNROLLED_LEVELS = 4  # Untuned. Up to this many, unrolling compiles no slower than a loop.


def versions() -> dict[str, str]:
    installed = {d.name: d.version for d in importlib.metadata.distributions()}
    return {name: installed[name] for name in sorted(installed) if re.match("jax(lib|-|$)", name)}


def version_conflicts() -> list[str]:
    found = versions()
    return [
        f"{name} is {version}, and jaxlib {found['jaxlib']} uses no plugin of another version. "
        f"`{cuda_install_command()}` installs the right one."
        for name, version in found.items()
        if re.fullmatch(r"jax.cuda\d+.plugin", name) and version != found.get("jaxlib", version)
    ]


def cuda_install_command() -> str:
    cuda = 13 if any("cuda13" in name for name in versions()) else 12
    return f'pip install "jax[cuda{cuda}]=={jax.__version__}"'


def cudnn_version() -> int:
    for cuda in (13, 12):
        with contextlib.suppress(ImportError):
            return importlib.import_module(f"jax_cuda{cuda}_plugin._versions").cudnn_build_version()
    return 0


def start_without_cudnn() -> None:
    # Without the flag, a convolutional network on generic kernels ends in a segmentation fault.
    if _options.add_flag("--xla_gpu_experimental_disable_binary_libraries=true"):
        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"


def is_own_error(error: Exception) -> bool:
    return isinstance(error, jax.errors.JaxRuntimeError)


def hides_gpus() -> bool:
    return jax.config.jax_platforms == "cpu"


def allows_xla() -> bool:
    return True


def needs_no_cache() -> bool:
    return bool(jax.config.jax_compilation_cache_dir)


def keep_programs_in(folder: Path) -> None:
    compilation_cache.set_cache_dir(str(folder))
    compilation_cache.reset_cache()  # a process's first compilation decides whether it has a cache
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # the default 1 s skips most


@once
def _devices() -> list[Any]:
    with _machine.quiet_without_gpu():
        return list(jax.local_devices())


def gpus() -> list[Gpu]:
    def describe(device: Any) -> Gpu:
        cuda = re.fullmatch(r"(\d+)\.(\d+)", str(getattr(device, "compute_capability", "")))
        return Gpu(device.device_kind, (int(cuda[1]), int(cuda[2])) if cuda else None)

    return [describe(device) for device in _devices() if device.platform != "cpu"]


def replicas(strategy: Any) -> DataParallel:
    if strategy is None:
        return SINGLE_DEVICE
    if not isinstance(strategy, keras.distribution.DataParallel) or strategy.num_processes > 1:
        raise TypeError(
            "On JAX, distribution_strategy must be a keras.distribution.DataParallel within one "
            f"process, but is {strategy!r}. For several machines, use parallel_trials."
        )
    return _Sharded(strategy.device_mesh.backend_mesh.devices.ravel())


class _Sharded(DataParallel):
    """Data parallelism in which the step stays one program, and XLA divides its work by rows."""

    def __init__(self, devices: np.ndarray) -> None:
        mesh, self.count = jax.sharding.Mesh(devices, ("batch",)), len(devices)
        self.whole = jax.NamedSharding(mesh, jax.P())
        self._by_row = jax.NamedSharding(mesh, jax.P("batch"))

    def share(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self.whole)

    def run(self, update: Callable[[Any], list[Any]], batch: Any) -> list[Any]:
        return update(jax.lax.with_sharding_constraint(batch, self._by_row))


def to_device(array: np.ndarray) -> Any:
    return jax.device_put(array)


def gather(array: Any, indices: Any) -> Any:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def to_host(tensors: Sequence[Any], *, frozen: bool = False) -> list[np.ndarray]:
    # On a CPU, a view would die with the buffer when that is donated.
    return [array if frozen else np.array(array) for array in jax.device_get(list(tensors))]


def put(variable: Any, index: Any, value: Any) -> None:
    variable.assign(jax.lax.dynamic_update_index_in_dim(variable.value, value, index, 0))


def device_bytes() -> int | None:
    found = (device.memory_stats() for device in _devices() if device.platform != "cpu")
    return (next(found, None) or {}).get("bytes_limit")


def can_stack(*, gpu: bool, convolutions: bool) -> bool:
    return gpu or not convolutions  # stacked convolutions are grouped, which is slow on a CPU


def vectorize(function: Callable[[Any], Any], arguments: Any) -> Any:
    return jax.vmap(function)(arguments)


def on_first_columns(function: Callable[[Any], Any], x: Any, count: Any) -> Any:
    # Shapes are static, so there is a branch for each power of two from 16 on.
    sizes = [*(1 << n for n in range(4, (x.shape[1] - 1).bit_length())), x.shape[1]]
    branches = [lambda x, size=size: function(x[:, :size]) for size in sizes]
    return jax.lax.switch((count > np.array(sizes)).sum(), branches, x)


def in_turn(function: Callable[[Any, Any], Any], x: Any, stacked: dict[str, Any]) -> Any:
    return jax.lax.scan(lambda x, own: (function(x, own), None), x, stacked)[0]


def descend(step: Callable[[Any, Any], Any], places: Any, levels: int) -> Any:
    # On a CPU, a loop made a linear text model compile and run three to four times as fast. On a
    # GPU it would launch kernels for every level.
    unrolled = functools.partial(functools.reduce, step, range(levels))
    if levels <= _UNROLLED_LEVELS:
        return unrolled(places)
    loop = functools.partial(jax.lax.fori_loop, 0, levels, lambda level, x: step(x, level))
    return jax.lax.platform_dependent(places, cpu=loop, default=unrolled)


def differentiate(
    objective: Callable[[], tuple[Any, list[Any]]], model: Trainable
) -> tuple[list[Any], list[Any]]:
    variables, others = model.trainable_variables, model.non_trainable_variables

    def pure(values: list[Any]) -> tuple[Any, Any]:
        mapping = [*zip(variables, values, strict=True), *((v, v.value) for v in others)]
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            loss, report = objective()
        return loss, (report, [scope.get_current_value(v) for v in others])

    gradients, (report, state) = jax.grad(pure, has_aux=True)(values_of(variables))
    assign(others, state)
    return gradients, report


def apply(optimizer: keras.Optimizer, gradients: list[Any], model: Trainable) -> None:
    variables = model.trainable_variables
    values, slots = optimizer.stateless_apply(
        values_of(optimizer.variables), gradients, values_of(variables)
    )
    assign([*variables, *optimizer.variables], [*values, *slots])


@functools.cache
def fuse(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function`. Its keyword arguments are static, as under `tf.function`."""
    return jax.jit(function, static_argnames=tuple(_keywords(function)))


def integer_arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def cudnn_operations(function: Callable[..., Any], *examples: Any) -> set[str]:
    # XLA generates its own code for pooling and batch normalisation.
    with keras.StatelessScope():
        program = str(jax.make_jaxpr(lambda *xs: function(*xs))(*examples))  # not a cached trace
    return set(re.findall(r"\b(conv_general_dilated|rnn_fwd|dot_product_attention_fwd)", program))


def prefers_xla(*, gpu: bool, convolutions: bool, supports_jit: bool) -> bool:
    # On a CPU, a convolution inside a compiled loop is an order of magnitude slower.
    return gpu or not convolutions


def _keywords(function: Callable[..., Any]) -> Sequence[str]:
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
