"""What has to be settled before the framework first looks for a GPU.

The work starts when this module is imported, and goes on while the rest of fastak is imported.
"""

from __future__ import annotations

import contextlib
import os
import sys

from fastak.backend import _keras_internals, _machine
from fastak.backend._disk_cache import disk_cache
from fastak.backend._framework import framework
from fastak.backend._threads import in_background
from fastak.backend.fallback import _cudnn_probe
from fastak.backend.fallback._status import device_status


def _probe() -> _cudnn_probe.Damage | None:
    if not (sys.platform == "linux" and _machine.expects_gpu() and framework.cudnn_version()):
        return None
    first = framework.PREFERS_LIBRARY_PATH
    return _cudnn_probe.probe(framework.cudnn_version(), prefers_library_path=first)


_probing = in_background(_probe)
_preparing = in_background(disk_cache.prepare, os.environ.get("FASTAK_CACHE"))


def finish_starting() -> None:
    """Turn on the compilation cache, and keep the framework away from a damaged cuDNN."""
    _keras_internals.spare_tensorflow()
    _preparing.result()
    disk_cache.open()
    if damage := _probing.result():
        if damage.extent == "all":
            with contextlib.suppress(OSError):  # a sandbox may forbid it
                _cudnn_probe.hide(_cudnn_probe.library_name(framework.cudnn_version()))
            framework.start_without_cudnn()
        device_status.record(damage)
