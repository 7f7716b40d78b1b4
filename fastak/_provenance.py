"""Whose code a class or a function is: fastak's, Keras's, or else the user's."""

from typing import Any


def is_fastak(code: Any) -> bool:
    return _package(code) == "fastak"


def is_keras(code: Any) -> bool:
    return _package(code) == "keras"


def _package(code: Any) -> str:
    return str(getattr(code, "__module__", "")).partition(".")[0]
