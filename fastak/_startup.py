"""Imports Keras, with what has to be decided before its framework loads."""

from __future__ import annotations

import importlib
import os
import platform

_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"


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


ASKED_FOR_ONEDNN = _import_keras()
