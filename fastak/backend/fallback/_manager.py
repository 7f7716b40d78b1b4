"""Prepares models for the kernels in force: their layers, their precision and their compiler.

Half precision is bfloat16 from compute capability 8.0, and float16 from 7.0.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Collection
from typing import TypeVar

import keras
import numpy as np

from fastak.backend import _machine, _throughput
from fastak.backend._config import ExecutionConfig, Gpu
from fastak.backend._defaults import float32
from fastak.backend._framework import framework
from fastak.backend._keras_internals import sublayers, use_seeds
from fastak.backend._memory import BatchLimit
from fastak.backend._threads import in_background
from fastak.backend.fallback import _advice, _self_test
from fastak.backend.fallback._faults import classify
from fastak.backend.fallback._recovery import Recovery
from fastak.backend.fallback._status import device_status
from fastak.backend.kernels import _switch, _training

_T = TypeVar("_T")

# Half precision adds 10 to 25 kernels to a step, for casts and loss scaling, so it cannot pay
# where launching kernels is most of the time. This is about 1 ms of a T4's float32 arithmetic.
_MIN_FLOPS_FOR_HALF_PRECISION = 5e9


class KernelManager(Recovery):
    """Prepares models for the kernels that still work, and runs them there."""

    _tuned: bool | None = None  # whether any convolutions have trained on cuDNN; None before any

    def start(self, *, measures: bool) -> None:
        """Start the GPU in the background. With `measures`, also measure its `throughput`."""

        def begin() -> None:
            if self.gpu:
                framework.to_host([framework.to_device(np.zeros(1, "float32"))])
                framework.device_bytes()
                _ = measures and self._measure()

        if _machine.expects_gpu():
            device_status.starting = in_background(begin)  # real work meets any error again

    def throughput(self) -> float:
        """Return the measured flops a second of matrix products, or 0 after a device fault."""
        if device_status.starting:
            device_status.starting.exception()
        return self._measure()

    def _measure(self) -> float:
        try:
            with self.scope():
                return _throughput.throughput(self.gpu)
        except Exception as error:
            if classify(error) is None:
                raise
            return 0.0  # the first real work meets the fault too, and falls back

    def can_stack(self, model: keras.Model) -> bool:
        """Check whether several such models can train as one computation."""
        kinds = _self_test.kinds_in(model)
        convolutions = "convolution" in kinds
        able = "recurrent" not in kinds and all(x.supports_jit for x in sublayers(model))
        return able and framework.can_stack(gpu=bool(self.gpu), convolutions=convolutions)

    def tuning_pays(self, model: keras.Model, rows: int, steps: float) -> bool:
        """Decide whether to use cuDNN's convolutions for `steps` steps of `rows` rows each."""
        convolves = any(isinstance(x, _switch.CONVOLUTIONS) for x in sublayers(model))
        if "convolution" in self._generic or not (convolves and self.gpu):
            return False
        is_tuned_by_xla = self._xla and self._xla_works and not _is_unable(model)
        spares = self.choice == "auto" and is_tuned_by_xla and steps < _training.STEPS_TO_TUNE
        return not (spares and _training.suits_generic(model, rows, framework.device_bytes()))

    def prepare(
        self,
        model: keras.Model,
        *,
        rows: int = 0,
        step_flops: float | None = None,
        steps: float = 0,
    ) -> ExecutionConfig:
        """Switch `model` to the kernels in force and say how to run it. Call this within `run`.

        Args:
            rows: The largest batch size. Without it, every cuDNN kernel that works is used.
            step_flops: The cost of one training step, or None if the model will not be trained.
            steps: The expected number of training steps.
        """
        kinds, training = _self_test.kinds_in(model), step_flops is not None
        gpu, generic = self.gpu, self._generic
        use_seeds(model)
        _switch.use_generic(model, {"recurrent"} if self._on_cpu else generic)
        if gpu and self.choice == "auto" and _training.has_short_windows(model):
            _switch.use_generic(model, {"recurrent"})
        tunes = self.tuning_pays(model, rows, steps if rows else math.inf)
        if gpu and rows and "convolution" in kinds:
            self._spare_tuning(model, rows, training, tunes)
        precision = self._precision(step_flops or 0.0)
        if gpu:
            framework.tune_for_gpu(model)
        elif training and not generic:
            precision = framework.tune_for_cpu(model)
        cpu_offload = gpu is not None and self._has_leftovers(model, generic)
        if cpu_offload:
            _switch.use_generic(model, {"recurrent"})  # cuDNN's RNN has no kernel for the CPU
        fuse = self._xla and (gpu is None or self._xla_works)
        convolutions = "convolution" in kinds and (self._on_cpu or "convolution" not in generic)
        prefers = functools.partial(framework.prefers_xla, gpu=bool(gpu), convolutions=convolutions)
        unable = [layer for layer in sublayers(model) if not layer.supports_jit]
        xla = prefers(supports_jit=not unable)
        # Do not warn of RNNs, which chose cuDNN, or of fastak's layers that are faster without XLA.
        unable = [x for x in unable if not getattr(x, "avoids_xla", False)]
        named = {type(x).__name__ for x in unable if not isinstance(x, keras.layers.RNN)}
        if named and training and not xla and prefers(supports_jit=True):
            names = ", ".join(sorted(named))
            device_status.announce(f"XLA cannot compile {names}. Going on without XLA.")
        return ExecutionConfig(
            xla=xla and fuse and not cpu_offload,
            eager=self._eager,
            fuse=fuse,
            gpu=gpu is not None,
            cpu=self._on_cpu,
            cpu_offload=cpu_offload,
            precision=None if cpu_offload else precision,
            tunes=tunes,
        )

    def prepare_for_export(self, core: keras.Model, model: keras.Model) -> keras.Model:
        """Prepare `model`, which has the layers of `core`, to run without this manager."""
        self.verify(["dense", *_self_test.kinds_in(core)])  # since no fallback will be at hand
        config = self.prepare(core)
        if config.cpu or config.cpu_offload:
            _switch.confine(model, framework.on_cpu if config.cpu else framework.offloading)
        elif config.gpu:
            _switch.confine(model, framework.full_precision, training=False)
        if framework.RUNS_WITHOUT_XLA and (config.cpu or config.cpu_offload or not config.fuse):
            model.supports_jit = model.jit_compile = False
        model.run_eagerly = config.eager
        return model

    def name_for(self, model: keras.Model, config: ExecutionConfig) -> str:
        """Name the kernels that a prepared model really runs on. Call this within `run`."""
        kinds = _self_test.kinds_in(model)
        if config.cpu or (config.cpu_offload and not framework.RUNS_WITHOUT_XLA):
            return "cpu"
        if not (self.gpu and kinds):
            return self.name
        recurrent = [x for x in sublayers(model) if isinstance(x, keras.layers.RNN)]
        loops = not all(map(framework.reaches_cudnn, recurrent))
        return "generic" if loops or _switch.has_generic_convolutions(model) else "cudnn"

    def _spare_tuning(self, model: keras.Model, rows: int, training: bool, tunes: bool) -> None:
        """Score on generic convolutions, and predict on them unless a model trained on cuDNN."""
        if (training or self._tuned is False) and not self.tuning_pays(model, rows, 0):
            _switch.use_generic_convolutions(model, _switch.CONVOLUTIONS)
        if training:
            self._tuned = self._tuned or tunes

    def _precision(self, step_flops: float) -> str | None:
        offered = self.gpu.precision if self.gpu else None
        safe = self._float16 or offered != "mixed_float16"
        return offered if safe and step_flops >= _MIN_FLOPS_FOR_HALF_PRECISION else None

    def _has_leftovers(self, model: keras.Model, generic: Collection[str]) -> bool:
        """Check whether the model still calls cuDNN for a kind of kernel that should be generic."""
        if not generic:
            return False
        examples = [np.zeros([n or 32 for n in (1, *x.shape[1:])], x.dtype) for x in model.inputs]
        found = framework.cudnn_operations(
            lambda *xs: model(xs[0] if len(xs) == 1 else list(xs)), *examples
        )
        left = sorted(name for name in found if _kind_of(name) in generic)
        if left:
            device_status.announce(
                f"{', '.join(left)} has no generic form, so it runs on {framework.OFFLOADS_TO}."
            )
        return bool(left)


