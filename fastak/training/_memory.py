"""Gives back the host memory of models that are no longer needed."""

from __future__ import annotations

import contextlib
import ctypes
import gc


def release() -> None:
    """Takes about 0.3 s.

    Models and traced graphs are reference cycles that hold megabytes in few Python objects, so the
    collector would rarely run by itself. glibc then keeps what is freed until it is asked for it.
    """
    gc.collect()
    with contextlib.suppress(OSError, AttributeError):  # another C library
        ctypes.CDLL("libc.so.6").malloc_trim(0)
