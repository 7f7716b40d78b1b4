"""What this process knows to be broken on its GPU, and how it finds that out."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, field

from fastak import _checks, _clock
from fastak.backend._framework import framework
from fastak.backend.fallback import _advice, _self_test
from fastak.backend.fallback._cudnn_probe import Damage
from fastak.backend.fallback._faults import GPU_FAULTS, FallbackWarning, Fault, cause, classify

CUDNN_KINDS = frozenset(_self_test.KERNEL_KINDS) - {"dense"}


@dataclass(frozen=True)
class Fallbacks:
    """What has been given up on the GPU.

    Attributes:
        generic: The kinds of kernel that do without cuDNN.
        no_xla: XLA does not work on the GPU. A broken cuDNN can break XLA too.
        cpu: Nothing works on the GPU.
    """

    generic: frozenset[str] = frozenset()
    no_xla: bool = False
    cpu: bool = False

    def __str__(self) -> str:
        if self.cpu:
            return "on the CPU (kernels_='cpu')"
        if not self.generic:
            return "with cuDNN, but without XLA"
        which = "" if self.generic == CUDNN_KINDS else f" for {min(self.generic)} layers"
        return f"with generic kernels{which} (kernels_='generic'){' and no XLA' * self.no_xla}"


@dataclass
class DeviceStatus:
    """The known faults of the GPU. One object lasts as long as the process.

    Attributes:
        fault: The fault that led to the fallbacks, if known. `cause` holds the error's message.
        tested: The kinds that have passed a self-test under the fallbacks, each with whether it
            was on generic kernels.
        self_test_seconds: All the time that self-tests have taken.
        announced: The warnings that have been given.
        damage: What the probe of cuDNN's libraries found.
        starting: The work that starts the GPU, until something has waited for it.
    """

    fallbacks: Fallbacks = Fallbacks()
    fault: Fault | None = None
    cause: str = ""
    tested: set[tuple[str, bool]] = field(default_factory=set)
    self_test_seconds: float = 0.0
    announced: set[str] = field(default_factory=set)
    damage: Damage | None = None
    starting: Future[None] | None = None

    def reset(self) -> None:
        vars(self).update(vars(DeviceStatus()))

    def record(self, damage: Damage) -> None:
        """Give up what a damaged cuDNN rules out. `announce_damage` tells the user."""
        kinds = frozenset({"recurrent"}) if damage.extent == "recurrent" else CUDNN_KINDS
        # TensorFlow's XLA has not been seen to work unless cuDNN starts.
        no_xla = damage.extent == "all" and framework.RUNS_WITHOUT_XLA and framework.allows_xla()
        self.fallbacks, self.damage = Fallbacks(kinds, no_xla), damage
        self.fault, self.cause = Fault.CUDNN, damage.cause

    def announce_damage(self) -> None:
        """Warn that cuDNN is damaged, or forget the damage if the framework sees no GPU anyway."""
        damage, self.damage = self.damage, None
        if damage and framework.gpus():
            self.announce(explanation(Fault.CUDNN, damage.cause, self.fallbacks))
        elif damage:
            self.fallbacks, self.fault, self.cause = Fallbacks(), None, ""

    def self_test(self, kind: str, generic: bool, xla: bool) -> Exception | None:
        start = _clock.now()
        try:
            return _self_test.self_test(kind, generic=generic, xla=xla and framework.allows_xla())
        finally:
            self.self_test_seconds += _clock.now() - start

    def diagnose(self, generic: Collection[str]) -> Fallbacks:
        """Find the fewest further fallbacks with which every kind of kernel passes its self-test.

        The kinds in `generic` are tested without cuDNN.
        """
        found = self.fallbacks
        for kind in _self_test.KERNEL_KINDS:
            is_generic = kind in generic or kind in found.generic
            kernels = (False, True) if kind in CUDNN_KINDS and not is_generic else (is_generic,)
            xlas = (True, False)[found.no_xla : 1 + framework.RUNS_WITHOUT_XLA]
            ways = itertools.product(kernels, xlas)
            way = next((way for way in ways if self.self_test(kind, *way) is None), None)
            if way is None:
                return Fallbacks(found.generic, found.no_xla, cpu=True)
            self.tested.add((kind, way[0]))
            lost = {kind} if way[0] and not is_generic else set()
            found = Fallbacks(found.generic | lost, no_xla=not way[1])
        return found

    def blame(self, error: Exception) -> None:
        """Record `error` as the cause of the fallbacks, and warn of both.

        If the error does not say what is broken, infer that from the fallback that helped.
        """
        fault, fallbacks = classify(error), self.fallbacks
        if not (fallbacks.cpu or fallbacks.generic):
            fault = fault if fault in (Fault.TOOLKIT, Fault.AUTOTUNER) else Fault.XLA
        elif fault not in GPU_FAULTS:
            fault = None if fallbacks.cpu else Fault.CUDNN
        self.fault, self.cause = fault, cause(error)
        self.announce(explanation(fault, self.cause, fallbacks))

    def announce(self, message: str) -> None:
        """Give a warning at most once in a process."""
        if message not in self.announced:
            self.announced.add(message)
            _checks.warn(message, FallbackWarning)


device_status = DeviceStatus()


def explanation(fault: Fault | None, reason: str, fallbacks: Fallbacks) -> str:
    return (
        f"{_advice.problem(fault)} ({reason}). Going on {fallbacks}: the results are the "
        f"same, and slower to get. {_advice.cure(fault)} `python -m fastak doctor` checks it."
    )