class BuildOnlyKernels(KernelManager):
    """A manager for a process that only builds candidates, and leaves its GPUs to the workers."""

    def __init__(self, choice: str, gpu: Gpu | None) -> None:
        super().__init__(choice)
        self._gpu = gpu

    @property
    def gpu(self) -> Gpu | None:
        return self._gpu

    def run(self, attempt: Callable[[], _T], limit: BatchLimit | None = None) -> _T:
        with framework.on_cpu():
            return attempt()

    def throughput(self) -> float:
        return 0.0

    def verify(self, kinds: Collection[str]) -> None:
        """Do nothing: a self-test on this process's CPU would say nothing of a GPU."""


def warn_of_unseen_gpu() -> None:
    """Say, once a process, that the driver lists a GPU which the backend does not see."""
    if framework.gpus() or framework.hides_gpus() or _machine.gpu_is_hidden():
        return
    with contextlib.suppress(OSError):  # as on Colab without a GPU
        if installed := _machine.installed_gpus():
            device_status.announce(
                f"This machine has a GPU ({installed[0]}), but {framework.NAME} does not see it, "
                f"so fastak uses the CPU. {_advice.cure(None)} `python -m fastak doctor` says more."
            )


def shield_from_floatx(model: keras.Model) -> keras.Model:
    """Keep a model for the user in float32, where Keras would cast its data to another `floatx`."""
    if keras.config.floatx() != "float32":
        _switch.confine(model, float32)
    return model


def _is_unable(model: keras.Model) -> bool:
    """Check whether a layer rules out XLA for the model, on a backend that can run without XLA."""
    return framework.RUNS_WITHOUT_XLA and not all(x.supports_jit for x in sublayers(model))


def _kind_of(operation: str) -> str:
    recurrent = any(word in operation.lower() for word in ("rnn", "lstm", "gru"))
    return "recurrent" if recurrent else "convolution"
