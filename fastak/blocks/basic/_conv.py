"""The block of plain convolutions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import Block, check_arguments
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import LAST, Bool, Float, Int, activate, drop, unmasked
from fastak.layers import WhitenedConv2D

_MAX_FILTERS = 512  # Untuned. Bounds the cost of the late stages.
MAX_COLOURS = 4  # RGBA. A map with more channels is not treated as raw pixels.


class ConvBlock(Block):
    """Stages of convolutions over sequences, images or volumes. None means searched.

    Each stage halves the map, by a stride or by pooling, and has twice the filters of the one
    before. A map that is already small is left at its size.

    Args:
        num_blocks: The number of stages.
        num_layers: The convolutions in each stage.
        filters: The number of filters in the first stage.
        max_pooling: Halve by pooling after a stage, which costs up to four times as much as a
            stride at its start.
    """

    @_checks.strict
    def __init__(
        self,
        kernel_size: Int = None,
        num_blocks: Int = None,
        num_layers: Int = None,
        filters: Int = None,
        max_pooling: Bool = None,
        separable: Bool = None,
        dropout: Float = None,
        *,
        use_batchnorm: Bool = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            kernel_size=(kernel_size, int),
            num_blocks=(num_blocks, int),
            num_layers=(num_layers, int),
            filters=(filters, int),
            max_pooling=(max_pooling, bool),
            separable=(separable, bool),
            dropout=(dropout, float),
            use_batchnorm=(use_batchnorm, bool),
        )
        self.kernel_size = kernel_size
        self.num_blocks = num_blocks
        self.num_layers = num_layers
        self.filters = filters
        self.max_pooling = max_pooling
        self.separable = separable
        self.dropout = dropout
        self.use_batchnorm = use_batchnorm

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        x = unmasked(self._only(inputs, 3, 4) if self.separable else self._only(inputs, 3, 4, 5))
        rank = len(x.shape) - 2
        grown = {"medium": True, "large": True, "huge": True}
        kernel = self._choose(hp, "kernel_size", [3, 5])
        # Stages are counted from the number that brings the map down to about 8 a side, so that
        # the same choice suits every resolution.
        enough = min(max(2, math.ceil(math.log2(_side(x) / 8))), 5)
        if self.num_blocks is None:
            stages = enough + self._choose(hp, "extra_blocks", [0, -1, 1], large=1, huge=1)
        else:
            stages = self._choose(hp, "num_blocks", [])
        # The first model, of one layer a stage and 16 filters, was chosen on the benchmark data
        # sets: MNIST, Fashion-MNIST and CIFAR-10, all 28 or 32 pixels a side.
        depth = self._choose(hp, "num_layers", [1, 2, 3], medium=2, large=2, huge=2)
        widths = {"tiny": 8, "small": 32, "medium": 32, "large": 32, "huge": 64}
        filters = self._choose(hp, "filters", [16, 4, 8, 32, 48, 64], **widths)
        pooling = self._choose(hp, "max_pooling", [False, True], huge=True)
        separable = rank < 3 and self._choose(hp, "separable", [False, True])
        batchnorm = self._choose(hp, "use_batchnorm", [False, True], **grown)
        dropout = self._number(hp, "dropout", [0.0, 0.1, 0.25])

        with build_context() as context:
            context.convolves |= rank == 2
        for stage in range(stages):
            factor = _halving(x, smallest=16 if stage == 0 else 4)
            width = min(filters << stage, max(filters, _MAX_FILTERS))
            for index in range(depth):
                stem = stage == index == 0
                strides = factor if index == 0 and not pooling else (1,) * rank
                # An even kernel at stride 2 covers every pixel equally often.
                size = kernel + (stem and max(strides) > 1 and self.kernel_size is None)
                # Raw input has too few channels for a depthwise filter each to be enough.
                kind = "SeparableConv" if separable and not stem else "Conv"
                convolution = getattr(layers, f"{kind}{rank}D")
                if stem and rank == 2 and x.shape[-1] <= MAX_COLOURS:
                    convolution = WhitenedConv2D
                x = convolution(width, size, strides, "same", use_bias=not batchnorm, **LAST)(x)
                x = activate(x, batchnorm)
            if pooling and max(factor) > 1:
                x = getattr(layers, f"MaxPooling{rank}D")(factor, padding="same", **LAST)(x)
            x = drop(x, dropout)
        return x


def _side(x: KerasTensor) -> float:
    sides = [n or 32 for n in x.shape[1:-1]]
    return math.prod(sides) ** (1 / len(sides))


def _halving(x: KerasTensor, smallest: int) -> tuple[int, ...]:
    return tuple(2 if n is None or n >= smallest else 1 for n in x.shape[1:-1])
