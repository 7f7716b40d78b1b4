"""Finds how many cores other programs leave free.

OpenMP's and BLAS's threads wait for each other by spinning. If one of them has to share its core,
a fit takes many times as long as it would on a single thread.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import threading
import time
from typing import Any

import joblib
import threadpoolctl

from fastak.backend._threads import SharedScope

_PROBE_SECONDS, _VALID_SECONDS = 0.02, 2.0  # judgements, which spend 1% of the time on looking
_BLOCK = bytes(1 << 17)  # hashing it releases Python's lock


def free_cores() -> int:
    """Count the cores that this process could have to itself at the moment, and at least one."""
    return _probe(time.monotonic() // _VALID_SECONDS)


@functools.lru_cache(maxsize=1)
def _probe(period: float) -> int:
    """Keep every core busy for a moment, and see what share of their time this process gets."""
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
    """Make a scope in which BLAS has one thread, if other programs keep any core busy."""
    return _one_thread if free_cores() < joblib.cpu_count() else contextlib.nullcontext()
