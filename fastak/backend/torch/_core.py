"""The `Backend` for PyTorch, which runs eagerly."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import torch
from keras import ops

from fastak import _checks
from fastak.backend._base import Trainable
from fastak.backend._config import ExecutionConfig, Gpu
from fastak.backend._loops import Loop, run_in_python
from fastak.backend._parallel import SINGLE_DEVICE, DataParallel
from fastak.backend._threads import SharedScope

NAME = "PyTorch"
CUDA_ON_WINDOWS = True
RUNS_WITHOUT_XLA = True
OFFLOADS_TO = "PyTorch's own kernels"
PREFERS_LIBRARY_PATH = False
Adam: Any = keras.optimizers.Adam
Seeds: Any = keras.random.SeedGenerator
initialising = contextlib.nullcontext

_CUDNN_FUNCTIONS = ("conv1d", "conv2d", "conv3d", "conv_transpose", "batch_norm", "lstm", "gru")


def versions() -> dict[str, str]:
    # Asking for cuDNN's version would load it.
    return {"torch": torch.__version__, "built for CUDA": torch.version.cuda or "no"}


def version_conflicts() -> list[str]:
    return [] if torch.version.cuda else ["This is a CPU build of PyTorch. Install a CUDA build."]


def cuda_install_command() -> str:
    return f"pip install --force-reinstall torch=={torch.__version__.partition('+')[0]}"


def is_own_error(error: Exception) -> bool:
    return isinstance(error, RuntimeError)


def hides_gpus() -> bool:
    return False


def allows_xla() -> bool:
    return False


def cudnn_version() -> int:
    if not (torch.version.cuda and torch.backends.cudnn.is_available()):
        return 0
    major, minor, _ = torch._C._cudnn.getCompileVersion()  # this makes no call into cuDNN
    return 10_000 * major + 100 * minor


def start_without_cudnn() -> None:
    torch.backends.cudnn.enabled = False


def needs_no_cache() -> bool:
    return True


def keep_programs_in(folder: Path) -> None:
    raise RuntimeError("On PyTorch nothing is compiled.")


def gpus() -> list[Gpu]:
    cuda = torch.cuda
    return [
        Gpu(cuda.get_device_name(i), None if torch.version.hip else cuda.get_device_capability(i))
        for i in range(cuda.device_count() if cuda.is_available() else 0)
    ]


def on_cpu() -> contextlib.AbstractContextManager[Any]:
    return keras.device("cpu")


@contextlib.contextmanager
def offloading() -> Iterator[None]:
    """Open a scope without cuDNN. PyTorch has its own kernels, so nothing leaves the GPU."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


def replicas(strategy: Any) -> DataParallel:
    if strategy is not None:
        raise TypeError(
            "distribution_strategy needs TensorFlow or JAX, but Keras runs on PyTorch. Set "
            "KERAS_BACKEND, or use parallel_trials."
        )
    return SINGLE_DEVICE


def to_device(array: np.ndarray) -> Any:
    # A copy, since PyTorch takes no read-only array; and it cannot index with unsigned numbers.
    return ops.convert_to_tensor(np.array(array, "int64" if array.dtype == np.uint32 else None))


def gather(array: Any, indices: Any) -> Any:
    return ops.convert_to_tensor(array)[ops.convert_to_tensor(indices).long()]


def to_host(tensors: Sequence[Any], *, frozen: bool = False) -> list[np.ndarray]:
    return [tensor.detach().to("cpu", copy=not frozen).numpy() for tensor in tensors]


def put(variable: Any, index: Any, value: Any) -> None:
    with torch.no_grad():
        variable.value[index] = value


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    cudnn = torch.backends.cudnn  # by default, only its kernels round to TF32
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


_full_precision = SharedScope(_without_tf32)


def full_precision(gpu: bool = True) -> contextlib.AbstractContextManager[Any]:
    return _full_precision


def device_bytes() -> int | None:
    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else None


