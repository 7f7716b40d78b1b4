"""Imports Keras, with what has to be decided before its framework loads."""

from __future__ import annotations

import contextlib
import importlib
import os
import platform
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator

from fastak import _flags

_ONEDNN, _LOG_LEVEL = "TF_ENABLE_ONEDNN_OPTS", "TF_CPP_MIN_LOG_LEVEL"
_NOTICE = re.compile(
    rb"WARNING: All log messages before|I\d{4} [\d:.]+ |[\d-]+ [\d:.]+: I "
    rb"|.*oneDNN supports DT_BOOL only|.*Delay kernel timed out"
)
_OLDEST_KERAS = (3, 16)  # as in setup.cfg


def check_not_replaced(distribution: str, module: str) -> None:
    """Raise if pip has installed another version of a package since this process imported it."""
    from importlib import metadata

    loaded = getattr(sys.modules.get(module), "__version__", None)
    if loaded and loaded != (installed := metadata.version(distribution)):
        raise ImportError(
            f"{distribution} {installed} is installed, but this process still runs {loaded}, which "
            "it imported earlier. Restart Python; in Colab, choose Runtime > Restart session."
        )


def _share_gpu_memory() -> None:
    """Have the framework allocate GPU memory on demand, unless the user has chosen otherwise.

    By default TensorFlow keeps nearly all of it and JAX 75%, and Ray's workers find none.
    """
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if not any(name.startswith(("XLA_PYTHON_CLIENT_", "XLA_CLIENT_MEM")) for name in os.environ):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def _import_requests() -> None:
    """Import requests, if it is there, without its warning about the chardet that fastak needs.

    Releases such as Colab's warn of any chardet from 6 on, though they work with it.
    """
    warnings.filterwarnings("ignore", r"urllib3 \(.*\) or chardet \(", module="requests")
    ours = warnings.filters[0]
    with contextlib.suppress(ImportError):
        importlib.import_module("requests")
    warnings.filters.remove(ours)  # type: ignore[attr-defined]


def _import_keras() -> bool:
    """Import Keras with oneDNN turned on, and return whether oneDNN was asked for.

    TensorFlow leaves oneDNN off on CPUs without AVX-512, where it halves a convolution's time.
    The variable is read once, as TensorFlow loads, so an already imported TensorFlow is not
    affected. The user's own setting and the environment of child processes are left unchanged.
    """
    ours = _ONEDNN not in os.environ and platform.machine() == "x86_64"
    if ours:
        os.environ[_ONEDNN] = "1"
    # At 1, which is JAX's default, TensorFlow prints its warnings and errors but no notices.
    os.environ.setdefault(_LOG_LEVEL, "1")
    try:
        with without_notices():
            importlib.import_module("keras")
        return os.environ.get(_ONEDNN) == "1"
    finally:
        if ours:
            del os.environ[_ONEDNN]


@contextlib.contextmanager
def without_notices() -> Iterator[None]:
    """Drop the notices that TensorFlow and XLA print despite the log level, and keep the rest."""
    if os.environ.get(_LOG_LEVEL) == "0" or sys.__stderr__ is None:
        yield
        return
    with tempfile.TemporaryFile() as held:
        original = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            held.seek(0)
            os.write(2, b"".join(line for line in held if not _NOTICE.match(line)))


def _check_keras() -> None:
    version = sys.modules["keras"].__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_KERAS:
        check_not_replaced("keras", "keras")
        oldest = ".".join(map(str, _OLDEST_KERAS))
        raise ImportError(
            f'fastak needs Keras {oldest}, but has {version}. Run pip install "keras>={oldest}", '
            "and restart Python."
        )


if _flags.is_command():  # Python imports the package first, and `--help` must not wait for Keras
    _flags.parser().parse_args()  # which ends the process on --help, or on a wrong flag
_share_gpu_memory()
_import_requests()
ASKED_FOR_ONEDNN = _import_keras()
_check_keras()
