"""The two families that start from pretrained weights, for any kind of data."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from keras import KerasTensor, layers
from keras_tuner import HyperParameters
from keras_tuner.engine.hyperparameters import HyperParameter

from fastak.backend import keep_float32
from fastak.blocks.core._block import GraphError, extremes
from fastak.blocks.core._context import build_context
from fastak.blocks.heads._base import LogitsBuilder
from fastak.layers import Linear, Standardize

Pretrained: TypeAlias = bool | str | os.PathLike[str] | HyperParameter | None

FROZEN, TUNED = "pretrained", "fine_tuned"
TUNING_RATE = 0.02  # Untuned. The learning rate of pretrained weights, relative to new ones.


def check_pretrained(pretrained: Any) -> None:
    if not isinstance(pretrained, bool | str | os.PathLike | HyperParameter | None):
        raise TypeError(
            "pretrained must be True, False, None, a folder or a repository's 'owner/name', "
            f"not {pretrained!r}."
        )


def offers_pretrained(
    block: Any, hp: HyperParameters, new: Sequence[str], *, has_cause: bool
) -> Literal["only", "beside", ""]:
    """Decide whether a block offers the pretrained families alone, beside others, or not at all.

    The block's `pretrained` and `block_type` decide. `new` lists its other families, and
    `has_cause` says that its data suits pretrained models.
    """
    wanted, kind = block.pretrained, block.block_type
    if isinstance(wanted, HyperParameter):
        wanted = block._choose(hp, "pretrained", [])
    names = _families_named(block)
    asked = names.intersection((FROZEN, TUNED))
    if wanted and (others := names.intersection(new)) and not asked:
        raise GraphError(f"There is no pretrained {min(others)!r}. Leave pretrained unset.")
    if wanted is False and kind in (FROZEN, TUNED):
        raise GraphError(f"block_type={kind!r} contradicts pretrained=False. Leave one unset.")
    return "only" if wanted else "beside" if wanted is None and (asked or has_cause) else ""


def is_asked(block: Any) -> bool:
    """Check whether the user asked this block for pretrained models, whatever the data."""
    return bool(block.pretrained or _families_named(block).intersection((FROZEN, TUNED)))


def _families_named(block: Any) -> set[str]:
    kind = block.block_type
    kinds = extremes(kind) if isinstance(kind, HyperParameter) else [kind] if kind else []
    with build_context() as context:
        return {*kinds, *(context.models or ())}


def for_heads(features: KerasTensor, *, gradient_free: bool) -> LogitsBuilder:
    def make(units: int, task: str) -> KerasTensor:
        if gradient_free:
            return Linear(units, task)({"dense": Standardize(axis=None)(features)})
        # A head that starts at random would send noise back into the pretrained weights.
        dense = layers.Dense(units, kernel_initializer="zeros", dtype="float32")
        return keep_float32(dense)(features)

    return LogitsBuilder(make)