def can_stack(*, gpu: bool, convolutions: bool) -> bool:
    return False


def vectorize(function: Callable[[Any], Any], arguments: Any) -> Any:
    raise NotImplementedError("On PyTorch, models train one at a time.")


def on_first_columns(function: Callable[[Any], Any], x: Any, count: Any) -> Any:
    return function(x[:, : int(count)])


def in_turn(function: Callable[[Any, Any], Any], x: Any, stacked: dict[str, Any]) -> Any:
    for own in zip(*map(torch.unbind, stacked.values()), strict=True):
        x = function(x, dict(zip(stacked, own, strict=True)))
    return x


def descend(step: Callable[[Any, Any], Any], places: Any, levels: int) -> Any:
    return functools.reduce(step, range(levels), places)


def differentiate(
    objective: Callable[[], tuple[Any, list[Any]]], model: Trainable
) -> tuple[list[Any], list[Any]]:
    with torch.enable_grad():
        loss, report = objective()
        variables = [v.value for v in model.trainable_variables]
        gradients = torch.autograd.grad(loss, variables, materialize_grads=True)
    return list(gradients), [tensor.detach() for tensor in report]


def apply(optimizer: keras.Optimizer, gradients: list[Any], model: Trainable) -> None:
    optimizer.apply(gradients, model.trainable_variables)


class _Loops:
    def __init__(
        self, loops: Sequence[Loop], variables: Sequence[Any], config: ExecutionConfig
    ) -> None:
        self._bodies, self._config = [loop.body for loop in loops], config

    def __call__(self, arguments: Any, counts: np.ndarray) -> None:
        with _scope(self._config):
            run_in_python(self._bodies, arguments, counts)

    def compile(self, arguments: Any, counts: np.ndarray) -> None:
        pass

    def read(self, variables: Sequence[Any]) -> list[Any]:
        return [variable.value.detach().clone() for variable in variables]

    def write(self, variables: Sequence[Any], tensors: Sequence[Any]) -> None:
        for variable, tensor in zip(variables, tensors, strict=True):
            variable.assign(tensor)


compile_loops = _Loops


def compile_call(
    function: Callable[..., list[Any]], variables: Sequence[Any], config: ExecutionConfig
) -> Callable[..., list[Any]]:
    def run(*args: Any) -> list[Any]:
        with _scope(config), full_precision():
            return function(*keras.tree.map_structure(_tensor, args))

    return run


def _tensor(x: Any) -> Any:
    return to_device(x) if isinstance(x, np.ndarray) else x


@contextlib.contextmanager
def _scope(config: ExecutionConfig) -> Iterator[None]:
    scope = on_cpu if config.cpu else offloading if config.cpu_offload else contextlib.nullcontext
    with scope(), torch.no_grad(), _quiet_rnns if config.gpu else contextlib.nullcontext():
        yield


def _without_rnn_warning() -> contextlib.AbstractContextManager[None]:
    """Ignore the warning about scattered RNN weights, which Keras rearranges in every call."""
    return _checks.ignoring("RNN module weights are not part of single contiguous")


_quiet_rnns = SharedScope(_without_rnn_warning)


def fuse(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def integer_arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def tune_for_gpu(model: keras.Model) -> None:
    pass


def reaches_cudnn(layer: keras.Layer) -> bool:
    return bool(getattr(layer, "use_cudnn", False))


def cudnn_operations(function: Callable[..., Any], *examples: Any) -> set[str]:
    called: set[str] = set()

    class Watcher(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            called.add(getattr(func, "__name__", ""))
            return func(*args, **kwargs or {})

    with offloading(), torch.no_grad(), Watcher():
        function(*map(to_device, examples))
    return {name for name in called if name.startswith(_CUDNN_FUNCTIONS)}


def tune_for_cpu(model: keras.Model) -> str | None:
    return None


def prefers_xla(*, gpu: bool, convolutions: bool, supports_jit: bool) -> bool:
    return False
