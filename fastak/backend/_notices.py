"""Keeps harmless notices from C++ off the screen."""

from __future__ import annotations

import contextlib
from typing import Any

from fastak import _startup
from fastak.backend._config import ExecutionConfig
from fastak.backend._threads import SharedScope

without_notices = SharedScope(_startup.without_notices)


def while_compiling(
    config: ExecutionConfig, is_new: bool
) -> contextlib.AbstractContextManager[Any]:
    """Silence a call that may compile, since XLA logs an error if a GPU's timer is imprecise."""
    return without_notices if config.gpu and is_new else contextlib.nullcontext()
