"""The block for a table whose prediction may only rise, or only fall, with some columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from keras_tuner import HyperParameters

from fastak.blocks.core._block import GraphError
from fastak.blocks.core._context import build_context
from fastak.blocks.pretrained._families import FROZEN, TUNED, Pretrained
from fastak.blocks.tabular._block import StructuredDataBlock
from fastak.blocks.tabular._tensors import TableTensors
from fastak.data import LabelSpec
from fastak.data.tables import hint, match


class MonotoneBlock(StructuredDataBlock):
    """Offers only trees, whose splits are constrained. `monotone` has 1 or -1 by column."""

    def __init__(self, monotone: Mapping[Any, int], pretrained: Pretrained) -> None:
        super().__init__(name="structured_data_block")
        if not isinstance(monotone, Mapping):
            raise TypeError(f'monotone must be a dict, such as {{"income": -1}}, not {monotone!r}.')
        for name, direction in monotone.items():
            if isinstance(direction, bool) or direction not in (1, -1, 0):
                raise ValueError(
                    f"monotone gives {name!r} the direction {direction!r}. Use 1 if the prediction "
                    "may never fall with it, or -1 if it may never rise."
                )
        if pretrained:
            raise ValueError("Pretrained networks cannot promise monotone. Leave pretrained unset.")
        self.monotone = {str(name): int(direction) for name, direction in monotone.items()}

    def _offered(self, hp: HyperParameters, table: TableTensors, new: list[str]) -> list[str]:
        with build_context() as context:
            context.families.update([*new, FROZEN, TUNED])
        if "trees" not in new or "trees" not in (context.models or new):
            raise GraphError(
                'Only "trees" can promise monotone. They have to be among models, and take at '
                "most 100 outputs."
            )
        return ["trees"]

    def _directions(self, table: TableTensors) -> dict[int, int]:
        with build_context() as context:
            (target,), sign = context.targets, 1
        if isinstance(target, LabelSpec) and target.form != "multi_label":
            if not target.is_binary:
                raise GraphError(
                    f"monotone needs numbers or two classes, but there are {target.width} classes."
                )
            sign = 1 if target.positive else -1  # trees give the logit of the second class
        types, directions = {column.name: column.type for column in table.columns}, {}
        for given, name in zip(self.monotone, match(list(self.monotone), list(types)), strict=True):
            if name is None:
                raise GraphError(
                    f"monotone names {given!r}, which x lacks. {hint(given, [*types])}"
                )
            if types[name] not in ("numerical", "ignore"):
                raise GraphError(
                    f"monotone names {given!r}, which is {types[name]}. If it holds numbers, say "
                    "so in column_types."
                )
            if name in table.places and self.monotone[given]:
                directions[table.places[name]] = sign * self.monotone[given]
        return directions
