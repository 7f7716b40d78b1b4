"""Runs work on the best kernels that still work: cuDNN, then generic kernels, then the CPU.

The real work goes first, and self-tests run only after it has failed on a GPU, to find out what is
broken. Convolutions and RNNs fall back separately. If only XLA is broken, TensorFlow keeps cuDNN
and does without XLA. An operation with no generic form, such as a transposed convolution, runs on
the CPU; on JAX it takes the whole model with it, and on PyTorch it stays on the GPU with cuDNN
turned off. A layer that cuDNN has no kernel for, such as a GRU on JAX, is no fault, but counts as
"generic".

cuDNN reports a lack of workspace as it does any failed call. So if a call fails while its kernels
pass their test, the batch is halved a few times before cuDNN is given up. If another process holds
all of the GPU's memory, that `fit` uses the CPU, and the next one tries the GPU again.

If the loss overflows float16, the trial and the rest of the search go on in float32.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import traceback
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from fastak import _checks
from fastak.backend._config import Gpu
from fastak.backend._defaults import float32
from fastak.backend._framework import framework
from fastak.backend._fusion import fusion
from fastak.backend._memory import BatchLimit, release_memory
from fastak.backend.fallback._faults import GPU_FAULTS, FallbackWarning, Fault, cause, classify
from fastak.backend.fallback._self_test import KERNEL_KINDS
from fastak.backend.fallback._status import CUDNN_KINDS, Fallbacks, device_status, explanation

_T = TypeVar("_T")

_MAX_HALVINGS_FOR_CUDNN = 3  # each costs a compilation, and an eighth of a workspace should fit


class _Changed(Exception):
    """A self-test changed the kernels, so models built for the old kernels must be rebuilt."""


@dataclass
class _Incident:
    """What one call of `Recovery.run` has tried, to name the cause once something helps.

    Attributes:
        limit: The batch size in force.
        size: The batch size before it was lowered.
        error: The first fault of the GPU that the self-tests do not show.
        fell_back: Whether the fallbacks were changed because of `error`.
        overflow: The error for which float16 was given up.
    """

    limit: BatchLimit
    size: int
    error: Exception | None = None
    fell_back: bool = False
    overflow: Exception | None = None
    halvings: int = 0
    has_lacked_memory: bool = False


class Recovery:
    """Runs work on the best kernels that `choice` allows and the device can still manage."""

    _xla = True  # cleared by a model that XLA cannot compile
    _eager = False  # set by a model that cannot even be traced
    _float16 = True  # cleared by a model that overflows float16
    _cpu = False  # set for work that suits the CPU better, or when the GPU's memory is taken

    def __init__(self, choice: str = "auto") -> None:
        _checks.one_of("kernels", choice, ("auto", "cudnn", "generic"))
        self.choice = choice

    @property
    def gpu(self) -> Gpu | None:
        """The GPU that work now goes to."""
        return None if self._on_cpu else next(iter(framework.gpus()), None)

    @property
    def name(self) -> str:
        """The kernels in force, for a model that is not known: "cudnn", "generic" or "cpu"."""
        if self._generic and not self._on_cpu:
            return "generic"
        return "cudnn" if self.gpu else "cpu"

    @property
    def state(self) -> tuple[Any, ...]:
        """A key that changes whenever models that were prepared earlier have to be built again."""
        return device_status.fallbacks, self._xla, self._eager, self._float16, self._cpu

    def on_cpu(self) -> Self:
        """Return a copy that runs on the CPU. Without a GPU, return this manager itself."""
        if not self.gpu:
            return self
        twin = copy.copy(self)
        twin._cpu = True
        return twin

    def run(self, attempt: Callable[[], _T], limit: BatchLimit | None = None) -> _T:
        """Call `attempt`, and again after each device fault for as long as a fallback is left.

        Any other error passes straight through, and so does a lack of memory without a `limit`.
        """
        self.check()
        if self.choice != "generic":
            device_status.announce_damage()
        limit = limit or BatchLimit(1)
        incident = _Incident(limit, limit.size)
        while True:
            try:
                with self.scope():
                    result = attempt()
                break
            except _Changed:
                pass
            except Exception as error:
                if not self._recover(error, incident):
                    self._conclude(incident, recovered=False)
                    raise
                _forget_frames(error)
            limit.drop()
            release_memory()
        self._conclude(incident, recovered=True)
        return result

    def check(self) -> None:
        """Refuse `kernels="cudnn"` if cuDNN is already known to be unusable."""
        fallbacks = device_status.fallbacks
        if self.choice == "cudnn" and (fallbacks.generic or fallbacks.cpu or not framework.gpus()):
            reason = device_status.cause or f"{framework.NAME} sees no GPU"
            raise RuntimeError(
                f"kernels='cudnn', but cuDNN cannot be used ({reason}). "
                "Pass kernels='auto' to go on without it, or run `python -m fastak doctor`."
            )

    @property
    def _on_cpu(self) -> bool:
        return self._cpu or device_status.fallbacks.cpu

    @property
    def _generic(self) -> frozenset[str]:
        return CUDNN_KINDS if self.choice == "generic" else device_status.fallbacks.generic

    @property
    def _xla_works(self) -> bool:
        return not device_status.fallbacks.no_xla and framework.allows_xla()

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Put this thread on the device and the settings in force, as `run` does."""
        device = framework.on_cpu() if self._on_cpu else contextlib.nullcontext()
        with device, float32(), fusion(self._xla and (self.gpu is None or self._xla_works)):
            yield

    def verify(self, kinds: Collection[str]) -> None:
        """Self-test on the GPU each of `kinds` that has not passed yet. Call this within `run`."""
        for kind in kinds if self.gpu else ():
            way = kind, kind in self._generic
            if way in device_status.tested:
                continue
            self_test = functools.partial(device_status.self_test, *way, self._xla_works)
            error = self_test()
            if error is not None and classify(error) is Fault.MEMORY:
                release_memory()
                error = self_test()
            if error is not None:
                self._fall_back_by_self_tests(error)
                raise _Changed
            device_status.tested.add(way)

    def _fall_back_by_self_tests(self, error: Exception) -> None:
        if classify(error) is Fault.MEMORY:  # may be temporary, so later fits try the GPU again
            self._allow(Fallbacks(cpu=True), error)
            self._cpu, device_status.fault, device_status.cause = True, Fault.MEMORY, cause(error)
            device_status.announce(explanation(Fault.MEMORY, cause(error), Fallbacks(cpu=True)))
            return
        device_status.tested.clear()
        found = device_status.diagnose(self._generic)
        if found != device_status.fallbacks:
            self._allow(found, error)
            device_status.fallbacks = found
            device_status.blame(error)

    def _allow(self, fallbacks: Fallbacks, error: Exception) -> None:
        if self.choice == "cudnn" and (fallbacks.generic or fallbacks.cpu):
            device_status.tested.clear()
            raise error

    def _recover(self, error: Exception, incident: _Incident) -> bool:
        """Change a setting that may avoid `error`. Return False if nothing is left to try."""
        fault = classify(error)
        if fault is Fault.MEMORY:
            return self._use_less_memory(error, incident)
        if fault is Fault.OVERFLOW and self._float16:
            self._float16, incident.overflow = False, error
            return True
        if fault is Fault.XLA and self._xla:
            self._xla = False
            device_status.announce(
                f"XLA cannot compile this model ({cause(error)}). Going on without XLA."
            )
            return True
        if fault is Fault.TRACING and not self._eager:
            self._xla, self._eager = False, True
            device_status.announce(
                f"XLA cannot compile this model, nor can it be traced ({cause(error)}). Going on "
                "one operation at a time, which is much slower."
            )
            return True
        if fault is None:
            return self._fails_self_tests(error)
        return fault in GPU_FAULTS and not self._on_cpu and self._fall_back(error, incident)

    def _fails_self_tests(self, error: Exception) -> bool:
        """Run the self-tests after an unclassified error, and return whether any of them failed."""
        if not framework.is_own_error(error):
            return False
        try:
            self.verify(KERNEL_KINDS)
        except _Changed:
            return True
        return False

    def _use_less_memory(self, error: Exception, incident: _Incident) -> bool:
        limit = incident.limit
        if self.gpu and not incident.has_lacked_memory:
            incident.has_lacked_memory = True
            _forget_frames(error)
            try:
                self.verify(["dense"])  # this fails too if another process has all the memory
            except _Changed:
                return True
        if limit.economise():
            return True
        if limit.size == incident.size > 1:
            _warn_of_memory(error, incident.size)
        limit.size //= 2
        if limit.size:
            return True
        limit.size = 1
        return False

    def _fall_back(self, error: Exception, incident: _Incident) -> bool:
        """Take the fallback that the self-tests choose, or if all pass, the next one in line."""
        before, limit = device_status.fallbacks, incident.limit
        if self.gpu and incident.error is None:
            _forget_frames(error)
            limit.drop()
            release_memory()
            self._fall_back_by_self_tests(error)
            if device_status.fallbacks != before:
                return True
        incident.error = incident.error or error
        may_lack_memory = classify(error) is Fault.CUDNN_LAUNCH and not incident.fell_back
        if self.gpu and may_lack_memory and incident.halvings < _MAX_HALVINGS_FOR_CUDNN:
            incident.halvings += 1
            if limit.size > 1:
                limit.size //= 2
                return True
        if incident.halvings:
            limit.size, incident.halvings = incident.size, 0
        found = self._next_fallbacks(error)
        if self.choice == "cudnn" and (found.generic or found.cpu):
            return False
        device_status.fallbacks, incident.fell_back = found, True
        device_status.tested.clear()
        return True

    def _next_fallbacks(self, error: Exception) -> Fallbacks:
        now, fault = device_status.fallbacks, classify(error)
        suspects = {"recurrent"} if "rnn" in cause(error).lower() else set()
        suspects |= {"convolution"} if "conv" in cause(error).lower() else set()
        generic = [
            dataclasses.replace(now, generic=now.generic | kinds)
            for kinds in (suspects, CUDNN_KINDS)
            if not kinds <= self._generic
        ]
        no_xla = [dataclasses.replace(now, no_xla=True)]
        no_xla *= bool(self.gpu) and framework.RUNS_WITHOUT_XLA and self._xla_works
        options: dict[Fault | None, list[Fallbacks]] = {
            Fault.CUDNN: generic + no_xla,
            Fault.CUDNN_LAUNCH: generic + no_xla,
            Fault.AUTOTUNER: no_xla + generic,
            Fault.TOOLKIT: no_xla,
        }
        return [*options.get(fault, ()), dataclasses.replace(now, cpu=True)][0]

    def _conclude(self, incident: _Incident, *, recovered: bool) -> None:
        """Give the warning that fits how the incident ended."""
        if incident.overflow is not None:
            self._float16 = not recovered  # if float32 diverges too, float16 is not to blame
            if recovered:
                _checks.warn(
                    f"Numbers grew too large for float16 ({incident.overflow}) Going on in "
                    "float32, which is slower. Inputs that are scaled to about 1 avoid this.",
                    FallbackWarning,
                )
        if incident.error is not None and incident.fell_back:
            device_status.blame(incident.error)
        elif incident.error is not None and recovered:
            _warn_of_memory(incident.error, incident.size)


def _forget_frames(error: BaseException | None) -> None:
    """Clear an error's frames, which hold the failed model and so its memory."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _warn_of_memory(error: Exception, size: int) -> None:
    _checks.warn(
        f"The device ran out of memory at batch_size={size} ({cause(error)}). Going on with half "
        "of it, or less if need be, for the models that do not fit.",
        FallbackWarning,
    )
