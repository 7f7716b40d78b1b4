"""What each input of the exported model holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fastak.data import ImageSpec, InputSpec, Specs, TextSpec
from fastak.data.tables import Column, ColumnConverter

_ORIGIN = Column("origin_time", "date")


@dataclass(frozen=True)
class InputSignature:
    """What one input of the exported model holds.

    Attributes:
        holds: "pixels", "array", "text", or a kind of table part: "numbers", "wide_numbers",
            "dates" or "categories".
        shape: The shape of one row.
        columns: The table's columns that it holds, along `axis`. Texts and images have none.
        characters: How many characters of a text are read.
        part: Its name among the spec's parts, if it holds pixels or an array.
    """

    holds: str
    shape: tuple[int | None, ...]
    dtype: str
    spec: InputSpec
    columns: Sequence[Column] = ()
    cells: ColumnConverter | None = None
    characters: int = 0
    part: str = ""

    @property
    def is_stacked(self) -> bool:
        return bool(self.columns) and self.holds not in ("text", "pixels")

    @property
    def axis(self) -> int:
        return -1 if self.holds == "numbers" else -2


def signatures_of(specs: Specs) -> list[InputSignature]:
    """Return the signature of each of the model's inputs, in order."""
    signatures = []
    for spec in specs.inputs:
        tabled = {}
        for prefix, table in spec.tables.items():
            cells, extents = (
                ColumnConverter(table.missing_values, table.read_options),
                iter(table.extents),
            )
            for part, columns in table.groups.items():
                characters = next(extents).characters if part.startswith("text") else 0
                holds = "text" if characters else "pixels" if part in table.images else part
                own = table.images.get(part, spec)
                tabled[prefix + part] = holds, own, columns, cells, characters
        for part, (shape, dtype) in spec.parts.items():
            if part in tabled:
                holds, *rest = tabled[part]
                signatures.append(InputSignature(holds, shape, dtype, *rest))  # type: ignore[arg-type]
            elif isinstance(spec, TextSpec):
                signatures.append(
                    InputSignature("text", shape, dtype, spec, characters=spec.extent.characters)
                )
            elif part == _ORIGIN.name:
                signatures.append(InputSignature("dates", shape, dtype, spec, [_ORIGIN]))
            else:
                signatures.append(
                    InputSignature(
                        "pixels" if isinstance(spec, ImageSpec) else "array",
                        shape,
                        dtype,
                        spec,
                        part=part,
                    )
                )
    return signatures
