"""Inputs, such as tables and texts, that are not yet one tensor.

A block that knows such an input takes it as it is. Any other block gets `tensor()`. If it passes
that tensor on unchanged, a later block can recover the structured input with `origin`.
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
        """Return the structured input of this class behind a block's only input, or None."""
        first, *others = keras.tree.flatten(inputs)
        found = info_of(first).origin if isinstance(first, KerasTensor) else first
        return found if isinstance(found, cls) and not others else None

    def _plain(self) -> KerasTensor:
        raise NotImplementedError
