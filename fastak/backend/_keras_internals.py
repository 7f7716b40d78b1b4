"""Every use of a private name of Keras, except those that patch one backend's own modules.

Because of these names, setup.cfg allows only one minor release of Keras. Each use has a test.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor
from keras.src.backend import config
from keras.src.backend.common import global_state, standardization
from keras.src.random import seed_generator
from keras.src.saving import serialization_lib
from keras.src.trainers.trainer import model_supports_jit
from keras.src.utils import module_utils, tracking

# The containers that a layer swaps in for its attributes, each with the plain type.
TRACKED = {tracking.TrackedList: list, tracking.TrackedDict: dict, tracking.TrackedSet: set}


class _IfLoaded(module_utils.LazyModule):
    @property
    def available(self) -> bool:
        return sys.modules.get(self.name) is not None


def spare_tensorflow() -> None:
    """Keep Keras from importing TensorFlow only to ask whether a value is of its types."""
    serialization_lib.tf = standardization.tf = _IfLoaded("tensorflow")


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """Return a layer and all the layers inside it, however deep."""
    return list(layer._flatten_layers())


def calls_of(layer: keras.Layer) -> list[Any]:
    """Return a layer's symbolic calls: nodes with `arguments` and input and output tensors."""
    return layer._inbound_nodes


def call_that_made(x: KerasTensor) -> Any:
    """Return the node that produced `x`, with its layer as `operation`, or None."""
    history = getattr(x, "_keras_history", None)
    return history and calls_of(history.operation)[history.node_index]


def calls_in(model: keras.Model) -> list[Any]:
    """Return the nodes of a functional model, each after those that feed it."""
    return [node for _, nodes in sorted(model._nodes_by_depth.items())[::-1] for node in nodes]


def calls_behind(tensors: Sequence[KerasTensor]) -> Iterator[Any]:
    """Yield the nodes that the tensors depend on, walking backwards from them, depth first."""
    seen, waiting = set(), list(tensors)
    while waiting:
        node = call_that_made(waiting.pop())
        if node and id(node) not in seen:
            seen.add(id(node))
            yield node
            waiting += node.input_tensors


def weights_from_outputs(model: keras.Model) -> list[keras.Variable]:
    """Return a functional model's weights, in the order of `calls_behind(model.outputs)`."""
    found: list[keras.Variable] = []
    for layer in (node.operation for node in calls_behind(model.outputs)):
        nested = isinstance(layer, keras.Function)
        found += weights_from_outputs(layer) if nested else getattr(layer, "weights", [])
    return found


def reapply(
    model: keras.Model, inputs: Sequence[KerasTensor], call: Callable[..., Any] | None = None
) -> list[KerasTensor]:
    """Apply a model's layers to new inputs, unnested, through `call(layer, ...)` if it is given."""
    step = (lambda operation: functools.partial(call, operation)) if call else lambda x: x
    return keras.tree.flatten(model._run_through_graph(list(inputs), operation_fn=step))


def mask_on(x: KerasTensor) -> KerasTensor | None:
    return getattr(x, "_keras_mask", None)


def seed_generators(layer: keras.Layer) -> list[keras.random.SeedGenerator]:
    return layer._seed_generators


def use_seeds(model: keras.Model) -> None:
    """Make dropout use its layer's generator. Without a seed, PyTorch's would use a global one."""
    for generator in (own for layer in sublayers(model) for own in seed_generators(layer)):
        generator._initial_seed = generator._initial_seed or 0


def resize(variable: keras.Variable, value: np.ndarray) -> None:
    """Give a variable a value of another shape."""
    variable._shape, variable._value = value.shape, None
    variable._initialize(keras.ops.convert_to_tensor(value, variable.dtype))


def mark_as_called(model: keras.Model) -> None:
    """Let `export` take a functional model that has not run, since its inputs are known."""
    model._called = True


def call_in_turn(callbacks: keras.callbacks.CallbackList) -> None:
    """Have the batch hooks run on the caller's thread."""
    callbacks._async_train = False


def direction_of(metric: Any) -> str | None:
    """Return "min" or "max", whichever a metric declares to be better, or None."""
    return {"up": "max", "down": "min"}.get(getattr(metric, "_direction", ""))


@contextlib.contextmanager
def seeds_drawn_by(source: Any) -> Iterator[None]:
    """Open a scope in which unseeded layers on every thread get seeds from `source.randint`."""
    before, seed_generator.python_random = seed_generator.python_random, source
    try:
        yield
    finally:
        seed_generator.python_random = before


@contextlib.contextmanager
def floatx_chosen_by(choose: Callable[[str], str]) -> Iterator[None]:
    """Open a scope in which every thread's `floatx()` returns `choose(the setting)`.

    Keras's modules import the function directly, so its code object has to be replaced.
    """

    def stand_in(ask: Callable[[], str]) -> str:
        return ask()

    floatx, stock = config.floatx, config.floatx.__code__
    floatx.__defaults__ = (lambda: choose(config._FLOATX),)
    floatx.__code__ = stand_in.__code__
    try:
        yield
    finally:
        floatx.__code__ = stock
        floatx.__defaults__ = None


@contextlib.contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """Set this thread's default dtype policy in a scope. If unset before, it is unset after."""
    before = global_state.get_global_attribute("dtype_policy")
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        global_state.set_global_attribute("dtype_policy", before)


def allows_xla() -> bool:
    """Check whether Keras allows XLA at all. It does not under determinism or on Apple's Metal."""
    return bool(model_supports_jit(keras.layers.Identity(name="any")))
