"""Tells device faults from other errors.

Messages decide, not classes: JAX raises one class for everything, and TensorFlow's classes have
changed from version to version.
"""

from __future__ import annotations

import enum


class FallbackWarning(UserWarning):
    """fastak met a device fault, and went on in a slower way."""

    __module__ = "fastak"


class Fault(enum.Enum):
    MEMORY = enum.auto()
    CUDNN = enum.auto()
    XLA = enum.auto()
    TRACING = enum.auto()  # Python code looks at the values in a tensor


# In the order they are tried. Running out of memory inside cuDNN mentions both, and an operation
# that XLA lacks may be a cuDNN one. A bare "cudnn" would also match Keras's complaint about a
# mask that is not right-padded, which is a fault of the data.
_FRAGMENTS = {
    Fault.MEMORY: (
        "oom when allocating",
        "failed to allocate memory",
        "dst tensor is not initialized",
        "resource_exhausted",
        "out of memory",
        "cudnn_status_alloc_failed",
        "can't allocate memory",
    ),
    Fault.XLA: (
        "detected unsupported operations when trying to compile graph",
        "must be a compile-time constant",
        "tf2xla conversion failed",
    ),
    Fault.TRACING: (
        "a symbolic `tf.tensor`",
        "cannot convert a symbolic tf.tensor",
        "'symbolictensor' object has no attribute 'numpy'",
        "not 'symbolictensor'",
        "jax.errors.tracer",
        "jax.errors.concretizationtypeerror",
        "jax.errors.nonconcretebooleanindexerror",
    ),
    Fault.CUDNN: (
        "dnn library initialization failed",
        "no dnn in stream executor",
        "no dnn support for stream",
        "dnn is not supported",
        "dnn library is not found",
        "fail to find the dnn implementation",
        "could not create cudnn handle",
        "cudnn_status_",
        "loaded runtime cudnn library",
        "but source was compiled with",
        "failed to get convolution algorithm",
        "no algorithm worked",
        "all algorithms tried for",
        "autotuning failed for",
        "failed to determine best cudnn convolution algorithm",
        "failed to call dornnforward",
        "failed to call dornnbackward",
        "no opkernel was registered to support op 'cudnnrnn",
        "cudnn version incompatibility",
        "unable to find a valid cudnn algorithm",
        "unable to find an engine to execute this computation",
    ),
}


def classify(error: BaseException) -> Fault | None:
    """The kind of device fault that `error` reports, if it reports one."""
    if isinstance(error, MemoryError):
        return Fault.MEMORY
    message = str(error).lower()
    for fault, fragments in _FRAGMENTS.items():
        if any(fragment in message for fragment in fragments):
            return fault
    return None


def cause(error: BaseException) -> str:
    """The line of a long framework error that says what happened."""
    fragments = [fragment for group in _FRAGMENTS.values() for fragment in group]
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    line = next((x for x in lines if any(f in x.lower() for f in fragments)), lines[0])
    return f"{type(error).__name__}: {line[:300]}"
