"""Plain descriptions of the hardware, and of how one model runs on it."""

from __future__ import annotations

from dataclasses import dataclass

from fastak.backend._parallel import SINGLE_DEVICE, DataParallel


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int] | None  # CUDA's; None on other makers' hardware

    @property
    def precision(self) -> str | None:
        """The mixed precision that this GPU has tensor cores for."""
        if self.capability is None or self.capability < (7, 0):
            return None
        return "mixed_bfloat16" if self.capability >= (8, 0) else "mixed_float16"


@dataclass(frozen=True)
class ExecutionConfig:
    """How the compiled functions of one model run.

    Attributes:
        xla: Compile whole epochs with XLA. Without it, JAX still compiles each step.
        fuse: Let layers that gain from XLA compile themselves, in a step that runs without XLA.
        gpu: The work goes to a GPU.
        cpu: Run on the CPU, even if there is a GPU.
        cpu_offload: Run the operations that need cuDNN on the CPU. JAX cannot split a program, so
            there the whole model goes.
        precision: The dtype policy of the train step, if it is not float32.
        tunes: The train step has cuDNN's convolutions, which are timed while it compiles.
        skip_tracing: The model is called too few times for tracing to pay off. JAX still compiles
            the model, since it would otherwise compile each operation separately.
        eager: Trace nothing, because some layer cannot be traced.
        open_axes: For each argument, the axes whose lengths may vary within one trace. This needs
            TensorFlow without XLA.
        replicas: The devices that share each training step.
    """

    xla: bool = True
    fuse: bool = True
    gpu: bool = False
    cpu: bool = False
    cpu_offload: bool = False
    precision: str | None = None
    tunes: bool = False
    skip_tracing: bool = False
    eager: bool = False
    open_axes: tuple[tuple[int, ...], ...] = ()
    replicas: DataParallel = SINGLE_DEVICE
