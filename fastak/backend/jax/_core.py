"""The `Backend` for JAX.

Callers write stateful Keras code. The functions here make it pure, by running it in a
`StatelessScope` over the variables it names, and write the new values back afterwards.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from fastak.backend import _machine
from fastak.backend._base import Trainable
from fastak.backend._config import ExecutionConfig, Gpu, Step
from fastak.backend._parallel import SINGLE_DEVICE, DataParallel
from fastak.backend.jax import _cpu, _initializers, _options, _rnn

NAME = "JAX"
CUDA_ON_WINDOWS = False
RUNS_WITHOUT_XLA = False
OFFLOADS_TO = "the CPU"
Adam: Any = keras.optimizers.Adam
Seeds: Any = keras.random.SeedGenerator
initialising = _initializers.on_host
tune_for_cpu = _cpu.tune_for_cpu
tune_for_gpu = _rnn.tune_for_gpu
reaches_cudnn = _rnn.reaches_cudnn

_UNROLLED_LEVELS = 4  # so few compile no slower than a loop; a judgement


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


def hides_gpus() -> bool:
    return jax.config.jax_platforms == "cpu"


def allows_xla() -> bool:
    return True


def keep_programs_in(folder: Path) -> None:
    compilation_cache.set_cache_dir(str(folder))
    compilation_cache.reset_cache()  # the first compilation of a process settles whether it has one
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # most take under its 1 s


@functools.cache
def _devices() -> list[Any]:
    with _machine.quiet_without_gpu():
        return list(jax.local_devices())


def gpus() -> list[Gpu]:
    def describe(device: Any) -> Gpu:
        cuda = re.fullmatch(r"(\d+)\.(\d+)", str(getattr(device, "compute_capability", "")))
        return Gpu(device.device_kind, (int(cuda[1]), int(cuda[2])) if cuda else None)

    return [describe(device) for device in _devices() if device.platform != "cpu"]


def on_cpu() -> contextlib.AbstractContextManager[Any]:
    return jax.default_device(jax.devices("cpu")[0])


offloading = on_cpu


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


def to_host(tensors: Sequence[Any]) -> list[np.ndarray]:
    # Copies, because on a CPU a view would die with the buffer when that is donated.
    return [np.array(array) for array in jax.device_get(list(tensors))]


def read(variables: Sequence[Any]) -> list[Any]:
    return _copies(_values(variables))


def write(variables: Sequence[Any], tensors: Sequence[Any]) -> None:
    _assign(variables, _copies(list(tensors)))


def _copies(arrays: list[Any]) -> list[Any]:
    """New buffers, since a step takes over those of its variables."""
    return jax.device_put(arrays, may_alias=False)


def device_bytes() -> int | None:
    found = (device.memory_stats() for device in _devices() if device.platform != "cpu")
    return (next(found, None) or {}).get("bytes_limit")


def can_stack(*, gpu: bool, convolutions: bool) -> bool:
    return gpu or not convolutions  # which become grouped ones, and a CPU is slow at those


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

    gradients, (report, state) = jax.grad(pure, has_aux=True)(_values(variables))
    _assign(others, state)
    return gradients, report


def apply(optimizer: keras.Optimizer, gradients: list[Any], model: Trainable) -> None:
    variables = model.trainable_variables
    values, slots = optimizer.stateless_apply(
        _values(optimizer.variables), gradients, _values(variables)
    )
    _assign([*variables, *optimizer.variables], [*values, *slots])


class Steps:
    """Compiled training steps, whose reports stay on the device until the last step is done.

    Attributes:
        program: The jitted function, of `carry(...)`, the data, the indices, the learning-rate
            factors and the count. It takes that many steps under `config.xla`, and otherwise one.
    """

    def __init__(self, step: Step, variables: Sequence[Any], config: ExecutionConfig) -> None:
        self._variables, self._config = variables, config
        self._one = jax.jit(purify(step, variables))
        self._reports: list[Any] | None = None
        # State that came back divided among devices would make the next call compile again.
        layout = config.replicas.whole if isinstance(config.replicas, _Sharded) else None
        function = self._loop if config.xla else self._advance
        self.program = _jit(function, config, donate_argnums=0, out_shardings=layout)

    def __call__(self, data: Any, indices: Any, lr_factors: Any, count: Any) -> list[Any]:
        with _scope(self._config):
            arguments = jax.device_put(
                (self.carry(data, indices, lr_factors), indices, lr_factors, count)
            )
            data, carry, *schedule = _moved((data, *arguments), self._config)
            for _ in range(1 if self._config.xla else count):
                carry = self.program(carry, data, *schedule)
            _assign(self._variables, carry[0])
            return carry[1]

    def carry(self, data: Any, indices: Any, lr_factors: Any) -> tuple[Any, list[Any], Any]:
        """The variables' values, the sums of the reports, and the number of the next step."""
        state = _values(self._variables)
        if self._reports is None:
            self._reports = jax.eval_shape(self._one, state, data, indices[0], lr_factors[0])[1]
        return state, [np.zeros(r.shape, r.dtype) for r in self._reports], np.int32(0)

    def _advance(self, carry: Any, data: Any, indices: Any, lr_factors: Any, count: Any) -> Any:
        state, sums, i = carry
        row = functools.partial(jax.lax.dynamic_index_in_dim, index=i, keepdims=False)
        state, report = self._one(state, data, row(indices), row(lr_factors))
        return state, list(map(jnp.add, sums, report)), i + 1

    def _loop(self, carry: Any, data: Any, indices: Any, lr_factors: Any, count: Any) -> Any:
        def body(carry: Any) -> Any:
            return self._advance(carry, data, indices, lr_factors, count)

        return jax.lax.while_loop(lambda carry: carry[2] < count, body, carry)


