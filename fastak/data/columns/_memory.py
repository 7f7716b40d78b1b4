"""How much data may be held in memory, and where to put what is larger."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

_MAX_BYTES = 4 << 30  # if the device's size is unknown; a small GPU holds this beside a model
_MIN_BYTES = 1 << 24
_CGROUPS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_budget(device_bytes: int | None = None) -> int:
    """Return the most bytes of data to copy whole. The device's copy adds to the host's."""
    limits = [device_bytes or 4 * _MAX_BYTES]
    with contextlib.suppress(AttributeError, ImportError, ValueError):  # Windows
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        for kind, field in ((resource.RLIMIT_DATA, "VmData"), (resource.RLIMIT_AS, "VmSize")):
            if (cap := resource.getrlimit(kind)[0]) > 0:
                limits.append(max(cap - _in_use(field), 4 * _MIN_BYTES))
    for path in _CGROUPS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0) // 4


def _in_use(field: str) -> int:
    """Return the bytes that Linux counts against a cap. The framework alone takes about 1 GB."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith(field):
                return int(line.split()[1]) << 10
    return 0


def allocate(shape: tuple[int, ...], dtype: str, what: str) -> np.ndarray:
    """Allocate an array of zeros. A large array is a temporary file, deleted with the array."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= memory_budget():
        return np.zeros(shape, dtype)
    check_disk(Path(tempfile.gettempdir()), size, what)
    with tempfile.TemporaryFile(prefix="fastak-") as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def check_disk(folder: Path, size: int, what: str) -> None:
    """Refuse a file that will not fit, since a mapped file on a full disk kills the process."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise OSError(
            f"{what} need {size / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. "
            "Lower image_size, or point TMPDIR or directory at a larger disk."
        )
