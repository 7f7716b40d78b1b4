"""The input for rows in the order of time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from keras import KerasTensor

from fastak import _checks
from fastak.blocks.basic._input import Input
from fastak.blocks.core._block import Block
from fastak.blocks.core._tensor_info import info_of
from fastak.blocks.series._block import TimeseriesBlock
from fastak.blocks.tabular._input import StructuredDataInput
from fastak.blocks.tabular._tensors import TableTensors
from fastak.data import ArraySpec, InputSpec, SequenceSpec
from fastak.layers import RobustScale


class TimeseriesInput(StructuredDataInput):
    """A table in the order of time. Each row is read with those before it, and has a target.

    Blocks get (rows, lookback, features), scaled and without gaps. An array that has such a shape
    already is taken as it is. To forecast, use `TimeseriesForecaster`.

    Args:
        lookback: A window's rows, the current one included. Unset, `TimeseriesBlock` searches it.
    """

    _is_ordered = True

    @_checks.strict
    def __init__(
        self,
        lookback: int | None = None,
        column_names: Sequence[str] | None = None,
        column_types: Mapping[str, str] | None = None,
        name: str | None = None,
        *,
        missing_values: Sequence[Any] | None = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> None:
        how = {"missing_values": missing_values, "read_options": read_options}
        super().__init__(column_names, column_types, name, **how)  # type: ignore[arg-type]
        _checks.integer("lookback", lookback)
        self.lookback = lookback

    def _open(self, data: Any, name: str) -> Any:
        return data if getattr(data, "ndim", 0) == 3 else super()._open(data, name)

    def _inspect(self, data: Any, name: str) -> InputSpec:
        if getattr(data, "ndim", 0) != 3:
            return SequenceSpec.infer(data, name, self.column_types, self.lookback)
        if self.lookback not in (None, data.shape[1]):
            raise ValueError(
                f"lookback={self.lookback}, but {name} holds windows of {data.shape[1]} steps. "
                "Leave lookback unset."
            )
        return Input._inspect(self, data, name)

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> Any:
        if isinstance(spec, ArraySpec):
            return RobustScale()(raw[""])
        steps = TableTensors.of(raw, spec.table).one_hot()
        info_of(steps).any_lookback = self.lookback is None
        return steps

    def _default_blocks(self) -> list[Block]:
        return [TimeseriesBlock()]
