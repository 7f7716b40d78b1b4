"""The interface that each backend's `_core` module defines. mypy checks all three against it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import keras
import numpy as np

from fastak.backend._config import ExecutionConfig, Gpu
from fastak.backend._loops import Loop, Loops
from fastak.backend._parallel import DataParallel


class Trainable(Protocol):
    """A model, or a stack of them."""

    @property
    def trainable_variables(self) -> Sequence[Any]: ...

    @property
    def non_trainable_variables(self) -> Sequence[Any]: ...


class Backend(Protocol):
    """The interface to a framework. Callers write stateful Keras code, on any of them.

    Attributes:
        RUNS_WITHOUT_XLA: Whether the framework has non-XLA kernels, so that XLA may be given up.
        OFFLOADS_TO: Where `offloading` puts operations, in words.
        PREFERS_LIBRARY_PATH: Whether CUDA's libraries load from `LD_LIBRARY_PATH` before pip's.
        Seeds: A seed generator that gives each replica its own numbers.
    """

    NAME: str
    CUDA_ON_WINDOWS: bool
    RUNS_WITHOUT_XLA: bool
    OFFLOADS_TO: str
    PREFERS_LIBRARY_PATH: bool
    Adam: Any
    Seeds: Any

    def versions(self) -> dict[str, str]: ...

    def version_conflicts(self) -> list[str]:
        """List the known problems with the installed packages, in one sentence each."""

    def cuda_install_command(self) -> str:
        """Return a pip command that adds CUDA's libraries and keeps the framework's version."""

    def cudnn_version(self) -> int:
        """Return the oldest usable cuDNN version, such as 90800 for 9.8; 0 without a CUDA build."""

    def start_without_cudnn(self) -> None:
        """Let the framework use a GPU although cuDNN cannot start. Call this before `gpus`."""

    def gpus(self) -> list[Gpu]: ...

    def hides_gpus(self) -> bool:
        """Check whether the program has told the framework to use none of the GPUs it found."""

    def is_own_error(self, error: Exception) -> bool:
        """Check whether an error is of a class that the framework uses for device failures."""

    def allows_xla(self) -> bool: ...

    def needs_no_cache(self) -> bool:
        """Check whether the user has set a compilation cache, or the framework compiles nothing."""

    def keep_programs_in(self, folder: Path) -> None:
        """Turn on the process's compilation cache. Raises `RuntimeError` if that cannot be done."""

    def prefers_xla(self, *, gpu: bool, convolutions: bool, supports_jit: bool) -> bool:
        """Decide `ExecutionConfig.xla` for a model with these properties."""

    def initialising(self) -> AbstractContextManager[Any]:
        """Open the scope in which to create weights, or to assign them values from the host."""

    def on_cpu(self) -> AbstractContextManager[Any]: ...

    def offloading(self) -> AbstractContextManager[Any]:
        """Open a scope in which the operations that need cuDNN run elsewhere."""

    def replicas(self, strategy: Any) -> DataParallel:
        """Return the devices of the user's `distribution_strategy`."""

    def to_device(self, array: np.ndarray) -> Any:
        """Copy an array to the default device, in a form that `gather` can read there."""

    def gather(self, array: Any, indices: Any) -> Any: ...

    def to_host(self, tensors: Sequence[Any], *, frozen: bool = False) -> list[np.ndarray]:
        """Copy tensors to the host. `frozen` tensors never change, so they may return as views."""

    def put(self, variable: keras.Variable, index: Any, value: Any) -> None:
        """Assign one entry along a variable's first axis, in place. The index is a tensor."""

    def full_precision(self, gpu: bool = True) -> AbstractContextManager[Any]:
        """Open a scope in which a GPU does not round float32 operands of products to TF32.

        If `gpu` is False, the scope may do nothing.
        """

    def device_bytes(self) -> int | None:
        """Return the memory of the first usable GPU, or None if the framework does not tell."""

    def can_stack(self, *, gpu: bool, convolutions: bool) -> bool:
        """Check whether `vectorize` turns several such models into one computation, not a loop."""

    def vectorize(self, function: Callable[[Any], Any], arguments: Any) -> Any:
        """Map a pure function over the leading axis of a nest of tensors."""

    def on_first_columns(self, function: Callable[[Any], Any], x: Any, count: Any) -> Any:
        """Call a function on `x[:, :count]`, or on more columns. The count is a tensor."""

    def in_turn(self, function: Callable[[Any, Any], Any], x: Any, stacked: dict[str, Any]) -> Any:
        """Fold `function(x, tensors)` over the leading axis of a dict of tensors."""

    def descend(self, step: Callable[[Any, Any], Any], places: Any, levels: int) -> Any:
        """Fold `step(places, level)` over `range(levels)`: a walk down trees, by table lookups."""

    def differentiate(
        self, objective: Callable[[], tuple[Any, list[Any]]], model: Trainable
    ) -> tuple[list[Any], list[Any]]:
        """Return the gradients of the loss, and the report, from `loss, report = objective()`."""

    def apply(self, optimizer: keras.Optimizer, gradients: list[Any], model: Trainable) -> None:
        """Take one step of the optimiser."""

    def compile_loops(
        self, loops: Sequence[Loop], variables: Sequence[Any], config: ExecutionConfig
    ) -> Loops:
        """Compile loops that read and change `variables`."""

    def compile_call(
        self, function: Callable[..., list[Any]], variables: Sequence[Any], config: ExecutionConfig
    ) -> Callable[..., list[Any]]:
        """Compile a function that reads `variables` and changes none, once for each input shape.

        The compiled function computes in `full_precision`.
        """

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile a pure function with XLA, for use inside a step that may not be."""

    def integer_arithmetic(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate an int32 function so that it runs wholly on the host or wholly on the device."""

    def tune_for_cpu(self, model: keras.Model) -> str | None:
        """Switch layers in place to their fastest CPU forms, and return the training precision."""

    def tune_for_gpu(self, model: keras.Model) -> None:
        """Switch layers in place to forms that give the same results sooner on a GPU."""

    def reaches_cudnn(self, layer: keras.Layer) -> bool:
        """Check whether a recurrent layer runs as cuDNN's kernel, and not as a loop."""

    def cudnn_operations(self, function: Callable[..., Any], *examples: Any) -> set[str]:
        """Return the operations in a trace of `function` that would use cuDNN on a GPU."""