def compile_steps(
    step: Step, variables: Sequence[Any], config: ExecutionConfig
) -> Callable[..., list[Any]]:
    def eagerly(data: Any, indices: Any, lr_factors: Any, count: Any) -> list[Any]:
        one, reports = purify(step, variables), []
        with _scope(config):
            state, data = _moved((_values(variables), data), config)
            for i in range(count):
                state, report = one(state, data, *jax.device_put((indices[i], lr_factors[i])))
                reports.append(report)
            _assign(variables, state)
            return [sum(rows) for rows in zip(*reports, strict=True)]

    return eagerly if config.eager else Steps(step, variables, config)


def compile_call(
    function: Callable[..., list[Any]], variables: Sequence[Any], config: ExecutionConfig
) -> Callable[..., list[Any]]:
    pure = purify(function, variables)
    compiled = _jit(lambda *args: pure(*args)[1], config)

    def run(*args: Any) -> list[Any]:
        with _scope(config):
            return compiled(*_moved((_values(variables), *jax.device_put(args)), config))

    return run


def purify(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    """Turn `function(*args)` into `(state, *args) -> (state, result)`."""

    def pure(state: list[Any], *args: Any) -> tuple[list[Any], Any]:
        with keras.StatelessScope(zip(variables, state, strict=True)) as scope:
            result = function(*args)
        return [scope.get_current_value(v) for v in variables], result

    return pure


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
    # On a CPU, a convolution inside a compiled loop is an order of magnitude slower. On a GPU, a
    # loop of varying length waits for the host after every step, and steps that Python queues
    # wait for nothing.
    return not (gpu or convolutions)


def _jit(function: Callable[..., Any], config: ExecutionConfig, **settings: Any) -> Any:
    # The self-test and the throughput probe run on a GPU without setting `config.gpu`.
    options = _options.compiler_options(cpu=not config.gpu, gpu=config.gpu or bool(gpus()))
    return jax.jit(function, compiler_options=options, **settings)


def _keywords(function: Callable[..., Any]) -> Sequence[str]:
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


@contextlib.contextmanager
def _scope(config: ExecutionConfig) -> Iterator[None]:
    device = on_cpu() if config.cpu or config.cpu_offload else contextlib.nullcontext()
    with device, jax.disable_jit() if config.eager else contextlib.nullcontext():
        yield


def _moved(arrays: Any, config: ExecutionConfig) -> Any:
    if config.cpu or config.cpu_offload:
        return jax.device_put(arrays, jax.devices("cpu")[0])
    return config.replicas.share(arrays)


def _values(variables: Sequence[Any]) -> list[Any]:
    return [variable.value for variable in variables]


def _assign(variables: Sequence[Any], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
