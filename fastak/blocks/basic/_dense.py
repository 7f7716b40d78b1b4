"""The block of fully connected layers."""

from __future__ import annotations

from collections.abc import Sequence

from keras import KerasTensor
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import Block, check_arguments
from fastak.blocks.core._helpers import Bool, Float, Int, dense, drop, flatten


class DenseBlock(Block):
    """A stack of fully connected layers. An argument left as None is searched."""

    @_checks.strict
    def __init__(
        self,
        num_layers: Int = None,
        num_units: Int = None,
        use_batchnorm: Bool = None,
        dropout: Float = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            num_layers=(num_layers, int),
            num_units=(num_units, int),
            use_batchnorm=(use_batchnorm, bool),
            dropout=(dropout, float),
        )
        self.num_layers = num_layers
        self.num_units = num_units
        self.use_batchnorm = use_batchnorm
        self.dropout = dropout

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        x = flatten(self._only(inputs))
        depth = self._choose(hp, "num_layers", [2, 1, 3], tiny=1, large=3, huge=3)
        widths = [128, 16, 32, 64, 256, 512]
        units = self._choose(hp, "num_units", widths, tiny=16, medium=256, large=256, huge=512)
        batchnorm = self._choose(hp, "use_batchnorm", [False, True])
        dropout = self._number(hp, "dropout", [0.0, 0.1, 0.25, 0.5], large=0.1, huge=0.1)
        for _ in range(depth):
            x = drop(dense(x, units, batchnorm), dropout)
        return x
