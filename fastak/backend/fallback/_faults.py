"""Tells device faults from other errors.

Messages decide, not classes: JAX raises one class for everything, and TensorFlow's classes have
changed from version to version.
"""

from __future__ import annotations

import enum
import re


class FallbackWarning(UserWarning):
    """fastak met a device fault, and went on in a slower way."""

    __module__ = "fastak"


class Fault(enum.Enum):
    MEMORY = enum.auto()
    OVERFLOW = enum.auto()  # of float16
    XLA = enum.auto()  # the model has an operation that XLA lacks
    TRACING = enum.auto()  # Python code looks at the values in a tensor
    TOOLKIT = enum.auto()  # XLA finds no ptxas or libdevice
    ARCHITECTURE = enum.auto()  # the framework was not built for this GPU
    BLAS = enum.auto()
    CUDNN = enum.auto()  # cuDNN cannot be loaded
    CUDNN_LAUNCH = enum.auto()  # a cuDNN call failed, which a lack of workspace also causes
    AUTOTUNER = enum.auto()


# The faults that say that the GPU's software is broken, whatever the model.
GPU_FAULTS = frozenset(Fault) - {Fault.MEMORY, Fault.OVERFLOW, Fault.XLA, Fault.TRACING}


class Float16Overflow(FloatingPointError):
    """A loss that is not finite, in a step that computes in float16."""


# Message fragments, in the order they are tried. Running out of memory inside cuDNN mentions both
# memory and cuDNN, and an operation that XLA lacks may be a cuDNN one. A bare "cudnn" would also
# match Keras's complaint about a mask that is not right-padded, which is a fault of the data.
_FRAGMENTS = {
    Fault.MEMORY: (
        "oom when allocating",
        "failed to allocate memory",
        "failed to allocate request for",
        "failed to allocate the scratch space",
        "unable to allocate output tensor",
        "dst tensor is not initialized",
        "resource_exhausted",
        "out of memory",
        "_status_alloc_failed",
        "can't allocate memory",
    ),
    Fault.XLA: (
        "detected unsupported operations when trying to compile graph",
        "must be a compile-time constant",
        "tf2xla conversion failed",
        "do not yet have a deterministic xla implementation",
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
    Fault.TOOLKIT: (
        "libdevice not found",
        "can't find libdevice",
        "jit compilation failed",
        "no ptx compilation provider",
        "failed to launch ptxas",
    ),
    Fault.ARCHITECTURE: ("no kernel image is available", "cuda_error_no_binary_for_gpu"),
    Fault.BLAS: (
        "no blas support for stream",
        "failed to initialize blas support",
        "cublas_status_not_initialized",
    ),
    Fault.CUDNN: (
        "dnn library initialization failed",
        "no dnn in stream executor",
        "no dnn for stream",
        "no dnn support for stream",
        "dnn_support != nullptr",
        "dnn is not supported",
        "dnn library is not found",
        "fail to find the dnn implementation",
        "could not create cudnn handle",
        "cudnn_status_not_initialized",
        "loaded runtime cudnn library",
        "but source was compiled with",
        "no opkernel was registered to support op 'cudnnrnn",
        "cudnn version incompatibility",
    ),
    Fault.CUDNN_LAUNCH: (
        "cudnn_status_",
        "failed to get convolution algorithm",
        "no algorithm worked",
        "all algorithms tried for",
        "autotuning failed for hlo: %cudnn",
        "failed to determine best cudnn convolution algorithm",
        "failed to call dornnforward",
        "failed to call dornnbackward",
        "unable to find a valid cudnn algorithm",
        "unable to find an engine to execute this computation",
    ),
    Fault.AUTOTUNER: ("failed to get configs for", "autotuning failed for"),
}


def classify(error: BaseException) -> Fault | None:
    """Return the kind of device fault that `error` reports, or None for any other error."""
    # JAX writes the status into the message, and TensorFlow into the class.
    if isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError":
        return Fault.MEMORY
    if isinstance(error, Float16Overflow):
        return Fault.OVERFLOW
    message = str(error).lower()
    for fault, fragments in _FRAGMENTS.items():
        if any(fragment in message for fragment in fragments):
            return fault
    return None


def cause(error: BaseException) -> str:
    """Return the line of a long framework error that says what happened."""
    fragments = [fragment for group in _FRAGMENTS.values() for fragment in group]
    plain = re.sub(r"\x1b\[\d+m", "", str(error))  # Keras puts a layer's error in bold
    lines = [line.strip() for line in plain.splitlines() if line.strip()] or [""]
    line = next((x for x in lines if any(f in x.lower() for f in fragments)), lines[0])
    return f"{type(error).__name__}: {line[:300]}"
