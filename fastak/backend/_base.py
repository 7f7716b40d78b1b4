"""What each of the three backends defines, in its module `_core`. mypy checks them against this."""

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
        RUNS_WITHOUT_XLA: It has kernels of its own, so XLA may be given up.
        OFFLOADS_TO: Where `offloading` puts operations, in words.
        PREFERS_LIBRARY_PATH: It loads CUDA's libraries from `LD_LIBRARY_PATH` before pip's.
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
        """What is known to be wrong with the installed packages, a sentence each."""

    def cuda_install_command(self) -> str:
        """A pip command that adds CUDA's libraries, and keeps the framework's version."""

    def cudnn_version(self) -> int:
        """The oldest cuDNN that it can use, such as 90800 for 9.8; 0 if it has no CUDA build."""

    def start_without_cudnn(self) -> None:
        """Let the framework use a GPU although cuDNN cannot start. Call this before `gpus`."""

    def gpus(self) -> list[Gpu]: ...

    def hides_gpus(self) -> bool:
        """Whether the program has told the framework to use none of the GPUs that it found."""

    def is_own_error(self, error: Exception) -> bool:
        """Whether an error is of a class in which the framework reports a failure of the device."""

    def allows_xla(self) -> bool: ...

    def needs_no_cache(self) -> bool:
        """Whether the framework already has the user's compilation cache, or compiles nothing."""

    def keep_programs_in(self, folder: Path) -> None:
        """Turn on the process's compilation cache. Raises `RuntimeError` if that cannot be done."""

    def prefers_xla(self, *, gpu: bool, convolutions: bool, supports_jit: bool) -> bool:
        """The `xla` of such a model's `ExecutionConfig`."""

    def initialising(self) -> AbstractContextManager[Any]:
        """The scope in which weights are made, or given values from the host."""

    def on_cpu(self) -> AbstractContextManager[Any]: ...

    def offloading(self) -> AbstractContextManager[Any]:
        """A scope in which the operations that need cuDNN run elsewhere."""

    def replicas(self, strategy: Any) -> DataParallel:
        """The devices of the user's `distribution_strategy`."""

    def to_device(self, array: np.ndarray) -> Any:
        """Copy an array to the default device, in a form that `gather` can read there."""

    def gather(self, array: Any, indices: Any) -> Any: ...

    def to_host(self, tensors: Sequence[Any], *, frozen: bool = False) -> list[np.ndarray]:
        """Copy tensors to the host. If they are `frozen`, and so never change, views will do."""

    def put(self, variable: keras.Variable, index: Any, value: Any) -> None:
        """Assign one entry along a variable's first axis, in place. The index is a tensor."""

    def full_precision(self, gpu: bool = True) -> AbstractContextManager[Any]:
        """A scope in which a GPU does not round the float32 operands of products to TF32.

        For work that goes to no `gpu`, it need do nothing.
        """

    def device_bytes(self) -> int | None:
        """The memory of the first GPU that the framework may use, if it tells."""

    def can_stack(self, *, gpu: bool, convolutions: bool) -> bool:
        """Whether `vectorize` makes one computation of several such models, and not a loop."""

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
        """The gradients of the first thing that `objective` returns, and the second as it is."""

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

        It computes in `full_precision`.
        """

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile a pure function with XLA, for use inside a step that may not be."""

    def integer_arithmetic(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a function that computes in int32, so that it runs on one side of the bus."""

    def tune_for_cpu(self, model: keras.Model) -> str | None:
        """Switch layers in place to their quickest forms. Returns the precision to train in."""

    def tune_for_gpu(self, model: keras.Model) -> None:
        """Switch layers in place to forms that give the same results sooner on a GPU."""

    def reaches_cudnn(self, layer: keras.Layer) -> bool:
        """Whether a recurrent layer runs as cuDNN's kernel, and not as a loop."""

    def cudnn_operations(self, function: Callable[..., Any], *examples: Any) -> set[str]:
        """The operations in a trace of `function` that would use cuDNN on a GPU."""
