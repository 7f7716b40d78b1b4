"""The two families that start from pretrained weights, for any kind of data."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

from keras import KerasTensor, layers
from keras_tuner.engine.hyperparameters import HyperParameter

from fastak.backend import keep_float32
from fastak.blocks.heads._base import LogitsBuilder
from fastak.layers import Linear, Standardize

Pretrained: TypeAlias = bool | str | os.PathLike[str] | HyperParameter | None

FROZEN, TUNED = "pretrained", "fine_tuned"
TUNING_RATE = 0.02  # of pretrained weights, relative to that of new ones; a judgement


def check_pretrained(pretrained: Any) -> None:
    if not isinstance(pretrained, bool | str | os.PathLike | HyperParameter | None):
        raise TypeError(f"pretrained must be True, False, None or a folder, not {pretrained!r}.")


def for_heads(features: KerasTensor, *, gradient_free: bool) -> LogitsBuilder:
    def make(units: int, task: str) -> KerasTensor:
        if gradient_free:
            return Linear(units, task)({"dense": Standardize(axis=None)(features)})
        # A head that starts at random would send noise back into the pretrained weights.
        dense = layers.Dense(units, kernel_initializer="zeros", dtype="float32")
        return keep_float32(dense)(features)

    return LogitsBuilder(make)
