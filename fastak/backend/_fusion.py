"""Lets a layer compile its arithmetic with XLA inside a step that is not compiled with it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable
from typing import Any

from fastak.backend._framework import framework
from fastak.backend._threads import setting

_allowed = contextvars.ContextVar("fusion_allowed", default=True)


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` compiled with XLA, or unchanged where XLA is not allowed.

    The function must be pure and defined at module level, with tensors as its positional arguments
    and hashable settings as its keyword-only ones.
    """
    return framework.fuse(function) if _allowed.get() else function


def fusion(allowed: bool) -> contextlib.AbstractContextManager[None]:
    return setting(_allowed, allowed)
