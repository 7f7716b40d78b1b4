"""Runs traced functions in TensorFlow contexts of fastak's own, which can be freed.

A device keeps all that XLA has compiled for it, about 25 MB a program, and its threads keep
oneDNN's kernels. Emptying the cache of the process's own device would crash any thread that is
running a program from it. Another context has other devices and threads, and they end with it.
Tensors and variables stay in the process's context, since all CPU devices share one memory.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

# Functions share a context so that what they all call, such as augmentation, is compiled once.
# A judgement: it lives as long as any of them, and this bounds what that one keeps alive.
_FUNCTIONS_PER_CONTEXT = 16

_lock = threading.Lock()
_newest: Callable[[], _Context | None] = lambda: None  # noqa: E731


class _Context(context.Context):
    functions = 0

    @property
    def config(self) -> Any:
        return context.context().config

    def add(self, function: Any) -> None:
        """Register a function of the process's context, and those that it calls."""
        if not self.has_function(function.name):
            for child in function.children:
                self.add(child)
            self.add_function_def(function.definition)


def releasable(trace: Any) -> Callable[..., Any]:
    """Make a concrete function run in a context that is freed once its functions are.

    It stays as it is beside a GPU, whose contexts would copy every argument, and if it reads a
    resource that only its own context can find, such as a lookup table.
    """
    resources = (x for x in trace.captured_inputs if x.dtype == tf.resource)
    is_portable = all('container="Anonymous"' in repr(x) for x in resources)  # as variables are
    if not is_portable or any(d.device_type != "CPU" for d in tf.config.get_visible_devices()):
        return trace
    function = trace.inference_fn
    own, kind = _context_for(function), function.function_type

    def call(*args: Any) -> Any:
        if not tf.executing_eagerly():
            return trace(*args)
        given = kind.unpack_inputs(kind.bind(*args)) + trace.captured_inputs
        found = own.call_function(function.name, given, len(kind.flat_outputs))
        # A result must not outlive its context. This hands its buffer over without a copy.
        return kind.pack_output([tf.raw_ops.Identity(input=x) for x in found or ()])

    return call


def _context_for(function: Any) -> _Context:
    global _newest
    with _lock:
        own = _newest()
        if own is None or own.functions >= _FUNCTIONS_PER_CONTEXT:
            own = _Context()
            _newest = weakref.ref(own)
        own.functions += 1
        own.add(function)
        return own
