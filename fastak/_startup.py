"""Imports Keras, with what has to be decided before its framework loads."""

from __future__ import annotations

import importlib
import importlib.metadata
import os
import platform
import sys

_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
_OLDEST_KERAS = (3, 16)  # as in setup.cfg


def check_not_replaced(distribution: str, module: str) -> None:
    """Raise if pip has installed another version of a package since this process imported it."""
    loaded = getattr(sys.modules.get(module), "__version__", None)
    if loaded and loaded != (installed := importlib.metadata.version(distribution)):
        raise ImportError(
            f"{distribution} {installed} is installed, but this process still runs {loaded}, which "
            "it imported earlier. Restart Python; in Colab, choose Runtime > Restart session."
        )


def _share_gpu_memory() -> None:
    """Have the framework take a GPU's memory as it needs it, unless the user has chosen.

    Otherwise TensorFlow takes nearly all and JAX 75%, for good, and Ray's workers find none.
    """
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if not any(name.startswith(("XLA_PYTHON_CLIENT_", "XLA_CLIENT_MEM")) for name in os.environ):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def _import_keras() -> bool:
    """TensorFlow leaves oneDNN off on CPUs without AVX-512, where it halves a convolution's time.

    It reads the variable once, as it loads. So a TensorFlow that the program has already imported
    stays as it is, and so do the user's own setting and the environment of child processes.
    Returns whether oneDNN was asked for.
    """
    ours = _ONEDNN not in os.environ and platform.machine() == "x86_64"
    if ours:
        os.environ[_ONEDNN] = "1"
    try:
        importlib.import_module("keras")
        return os.environ.get(_ONEDNN) == "1"
    finally:
        if ours:
            del os.environ[_ONEDNN]


def _check_keras() -> None:
    version = sys.modules["keras"].__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_KERAS:
        check_not_replaced("keras", "keras")
        oldest = ".".join(map(str, _OLDEST_KERAS))
        raise ImportError(
            f'fastak needs Keras {oldest}, but has {version}. Run pip install "keras>={oldest}", '
            "and restart Python."
        )


_share_gpu_memory()
ASKED_FOR_ONEDNN = _import_keras()
_check_keras()
