"""JAX's side of the backend seam. `_tensorflow.py` defines and documents the same functions.

Callers write stateful Keras code. The functions here make it pure, by running it in a
`StatelessScope` over the variables it names, and write the new values back afterwards.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from fastak.backend import _initial
from fastak.backend._plan import Gpu, Plan, Step
from fastak.backend._replicas import ONE, Replicas

NAME = "JAX"
REINSTALL = 'pip install --upgrade "jax[cuda12]"'
RUNS_WITHOUT_XLA = False
SPILLS_TO = "the CPU"
Adam = keras.optimizers.Adam
Seeds = keras.random.SeedGenerator
initialising = _initial.on_host


def versions() -> dict[str, str]:
    installed = {d.name: d.version for d in importlib.metadata.distributions()}
    return {name: installed[name] for name in sorted(installed) if re.match("jax(lib|-|$)", name)}


def gpus() -> list[Gpu]:
    def describe(device: Any) -> Gpu:
        cuda = re.fullmatch(r"(\d+)\.(\d+)", str(getattr(device, "compute_capability", "")))
        return Gpu(device.device_kind, (int(cuda[1]), int(cuda[2])) if cuda else None)

    return [describe(device) for device in jax.local_devices() if device.platform != "cpu"]


def on_cpu() -> contextlib.AbstractContextManager[Any]:
    return jax.default_device(jax.devices("cpu")[0])


spilling = on_cpu


def replicas(strategy: Any) -> Replicas:
    if strategy is None:
        return ONE
    if not isinstance(strategy, keras.distribution.DataParallel) or strategy.num_processes > 1:
        raise TypeError(
            "On JAX, distribution_strategy must be a keras.distribution.DataParallel within one "
            f"process, but is {strategy!r}. For several machines, use parallel_trials."
        )
    return _Sharded(strategy.device_mesh.backend_mesh.devices.ravel())


class _Sharded(Replicas):
    """The step stays one program over the whole batch, and XLA divides its work by rows."""

    def __init__(self, devices: np.ndarray) -> None:
        mesh, self.count = jax.sharding.Mesh(devices, ("batch",)), len(devices)
        self.whole = jax.NamedSharding(mesh, jax.P())
        self._by_row = jax.NamedSharding(mesh, jax.P("batch"))

    def share(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self.whole)

    def run(self, update: Callable[[Any], list[Any]], batch: Any) -> list[Any]:
        return update(jax.lax.with_sharding_constraint(batch, self._by_row))


def place(array: np.ndarray) -> Any:
    return jax.device_put(array)


def gather(array: Any, indices: Any) -> Any:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def fetch(tensors: Sequence[Any]) -> list[np.ndarray]:
    # Copies, because on a CPU a view would die with the buffer when that is donated.
    return [np.array(array) for array in jax.device_get(list(tensors))]


def descend(
    objective: Callable[[], tuple[Any, list[Any]]], model: keras.Model, optimizer: keras.Optimizer
) -> list[Any]:
    variables = model.trainable_variables
    others = [*model.non_trainable_variables, *optimizer.variables]

    def pure(values: list[Any]) -> tuple[Any, Any]:
        mapping = [*zip(variables, values, strict=True), *((v, v.value) for v in others)]
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            loss, report = objective()
            loss = optimizer.scale_loss(loss)
        return loss, (report, [scope.get_current_value(v) for v in others])

    gradients, (report, state) = jax.grad(pure, has_aux=True)(_values(variables))
    _assign(others, state)
    values, slots = optimizer.stateless_apply(
        _values(optimizer.variables), gradients, _values(variables)
    )
    _assign([*variables, *optimizer.variables], [*values, *slots])
    return report


def compile_steps(step: Step, variables: Sequence[Any], plan: Plan) -> Callable[..., list[Any]]:
    # State that came back divided among devices would make the next call compile again.
    layout = plan.replicas.whole if isinstance(plan.replicas, _Sharded) else None
    jit = functools.partial(jax.jit, donate_argnums=0, out_shardings=layout)
    one = jit(purify(step, variables))

    @jit
    def loop(state: Any, data: Any, indices: Any, ticks: Any, count: Any) -> tuple[Any, Any]:
        _, reported = jax.eval_shape(one, state, data, indices[0], ticks[0])
        rows = [jnp.zeros((len(indices), *r.shape), r.dtype) for r in reported]

        def body(i: Any, carry: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
            state, report = one(carry[0], data, indices[i], ticks[i])
            return state, [row.at[i].set(v) for row, v in zip(carry[1], report, strict=True)]

        return jax.lax.fori_loop(0, count, body, (state, rows))

    def run(data: Any, indices: Any, ticks: Any, count: Any) -> list[Any]:
        with _scope(plan):
            state, data = _moved((_values(variables), data), plan)
            if plan.xla:
                state, rows = loop(state, data, *jax.device_put((indices, ticks, count)))
            else:
                reports = []
                for i in range(count):
                    state, report = one(state, data, *jax.device_put((indices[i], ticks[i])))
                    reports.append(report)
                rows = [np.stack(row) for row in zip(*jax.device_get(reports), strict=True)]
            _assign(variables, state)
            return rows

    return run


def compile_call(
    function: Callable[..., list[Any]], variables: Sequence[Any], plan: Plan
) -> Callable[..., list[Any]]:
    pure = purify(function, variables)
    compiled = jax.jit(lambda *args: pure(*args)[1])

    def run(*args: Any) -> list[Any]:
        with _scope(plan):
            return compiled(*_moved((_values(variables), *jax.device_put(args)), plan))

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
    """Keyword arguments are static, as Python values are for `tf.function`."""
    return jax.jit(function, static_argnames=tuple(_keywords(function)))


def cudnn_operations(function: Callable[..., Any], *examples: Any) -> set[str]:
    # XLA generates its own code for pooling and batch normalisation.
    with keras.StatelessScope():
        program = str(jax.make_jaxpr(lambda *xs: function(*xs))(*examples))  # not a cached trace
    return set(re.findall(r"\b(conv_general_dilated|rnn_fwd|dot_product_attention_fwd)", program))


def tune_for_cpu(model: keras.Model) -> str | None:
    return None


def prefers_xla(*, gpu: bool, convolutions: bool, supports_jit: bool) -> bool:
    # On a CPU, a convolution inside a compiled loop is an order of magnitude slower.
    return gpu or not convolutions


def _keywords(function: Callable[..., Any]) -> Sequence[str]:
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


@contextlib.contextmanager
def _scope(plan: Plan) -> Iterator[None]:
    device = on_cpu() if plan.cpu or plan.spill else contextlib.nullcontext()
    with device, jax.disable_jit() if plan.eager else contextlib.nullcontext():
        yield


def _moved(arrays: Any, plan: Plan) -> Any:
    if plan.cpu or plan.spill:
        return jax.device_put(arrays, jax.devices("cpu")[0])
    return plan.replicas.share(arrays)


def _values(variables: Sequence[Any]) -> list[Any]:
    return [variable.value for variable in variables]


def _assign(variables: Sequence[Any], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
