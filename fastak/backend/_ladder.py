"""The ladder of kernels: cuDNN, then generic kernels on the GPU, then the CPU."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import keras
import numpy as np

from fastak import _checks
from fastak.backend import _probe, _switch
from fastak.backend._faults import FallbackWarning, Fault, cause, classify
from fastak.backend._framework import framework
from fastak.backend._fusion import fusion
from fastak.backend._plan import Gpu, Plan

_T = TypeVar("_T")


class Rung(enum.IntEnum):
    STOCK = 0  # the framework's own choice: cuDNN on a GPU
    GENERIC = 1
    CPU = 2


@dataclass
class Findings:
    """What is known about the device. One instance lasts as long as the process."""

    rung: Rung = Rung.STOCK
    xla: bool = True  # a broken cuDNN can take XLA on the GPU down with it
    cause: str = ""
    probed: set[tuple[str, Rung]] = field(default_factory=set)
    announced: set[str] = field(default_factory=set)


findings = Findings()


class _Moved(Exception):
    """A probe changed the rung, so what was built for the old one has to be built again."""


class Kernels:
    """Runs work on the best kernels that `choice` allows and the device can still manage."""

    def __init__(self, choice: str = "auto") -> None:
        _checks.one_of("kernels", choice, ("auto", "cudnn", "generic"))
        self.choice = choice
        self._xla = True  # cleared by a model that XLA cannot compile
        self._eager = False  # set by one that cannot even be traced

    @property
    def rung(self) -> Rung:
        return max(findings.rung, Rung.GENERIC if self.choice == "generic" else Rung.STOCK)

    @property
    def gpu(self) -> Gpu | None:
        """The GPU that work now goes to."""
        return next(iter(framework.gpus()), None) if self.rung < Rung.CPU else None

    @property
    def name(self) -> str:
        if self.rung is Rung.GENERIC:
            return "generic"
        return "cudnn" if self.gpu else "cpu"

    @property
    def state(self) -> tuple[Any, ...]:
        """Changes whenever models that were prepared earlier have to be built again."""
        return self.rung, findings.xla, self._xla, self._eager

    def run(self, attempt: Callable[[], _T]) -> _T:
        """Call `attempt`, and again after each device fault for as long as a rung is left.

        Running out of memory is the caller's to handle. Any other error passes straight through.
        """
        self.check()
        while True:
            try:
                self._verify(["dense"])
                with self._scope():
                    return attempt()
            except _Moved:
                continue
            except Exception as error:
                if not self._recover(error):
                    raise

    def check(self) -> None:
        """Refuse `kernels="cudnn"` where it is already known that cuDNN cannot be had."""
        if self.choice == "cudnn" and (findings.cause or not framework.gpus()):
            reason = findings.cause or f"{framework.NAME} sees no GPU"
            raise RuntimeError(
                f"kernels='cudnn', but cuDNN cannot be used ({reason}). "
                "Pass kernels='auto' to go on without it, or run `python -m fastak doctor`."
            )

    def prepare(self, model: keras.Model, *, training: bool = False) -> Plan:
        """Switch `model` to the kernels in force and say how to run it. Call this within `run`."""
        families = _probe.families_in(model)
        self._verify(families)
        gpu, generic = self.gpu, self.rung is Rung.GENERIC
        if generic:
            _switch.use_generic(model)
        elif self.rung is Rung.CPU:
            _switch.use_generic_recurrence(model)
        precision = gpu.precision if gpu else None
        if training and gpu is None and not generic:
            precision = framework.tune_for_cpu(model)
        spill = generic and gpu is not None and self._has_leftovers(model)
        fuse = self._xla and (findings.xla or gpu is None)
        convolutions = "convolution" in families and not generic
        prefers = functools.partial(framework.prefers_xla, gpu=bool(gpu), convolutions=convolutions)
        unable = [layer for layer in _switch.sublayers(model) if not layer.supports_jit]
        xla = prefers(supports_jit=not unable)
        named = {type(x).__name__ for x in unable if not isinstance(x, keras.layers.RNN)}
        if named and training and not xla and prefers(supports_jit=True):  # an RNN has chosen cuDNN
            _announce(f"XLA cannot compile {', '.join(sorted(named))}. Going on without XLA.")
        return Plan(
            xla=xla and fuse and not spill,
            eager=self._eager,
            fuse=fuse,
            cpu=self.rung is Rung.CPU,
            spill=spill,
            precision=None if spill else precision,
        )

    def protect(self, core: keras.Model, model: keras.Model) -> keras.Model:
        """Prepare `model`, which has the layers of `core`, so that it needs no more from us."""
        plan = self.prepare(core)
        if plan.cpu or plan.spill:
            _switch.confine(model, framework.on_cpu if plan.cpu else framework.spilling)
        if framework.RUNS_WITHOUT_XLA and (plan.cpu or plan.spill or not plan.fuse):
            model.supports_jit = model.jit_compile = False
        model.run_eagerly = plan.eager
        return model

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        on_cpu = self.rung is Rung.CPU
        device = framework.on_cpu() if on_cpu else contextlib.nullcontext()
        with device, fusion(self._xla and (findings.xla or on_cpu)):
            yield

    def _verify(self, families: list[str]) -> None:
        """Probe the families that this rung has not been asked for yet. Free without a GPU."""
        for family in families if self.gpu else ():
            if (family, self.rung) in findings.probed:
                continue
            error = self._probe(family)
            if error is None:
                findings.probed.add((family, self.rung))
            elif self._descend(error):
                raise _Moved
            else:
                raise error

    def _probe(self, family: str) -> Exception | None:
        return _probe.probe(family, generic=self.rung is Rung.GENERIC, xla=findings.xla)

    def _recover(self, error: Exception) -> bool:
        fault = classify(error)
        if fault is Fault.XLA and self._xla:
            self._xla = False
            _announce(f"XLA cannot compile this model ({cause(error)}). Going on without XLA.")
            return True
        if fault is Fault.TRACING and not self._eager:
            self._xla, self._eager = False, True
            _announce(
                f"XLA cannot compile this model, nor can it be traced ({cause(error)}). Going on "
                "one operation at a time, which is much slower."
            )
            return True
        return fault is Fault.CUDNN and self._descend(error)

    def _descend(self, error: Exception) -> bool:
        """Move down to the next rung that passes a probe, and say so."""
        if self.choice == "cudnn" or self.rung is Rung.CPU:
            return False
        findings.rung, findings.cause = Rung(self.rung + 1), cause(error)
        if self.gpu and self._probe("convolution") is not None:
            findings.xla = False
            if not framework.RUNS_WITHOUT_XLA or self._probe("convolution") is not None:
                findings.rung = Rung.CPU
        now = "the CPU" if self.rung is Rung.CPU else "generic kernels"
        _announce(
            f"The GPU's kernels failed ({findings.cause}). Going on with {now} "
            f"(kernels_={self.name!r}): the results are the same, and slower to get. The usual "
            f"cause is a cuDNN that does not match {framework.NAME}; `{framework.REINSTALL}` "
            "installs one that does, and `python -m fastak doctor` checks it."
        )
        return True

    def _has_leftovers(self, model: keras.Model) -> bool:
        examples = [np.zeros([n or 32 for n in (1, *x.shape[1:])], x.dtype) for x in model.inputs]
        left = framework.cudnn_operations(
            lambda *xs: model(xs[0] if len(xs) == 1 else list(xs)), *examples
        )
        if left:
            names = ", ".join(sorted(left))
            _announce(f"{names} has no generic form, so it runs on {framework.SPILLS_TO}.")
        return bool(left)


class Elsewhere(Kernels):
    """For a process that only builds candidates, and leaves its GPUs to those that train them."""

    def __init__(self, choice: str, gpu: Gpu | None) -> None:
        super().__init__(choice)
        self._gpu = gpu

    @property
    def gpu(self) -> Gpu | None:
        return self._gpu

    def run(self, attempt: Callable[[], _T]) -> _T:
        with framework.on_cpu():
            return attempt()


def _announce(message: str) -> None:
    if message not in findings.announced:
        findings.announced.add(message)
        _checks.warn(message, FallbackWarning)
