"""Tells where TensorFlow would run each operation of a traced function, if there were a GPU.

The Linux wheel registers its GPU kernels with or without one. Each says which dtypes it takes, and
which of its arguments it keeps in the host's memory.
"""

import collections
import functools
from dataclasses import dataclass, field

import tensorflow as tf
from tensorflow.python.framework import kernels

HOST, DEVICE = "host", "device"
_CPU_SCOPE = "/device:CPU:0"  # what `on_cpu` sets; a replica that stands for a GPU has a full name
_FEW = 16  # numbers, as in a seed or a shape
# These pass a tensor on, or look at its shape alone.
_ALIASES = ("Identity", "IdentityN")
_SHAPES = ("Shape", "Size", "Rank", "VariableShape")


@dataclass(frozen=True)
class Value:
    """`side` is None for a constant, which is copied once to wherever it is needed."""

    side: str | None
    resident: bool = False


@dataclass
class Placement:
    """
    Attributes:
        resident_reads: The operations that read resident data on the device.
        resident_on_host: Those that would have it copied to the host, or copy all of it.
        crossings: Tensors of more than a few numbers that are copied between host and device, by
            who needs them.
    """

    resident_reads: int = 0
    resident_on_host: list = field(default_factory=list)
    crossings: collections.Counter = field(default_factory=collections.Counter)
    types: set = field(default_factory=set)


def place(function, resident, placed=0):
    """`function` is concrete. Its first `placed` inputs are on the device; `resident` are data."""
    graph, found = function.graph, Placement()
    given = len(graph.inputs) - len(graph.captures)
    values = [Value(DEVICE, True)] * resident + [Value(DEVICE)] * (placed - resident)
    values += [Value(HOST)] * (given - len(values))
    values += [Value(DEVICE)] * len(graph.captures)
    if getattr(function._attrs.get("_XlaMustCompile"), "b", False):
        _compiled(graph.inputs, values, 0, found)
    else:
        _walk(graph, values, found)
    return found


def _walk(graph, arguments, found, on_cpu=False):
    values = dict(zip((x.name for x in graph.inputs), arguments, strict=True))
    copied = set()
    for op in graph.get_operations():
        if op.type == "Placeholder":
            continue
        # A loop's gradient adds operations out of order, which only keep its intermediate results.
        inputs = [values.get(x.name, Value(None)) for x in op.inputs]
        outputs = _run(op, inputs, found, copied, on_cpu or op.device == _CPU_SCOPE)
        values |= zip((x.name for x in op.outputs), outputs, strict=False)
    return [values[x.name] for x in graph.outputs]


def _run(op, inputs, found, copied, on_cpu):
    found.types.add(op.type)
    if op.type in _ALIASES:
        return inputs
    if op.type in _SHAPES:
        return [Value(HOST)]
    if "PartitionedCall" in op.type:
        callee = op.graph._get_function(op.get_attr("f").name)
        if callee.cached_definition.attr["_XlaMustCompile"].b:
            return _compiled(op.inputs, inputs, len(op.outputs), found)
        return _walk(callee.graph, inputs, found, on_cpu)
    if op.type.endswith(("While", "If")):
        name, skipped = ("body", 0) if op.type.endswith("While") else ("then_branch", 1)
        callee = op.graph._get_function(op.get_attr(name).name)
        return _walk(callee.graph, inputs[skipped:], found, on_cpu)
    if op.type == "Const" or (inputs and all(value.side is None for value in inputs)):
        return [Value(None)] * len(op.outputs)

    in_host_memory = None if on_cpu else _host_arguments(op)
    sides = [
        [HOST if in_host_memory is None or name in in_host_memory else DEVICE for name in names]
        for names in (_names(op, op.op_def.input_arg), _names(op, op.op_def.output_arg))
    ]
    for tensor, value, side in zip(op.inputs, inputs, sides[0], strict=True):
        if tensor.dtype == tf.resource:  # a handle is on the host wherever its variable is
            side = HOST if in_host_memory is None or op.type == "ReadVariableOp" else DEVICE
        if value.resident and side == HOST:
            found.resident_on_host.append(f"{op.type} of {tensor.dtype.name}")
        elif value.resident:
            found.resident_reads += 1
        elif _is_large(tensor) and value.side not in (None, side):
            found.crossings[op.type] += (tensor.name, side) not in copied
            copied.add((tensor.name, side))
    return [Value(side) for side in sides[1]]


def _is_large(tensor):
    numeric = tensor.dtype not in (tf.resource, tf.variant)
    return numeric and tensor.shape.rank != 0 and (tensor.shape.num_elements() or 99) > _FEW


def _compiled(tensors, inputs, outputs, found):
    """XLA takes and gives everything on the device."""
    found.resident_reads += sum(value.resident for value in inputs)
    pairs = zip(tensors, inputs, strict=True)
    found.crossings["XLA"] += sum(value.side == HOST and _is_large(x) for x, value in pairs)
    return [Value(DEVICE)] * outputs


def _names(op, arguments):
    """The name of the argument that each tensor belongs to."""

    def count(argument):
        if argument.number_attr:
            return op.get_attr(argument.number_attr)
        return len(op.get_attr(argument.type_list_attr)) if argument.type_list_attr else 1

    return [argument.name for argument in arguments for _ in range(count(argument))]


def _host_arguments(op):
    """Those that its GPU kernel keeps on the host; None if it has no GPU kernel."""
    for kernel in _gpu_kernels(op.type):
        if all(_allows(constraint, op) for constraint in kernel.constraint):
            return set(kernel.host_memory_arg)
    return None


def _allows(constraint, op):
    given = op.get_attr(constraint.name)
    allowed = constraint.allowed_values.list.type
    return all(t.as_datatype_enum in allowed for t in tf.nest.flatten(given))


@functools.cache
def _gpu_kernels(name):
    found = kernels.get_registered_kernels_for_op(name).kernel
    return [
        k for kind in ("GPU", "DEFAULT") for k in found if k.device_type == kind and not k.label
    ]
