"""A vision transformer of DINOv2's kind (Oquab et al., 2023)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from fastak.layers._base import register
from fastak.layers._transformer import Block, PretrainedTransformer


@register
class VisionTransformer(PretrainedTransformer):
    """Maps RGB images to a grid: for each patch, the class token's output and then the patch's.

    The grid's mean is thus the input that DINOv2's authors give a linear model.

    Args:
        patch: The side of a patch, in pixels.
        grid: The number of patches down and across.
    """

    def __init__(
        self,
        width: int,
        depth: int,
        heads: int,
        hidden: int,
        epsilon: float,
        patch: int,
        grid: Sequence[int],
        **kwargs: Any,
    ) -> None:
        super().__init__(width, depth, heads, hidden, epsilon, **kwargs)
        self.patch, self.grid = patch, tuple(grid)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The weights' shapes. `positions` has the class token, then positions plus patch bias."""
        return {
            "patches": (3 * self.patch**2, self.width),
            "positions": (self._steps, self.width),
            "norm": (2, self.width),
            **super().shapes,
            **dict.fromkeys(("mixing_scale", "narrowing_scale"), (self.depth, self.width)),
        }

    @property
    def row_flops(self) -> float:
        return self._flops(self._steps, self._steps)

    def compute_output_spec(self, images: Any) -> Any:
        return keras.KerasTensor((images.shape[0], *self.grid, 2 * self.width), "float32")

    def call(self, images: Any) -> Any:
        patch, steps, get = self.patch, self._steps, ops.convert_to_tensor
        x = ops.reshape(ops.cast(images, "float32"), (-1, patch, self.grid[1], 3 * patch))
        x = ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (-1, 3 * patch**2))
        x = ops.reshape(ops.matmul(x, get(self.patches)), (-1, steps - 1, self.width))
        x = ops.pad(x, ((0, 0), (1, 0), (0, 0))) + get(self.positions)

        def block(x: Any, own: Block) -> Any:
            mixed = self._mixed(self._normalise(x, own["mixing_norm"]), own, steps)
            x = x + mixed * own["mixing_scale"]
            narrowed = self._narrowed(self._normalise(x, own["narrowing_norm"]), own)
            return x + narrowed * own["narrowing_scale"]

        x = self._through_blocks(block, ops.reshape(x, (-1, self.width)))
        x = ops.reshape(self._normalise(x, get(self.norm)), (-1, steps, self.width))
        both = ops.concatenate([ops.tile(x[:, :1], (1, steps - 1, 1)), x[:, 1:]], axis=2)
        return ops.reshape(both, (-1, *self.grid, 2 * self.width))

    @property
    def _steps(self) -> int:
        return 1 + math.prod(self.grid)
