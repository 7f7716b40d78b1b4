"""The input for tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from keras import KerasTensor

from fastak import _checks
from fastak.blocks.basic._input import Input
from fastak.blocks.core._block import Block
from fastak.blocks.tabular._block import StructuredDataBlock
from fastak.blocks.tabular._tensors import TableTensors
from fastak.data import InputSpec, RawTable, TableSpec, cells_of


class StructuredDataInput(Input):
    """A DataFrame, an array, or the path of a CSV, TSV, gzip, Parquet or xlsx file.

    A block that knows no tables gets what `CategoricalToNumerical` gives.

    Args:
        column_names: For an array, or a file without a header.
        column_types: By name, where the inferred one is wrong: "numerical", "categorical", "date",
            "text" or "ignore". "image" is a column of paths, and is never inferred.
        missing_values: Numbers or strings that mark a gap, besides the usual spellings.
        read_options: Overrides what the reader detects, such as `{"dayfirst": True}`.
    """

    _row_ranks = (1,)

    @_checks.strict
    def __init__(
        self,
        column_names: Sequence[str] | None = None,
        column_types: Mapping[str, str] | None = None,
        name: str | None = None,
        *,
        missing_values: Sequence[Any] | None = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(name)
        self.column_names = None if column_names is None else list(column_names)
        self.column_types = column_types
        self.missing_values = missing_values
        self.read_options = read_options

    def _open(self, data: Any, name: str) -> Any:
        cells = cells_of(self.missing_values, self.read_options)
        return RawTable.read(data, name, cells, column_names=self.column_names)

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return TableSpec.infer(data, name, self.column_types)

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> TableTensors:
        return TableTensors.of(raw, spec)

    def _default_blocks(self) -> list[Block]:
        return [StructuredDataBlock()]
