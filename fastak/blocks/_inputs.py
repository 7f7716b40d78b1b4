"""Where data enters a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from keras import KerasTensor

from fastak import _checks
from fastak.blocks._block import Block, Node
from fastak.blocks._dense import DenseBlock
from fastak.blocks._image import ImageBlock
from fastak.blocks._normalization import Normalization
from fastak.blocks._parsed import Table, Text
from fastak.blocks._table import StructuredDataBlock
from fastak.blocks._text import TextBlock
from fastak.data import ArraySpec, ImageSpec, InputSpec, TableSpec, TextSpec, _table, _text
from fastak.data._arrays import as_numbers
from fastak.layers import Resizing
from fastak.layers._augment import size
from fastak.layers._preprocessing import CastToFloat32, ExpandLastDim


class Input(Node):
    """An array of numbers, of any rank."""

    @_checks.strict
    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def _open(self, data: Any, name: str) -> Any:
        return data

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return ArraySpec.infer(as_numbers(data, name))

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> Any:
        """From the model's inputs, by `spec.parts`, to a tensor or something `Parsed`."""
        return CastToFloat32()(raw[""])

    def _default_blocks(self) -> list[Block]:
        """What stands between this input and the heads when the graph is left to fastak."""
        return [Normalization(), DenseBlock()]


class ImageInput(Input):
    """Images: (rows, height, width) or (rows, height, width, channels), in any range.

    Args:
        image_size: A side or `(height, width)` to resize to. The model then takes any size.
        resize: How to get there from another aspect ratio: "crop", "pad" or "stretch".
    """

    @_checks.strict
    def __init__(
        self,
        name: str | None = None,
        *,
        image_size: int | tuple[int, int] | None = None,
        resize: str = "crop",
    ) -> None:
        super().__init__(name)
        if image_size is not None:
            size("image_size", image_size)
        _checks.one_of("resize", resize, ("crop", "pad", "stretch"))
        self.image_size = image_size
        self.resize = resize

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return ImageSpec.infer(as_numbers(data, name), name, any_size=self.image_size is not None)

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> KerasTensor:
        x = super()._prepare(raw, spec)
        x = ExpandLastDim()(x) if len(x.shape) == 3 else x
        if self.image_size is None:
            return x
        return Resizing(
            *size("image_size", self.image_size),
            crop_to_aspect_ratio=self.resize == "crop",
            pad_to_aspect_ratio=self.resize == "pad",
            antialias=True,
            data_format="channels_last",
        )(x)

    def _default_blocks(self) -> list[Block]:
        return [ImageBlock()]


class TextInput(Input):
    """One text a row, as strings or UTF-8 bytes. A block that knows no text gets word ids.

    Args:
        max_length: The characters to read of each. Unset, enough for 99 texts in 100, up to 4,096.
    """

    @_checks.strict
    def __init__(self, name: str | None = None, *, max_length: int | None = None) -> None:
        super().__init__(name)
        _checks.integer("max_length", max_length)
        if (max_length or 0) > _text.LONGEST:
            raise ValueError(f"max_length must be at most {_text.LONGEST}, but is {max_length}.")
        self.max_length = max_length

    def _open(self, data: Any, name: str) -> Any:
        return _text.open_text(data, name)

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return TextSpec.infer(data, name, self.max_length and int(self.max_length))

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> Text:
        return Text(raw[""], spec.extent)

    def _default_blocks(self) -> list[Block]:
        return [TextBlock()]


class StructuredDataInput(Input):
    """A DataFrame, an array, or the path of a CSV, TSV, gzip, Parquet or xlsx file.

    A block that knows no tables gets what `CategoricalToNumerical` gives.

    Args:
        column_names: For an array, or a file without a header.
        column_types: By name, where the inferred one is wrong: "numerical", "categorical", "date",
            "text" or "ignore".
        missing_values: Numbers or strings that mark a gap, besides the usual spellings.
        read_options: Overrides what the reader detects, such as `{"dayfirst": True}`.
    """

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
        cells = _table.cells_of(self.missing_values, self.read_options)
        return _table.Table.read(data, name, cells, column_names=self.column_names)

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return TableSpec.infer(data, name, self.column_types)

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> Table:
        return Table.of(raw, spec)

    def _default_blocks(self) -> list[Block]:
        return [StructuredDataBlock()]
