"""Blocks that bring a map or a sequence down to one vector a row."""

from __future__ import annotations

import math
from collections.abc import Sequence

from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import Block, GraphError, check_arguments
from fastak.blocks.core._helpers import LAST, Str, features, flatten, mask_of
from fastak.layers import MaskedPooling

# Flattening keeps positions, which short trials need, but a dense layer's cost grows with its
# input.
_MAX_TO_FLATTEN = 20_000  # Untuned.


class Flatten(Block):
    """Flattens each row into one vector."""

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        return flatten(self._only(inputs))


class _Reduction(Block):
    _ranks: tuple[int, ...]

    @_checks.strict
    def __init__(self, reduction_type: Str = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        check_arguments(reduction_type=(reduction_type, ("flatten", "global_max", "global_avg")))
        self.reduction_type = reduction_type

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        x = self._only(inputs, 2, *self._ranks)
        if len(x.shape) == 2:
            return x
        options = ["flatten", "global_avg", "global_max"]
        if features(x) > _MAX_TO_FLATTEN or mask_of(x) is not None:
            options = options[1:] + options[:1]
        pooled = dict.fromkeys(("tiny", "large", "huge"), "global_avg")
        kind = self._choose(hp, "reduction_type", options, **pooled)
        if kind == "flatten" and math.isfinite(features(x)):
            return flatten(x)
        if self.reduction_type == "flatten":
            raise GraphError(f"Rows of varying shape {tuple(x.shape[1:])} cannot be flattened.")
        if (mask := mask_of(x)) is not None:
            return MaskedPooling(maximum=kind == "global_max")(x, mask)
        name = f"Global{'Max' if kind == 'global_max' else 'Average'}Pooling{len(x.shape) - 2}D"
        return getattr(layers, name)(**LAST)(x)


class SpatialReduction(_Reduction):
    """Reduces a map by "flatten", "global_max" or "global_avg"; None means searched."""

    _ranks = (3, 4, 5)


class TemporalReduction(_Reduction):
    """Reduces a sequence by "flatten", "global_max" or "global_avg", leaving masked steps out."""

    _ranks = (3,)


def reduce(hp: HyperParameters, x: KerasTensor) -> KerasTensor:
    """Reduce a tensor of any rank to one vector per row."""
    if len(x.shape) in (3, 4, 5):
        return (TemporalReduction() if len(x.shape) == 3 else SpatialReduction()).build(hp, [x])
    return flatten(x)
