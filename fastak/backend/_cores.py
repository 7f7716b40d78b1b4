"""Finds how many cores other programs and other lanes leave free.

OpenMP's and BLAS's threads wait for each other by spinning. If one of them has to share its core,
a fit takes many times as long as it would on a single thread.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import hashlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import joblib
import threadpoolctl

from fastak.backend._threads import SharedScope, setting

_PROBE_SECONDS, _VALID_SECONDS = 0.02, 2.0  # untuned; probing takes 1% of the time
_BLOCK = bytes(1 << 17)  # hashing this block releases the GIL


@dataclass(frozen=True, eq=False)
class _Lane:
    cores: int
    stop: threading.Event
    has_device: bool


_lanes: set[_Lane] = set()  # the running lanes of the whole process
_own_lane = contextvars.ContextVar[_Lane | None]("lane", default=None)


@contextlib.contextmanager
def in_lane(cores: int, stop: threading.Event, *, has_device: bool) -> Iterator[None]:
    """Reserve some cores for this thread's work, which `stop` interrupts."""
    _lanes.add(lane := _Lane(cores, stop, has_device))
    try:
        with setting(_own_lane, lane):
            yield
    finally:
        _lanes.remove(lane)


def check_interrupt() -> None:
    """Raise in a lane that has been told to stop, since only the main thread receives Ctrl-C."""
    if (lane := _own_lane.get()) and lane.stop.is_set():
        raise KeyboardInterrupt


def has_device() -> bool:
    """Check whether this thread can use the device without queueing behind another lane."""
    return (lane := _own_lane.get()) is None or lane.has_device


def free_cores() -> int:
    """Count the cores that this thread could have to itself at the moment, and at least one."""
    reserved = sum(lane.cores for lane in list(_lanes) if lane is not _own_lane.get())
    return max(_probe(time.monotonic() // _VALID_SECONDS) - reserved, 1)


@functools.lru_cache(maxsize=1)
def _probe(period: float) -> int:
    """Estimate the free cores from this process's share of CPU time while it loads every core."""
    if (cores := joblib.cpu_count()) == 1:
        return 1

    def work() -> None:
        while time.monotonic() < start + _PROBE_SECONDS:
            hashlib.sha256(_BLOCK)

    threads = [threading.Thread(target=work) for _ in range(cores - 1)]
    start, used = time.monotonic(), time.process_time()
    for thread in threads:
        thread.start()
    work()
    for thread in threads:
        thread.join()
    share = (time.process_time() - used) / (time.monotonic() - start) / cores
    rivals = cores / max(share, 1e-3) - cores
    return max(min(round(cores - rivals), cores), 1)


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


_one_thread = SharedScope(lambda: _libraries().limit(limits=1, user_api="blas"))


def without_spinning() -> contextlib.AbstractContextManager[Any]:
    """Make a scope in which BLAS has one thread, if other programs or lanes use the cores."""
    is_shared = _own_lane.get() or free_cores() < joblib.cpu_count()
    return _one_thread if is_shared else contextlib.nullcontext()
