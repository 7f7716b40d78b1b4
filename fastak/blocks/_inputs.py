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
from fastak.blocks._parts import as_images
from fastak.blocks._pixels import Pixels
from fastak.blocks._table import StructuredDataBlock
from fastak.blocks._text import TextBlock
from fastak.data import ArraySpec, ImageSpec, InputSpec, TableSpec, TextSpec, _table, _text
from fastak.data._arrays import as_array
from fastak.data.photos import open_photos
from fastak.layers import Resizing
from fastak.layers._preprocessing import CastToFloat32


class Input(Node):
    """An array of numbers, of any rank."""

    _row_ranks: tuple[int, ...] = ()

    @_checks.strict
    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def _open(self, data: Any, name: str) -> Any:
        return data

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return ArraySpec.infer(as_array(data, name))

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> Any:
        """From the model's inputs, by `spec.parts`, to a tensor or something `Parsed`."""
        return CastToFloat32()(raw[""])

    def _default_blocks(self) -> list[Block]:
        """What stands between this input and the heads when the graph is left to fastak."""
        return [Normalization(), DenseBlock()]


class ImageInput(Input):
    """Images: a folder, a list of paths, or an array in any range, with or without channels.

    Args:
        image_size: A side or `(height, width)` to resize to. The model then takes any size.
            Unset, arrays stay as they are, and files get their usual size, up to 224 a side.
        resize: How to get there from another aspect ratio: "crop", "pad" or "stretch".
    """

    _row_ranks = (2, 3)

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
            _checks.size("image_size", image_size)
        _checks.one_of("resize", resize, ("crop", "pad", "stretch"))
        self.image_size = image_size
        self.resize = resize

    def _open(self, data: Any, name: str) -> Any:
        return open_photos(data, name)

    def _inspect(self, data: Any, name: str) -> InputSpec:
        sides = None if self.image_size is None else _checks.size("image_size", self.image_size)
        return ImageSpec.infer(data, name, sides, self.resize)

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> KerasTensor:
        x = super()._prepare(raw, spec)
        x = as_images(x)
        if spec.size:
            x = Resizing(
                spec.size[0],
                spec.size[1],
                crop_to_aspect_ratio=spec.resize == "crop",
                pad_to_aspect_ratio=spec.resize == "pad",
                antialias=True,
                data_format="channels_last",
            )(x)
        return Pixels(x, spec.white).behind(x) if spec.white else x

    def _default_blocks(self) -> list[Block]:
        return [ImageBlock()]


class TextInput(Input):
    """One text a row, as strings or UTF-8 bytes. A block that knows no text gets word ids.

    Args:
        max_length: The characters to read of each. Unset, enough for 99 texts in 100, up to 4,096.
    """

    _row_ranks = (0,)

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
        cells = _table.cells_of(self.missing_values, self.read_options)
        return _table.Table.read(data, name, cells, column_names=self.column_names)

    def _inspect(self, data: Any, name: str) -> InputSpec:
        return TableSpec.infer(data, name, self.column_types)

    def _prepare(self, raw: Mapping[str, KerasTensor], spec: Any) -> Table:
        return Table.of(raw, spec)

    def _default_blocks(self) -> list[Block]:
        return [StructuredDataBlock()]
