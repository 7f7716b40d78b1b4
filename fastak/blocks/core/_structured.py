"""Inputs, such as tables and texts, that are not yet one tensor.

Blocks that know these take them as they are. Any other block gets `tensor()`, and can hand that on
to one that does, which finds its way back with `origin`.
"""

from __future__ import annotations

from typing import Any, Self

import keras
from keras import KerasTensor

from fastak.blocks.core._tensor_info import info_of


class StructuredInput:
    def tensor(self) -> KerasTensor:
        found = self._plain()
        info_of(found).origin = self
        return found

    @classmethod
    def origin(cls, inputs: Any) -> Self | None:
        """What a block's one input stands for, if it is of this kind."""
        first, *others = keras.tree.flatten(inputs)
        found = info_of(first).origin if isinstance(first, KerasTensor) else first
        return found if isinstance(found, cls) and not others else None

    def _plain(self) -> KerasTensor:
        raise NotImplementedError
