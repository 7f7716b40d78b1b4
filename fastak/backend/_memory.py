"""Frees memory, and limits the batch size when memory runs out."""

from __future__ import annotations

import contextlib
import ctypes
import gc
from collections.abc import Callable
from dataclasses import dataclass

_MAX_UNCOLLECTED_BYTES = 1 << 28  # untuned
_uncollected = 0


def release_memory_later(nbytes: int) -> None:
    """Note that models of this size are no longer needed, and free them once they add up."""
    global _uncollected
    _uncollected += nbytes
    if _uncollected > _MAX_UNCOLLECTED_BYTES:
        release_memory()


def release_memory() -> None:
    """Free the host and device memory of models that are no longer needed. Takes about 0.3 s.

    Models and traced graphs are reference cycles that hold megabytes in few Python objects, so the
    collector would rarely run by itself.
    """
    global _uncollected
    _uncollected = 0
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """Return freed memory to the system. glibc keeps it until it is asked."""
    with contextlib.suppress(OSError, AttributeError):  # another C library
        ctypes.CDLL("libc.so.6").malloc_trim(0)


@dataclass
class BatchLimit:
    """The most rows to put on the device at a time. It is lowered when memory runs out.

    Attributes:
        drop: Lets go of whatever was built for the old size.
        economise: Tries to save memory without a smaller batch, and returns whether it did.
    """

    size: int
    drop: Callable[[], None] = lambda: None
    economise: Callable[[], bool] = lambda: False
