"""The input for texts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from keras import KerasTensor

from fastak import _checks
from fastak.blocks.basic._input import Input
from fastak.blocks.core._block import Block
from fastak.blocks.text._block import TextBlock
from fastak.blocks.text._tensors import TextTensors
from fastak.data import LONGEST, InputSpec, TextSpec, open_text


class TextInput(Input):
    """One text a row, as strings or UTF-8 bytes. A block that knows no text gets word ids.

    Args:
        max_length: The characters to read of each. Unset, enough for 99 texts in 100, up to 4,096.
        text_column: Which column of a table holds the text. The others are ignored.
    """

    _row_ranks = (0,)

    @_checks.strict
    def __init__(
        self,
        name: str | None = None,
        *,
        max_length: int | None = None,
        text_column: str | None = None,
    ) -> None:
        super().__init__(name)
        _checks.integer("max_length", max_length)
        if (max_length or 0) > LONGEST:
            raise ValueError(f"max_length must be at most {LONGEST}, but is {max_length}.")
        self.max_length = max_length
        self.text_column = text_column

    def _open(self, data: Any, name: str) -> Any:
        return open_text(data, name)

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return TextSpec.infer(
            data, name, self.max_length and int(self.max_length), self.text_column
        )

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> TextTensors:
        return TextTensors(raw[""], spec.extent)

    def _default_blocks(self) -> list[Block]:
        return [TextBlock()]
