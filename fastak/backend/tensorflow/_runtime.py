"""Runs traced functions in private TensorFlow contexts, which can be freed.

A device keeps all that XLA has compiled for it, about 25 MB a program. Emptying the cache of the
process's own device would crash any thread that is running a program from it. Another context has
other devices, and they end with it.

Tensors and variables stay in the process's context. Any context can read a variable, but only the
context that owns it can assign it or give it to XLA. So a function works on twins of its variables,
which take over their buffers before each call and hand them back after it.
"""

from __future__ import annotations

import threading
import uuid
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.python.eager import context, execute

# Functions share a context so that what they all call, such as augmentation, is compiled once.
# Untuned. A context lives as long as any of its functions; this bounds what one keeps alive.
_FUNCTIONS_PER_CONTEXT = 16
# A later release may have changed the private names used here, so it gets no private contexts.
_IS_TESTED = tuple(map(int, tf.__version__.split(".")[:2])) <= (2, 22)
_RESOURCE = tf.resource.as_datatype_enum
_VARIABLE = 'container="Anonymous", type="tensorflow::Var"'  # a handle that points to it directly

_lock = threading.Lock()
_newest: Callable[[], _Context | None] = lambda: None  # noqa: E731


class _Context(context.Context):
    functions = 0

    @property
    def config(self) -> Any:
        return context.context().config

    def add(self, definition: Any) -> None:
        if not self.has_function(definition.signature.name):
            self.add_function_def(definition)

    def twin(self, variable: Any) -> Any:
        """Create a variable like `variable` on this context's device, and return its handle."""
        (like,) = variable._handle_data.shape_and_type
        shape, name = tf.TensorShape(like.shape), context.anonymous_name()
        settings = "dtype", like.dtype, "shape", shape, "shared_name", name
        return _handed_over(execute.execute(b"VarHandleOp", 1, [], settings, self))[0]


def releasable(trace: Any) -> Callable[..., Any]:
    """Make a concrete function that uses XLA run in a context that is freed with its functions.

    The function is returned unchanged if there is a GPU, whose contexts would copy every argument,
    or if it reads a resource other than its captured variables, such as a lookup table.
    """
    function, kind, usual = trace.inference_fn, trace.inference_fn.function_type, context.context()
    definitions = _definitions(function, {}).values()
    variables = [x for x in trace.captured_inputs if x.dtype == tf.resource]
    if not (
        _IS_TESTED
        and any(map(_is_compiled, definitions))
        and sum(x.dtype == tf.resource for x in trace.inputs) == len(variables)
        and all(_VARIABLE in repr(x) for x in variables)
        and all(device.device_type == "CPU" for device in tf.config.get_visible_devices())
    ):
        return trace
    copier = _copier([x._handle_data.shape_and_type[0].dtype for x in variables])
    own, copy = _context_for([*definitions, copier]), copier.signature.name.encode()
    twins = {id(x): own.twin(x) for x in variables}
    captured = [twins.get(id(x), x) for x in trace.captured_inputs]

    def call(*args: Any) -> Any:
        if not tf.executing_eagerly():
            return trace(*args)
        given = kind.unpack_inputs(kind.bind(*args)) + captured
        if variables:
            own.call_function(copy, [*variables, *twins.values()], 0)
        found = _handed_over(own.call_function(function.name, given, len(kind.flat_outputs)))
        if variables:
            usual.call_function(copy, [*twins.values(), *variables], 0)
        return kind.pack_output(found)

    usual.add_function_def(copier)
    weakref.finalize(call, usual.remove_function, copy).atexit = False
    return call


def _handed_over(tensors: list[Any] | None) -> list[Any]:
    """Rewrap tensors in the process's context, since a tensor must not outlive its context."""
    return [tf.raw_ops.Identity(input=x) for x in tensors or ()]


def _definitions(function: Any, found: dict[bytes, Any]) -> dict[bytes, Any]:
    """Collect the definitions of a function and of all that it calls, by name."""
    if function.name not in found:
        for child in function.children:
            _definitions(child, found)
        found[function.name] = function.definition
    return found


def _is_compiled(definition: Any) -> bool:
    return "_XlaMustCompile" in definition.attr and definition.attr["_XlaMustCompile"].b


def _copier(dtypes: list[int]) -> Any:
    """Define a function that assigns variables of these types to as many others."""
    found = FunctionDef()
    found.signature.name, found.signature.is_stateful = f"copy_{uuid.uuid4().hex}", True
    for side in ("source", "target"):
        for n in range(len(dtypes)):
            found.signature.input_arg.add(name=f"{side}{n}", type=_RESOURCE)
    for n, dtype in enumerate(dtypes):
        for name, op, inputs in (
            (f"read{n}", "ReadVariableOp", [f"source{n}"]),
            (f"assign{n}", "AssignVariableOp", [f"target{n}", f"read{n}:value:0"]),
        ):
            found.node_def.add(name=name, op=op, input=inputs).attr["dtype"].type = dtype
        found.signature.control_output.append(name)
        found.control_ret[name] = name
    return found


def _context_for(definitions: Iterable[Any]) -> _Context:
    global _newest
    with _lock:
        own = _newest()
        if own is None or own.functions >= _FUNCTIONS_PER_CONTEXT:
            own = _Context()
            _newest = weakref.ref(own)
        own.functions += 1
        for definition in definitions:
            own.add(definition)
        return own
