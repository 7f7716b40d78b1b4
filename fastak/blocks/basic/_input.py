"""The base class of a graph's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from keras import KerasTensor

from fastak import _checks
from fastak.blocks.basic._dense import DenseBlock
from fastak.blocks.basic._normalization import Normalization
from fastak.blocks.core._block import Block, Node
from fastak.data import ArraySpec, InputSpec
from fastak.layers import CastToFloat32


class Input(Node):
    """An array of numbers, of any rank."""

    _row_ranks: tuple[int, ...] = ()
    _is_ordered = False

    @_checks.strict
    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def _open(self, data: Any, name: str) -> Any:
        return data

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return ArraySpec.infer(data, name)

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> Any:
        """Turn the model's inputs, keyed by `spec.parts`, into a tensor or a `StructuredInput`."""
        return CastToFloat32()(raw[""])

    def _default_blocks(self) -> list[Block]:
        """Return the blocks between this input and the heads when fastak assembles the graph."""
        return [Normalization(), DenseBlock()]
