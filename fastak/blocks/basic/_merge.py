"""The block that joins several tensors."""

from __future__ import annotations

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.basic._reductions import reduce
from fastak.blocks.core._block import Block, check_arguments, refuse_ids
from fastak.blocks.core._helpers import Str


class Merge(Block):
    """Joins its inputs by "concatenate" or "add"; None means searched.

    Inputs that differ in more than their last axis are first reduced to vectors. Before adding,
    wider inputs are projected down to the width of the narrowest.
    """

    @_checks.strict
    def __init__(self, merge_type: Str = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        check_arguments(merge_type=(merge_type, ("add", "concatenate")))
        self.merge_type = merge_type

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        branches = keras.tree.flatten(inputs)
        if len(branches) == 1:
            return branches[0]
        refuse_ids(branches, "Merge")
        if len({tuple(x.shape[:-1]) for x in branches}) > 1:
            branches = [reduce(hp, x) for x in branches]
        if self._choose(hp, "merge_type", ["concatenate", "add"]) == "concatenate":
            return layers.Concatenate()(branches)
        width = min(x.shape[-1] for x in branches)
        return layers.Add()(
            [x if x.shape[-1] == width else layers.Dense(width)(x) for x in branches]
        )
