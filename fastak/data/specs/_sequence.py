"""A table in time order as an input: each row comes with the rows before it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastak.data.columns._windows import WindowColumn
from fastak.data.specs._base import InputSpec, Spec, TensorLayout
from fastak.data.specs._table import RawTable, TableSpec

_LONGEST_SEARCHED = 64  # rows in a window; untuned, weighing context against cost


@dataclass(frozen=True)
class SequenceSpec(InputSpec):
    """A table read in windows, one ending at each row. Gaps precede the first row."""

    kind: ClassVar[str] = "sequence"
    ordered: ClassVar[bool] = True
    table: TableSpec
    window: int

    def __post_init__(self) -> None:
        if isinstance(self.table, dict):
            object.__setattr__(self, "table", Spec.from_json({"kind": "table", **self.table}))

    @classmethod
    def infer(
        cls, table: RawTable, name: str, column_types: Any, lookback: int | None
    ) -> SequenceSpec:
        rows = len(table.frame)
        if (lookback or 0) > rows:
            raise ValueError(
                f"lookback={lookback} needs at least {lookback} rows, but {name} has {rows}. "
                "Lower lookback, or leave it unset to have it searched."
            )
        window = lookback or min(max(rows // 8, 1), _LONGEST_SEARCHED)
        return cls(TableSpec.infer(table, name, column_types, in_time=True), int(window))

    @property
    def parts(self) -> dict[str, TensorLayout]:
        return over_steps(self.table, self.window)

    @property
    def tables(self) -> dict[str, TableSpec]:
        return {"": self.table}

    def open(self, data: Any, name: str) -> RawTable:
        return self.table.open(data, name)

    def encode(self, data: Any, name: str) -> dict[str, WindowColumn]:
        offsets, windows = np.arange(1 - self.window, 1), {}
        for part, values in self.table.encode(data, name).items():
            windows[part] = WindowColumn.over(
                values, np.tile([0, len(values)], (len(values), 1)), offsets
            )
        return windows

    def summary(self) -> str:
        return f"{self.table.summary()}, in windows of {self.window} rows"


def over_steps(table: TableSpec, steps: int) -> dict[str, TensorLayout]:
    return {part: ((steps, *shape), dtype) for part, (shape, dtype) in table.parts.items()}
