"""A table as an input: from typed columns to the arrays that the model takes."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.columns._precision import is_wide
from fastak.data.columns._sources import ColumnData
from fastak.data.columns._strings import StringColumn
from fastak.data.photos import Photos, locate, suitable_size, white_of
from fastak.data.specs._base import InputSpec, TensorLayout
from fastak.data.specs._image import ImageSpec
from fastak.data.specs._surprise import Seen
from fastak.data.specs._text import TextStats
from fastak.data.tables import (
    Column,
    ColumnConverter,
    is_path,
    read_table,
    select,
    warn_of_doubts,
)
from fastak.layers import CATEGORY_BYTES

# Untuned. The most categories in a column, which bounds an embedding. Rarer ones share one id.
MAX_CATEGORIES = 10_000
_WIDTHS = (16, 32, 64, 128, CATEGORY_BYTES)  # the bytes that categories are padded to
_MIN_ROWS_TO_MISS = 20  # untuned; in fewer rows, a column may be empty by chance
_LARGEST = float(np.finfo("float32").max)


@dataclass
class RawTable:
    """A table that has been read. It converts each column once, however often it is asked.

    Attributes:
        layout: The table's columns before targets and groups were taken out of `frame`.
        folder: The folder of the table's file, if it came from a file.
        dates: The table's original index, if that held dates.
    """

    frame: pd.DataFrame
    cells: ColumnConverter
    layout: tuple[str, ...]
    folder: Path | None = None
    dates: np.ndarray | None = None
    _converted: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def read(cls, data: Any, name: str, cells: ColumnConverter, **how: Any) -> RawTable:
        if isinstance(data, RawTable):
            return data
        frame = read_table(data, name, read_options=cells.read_options, **how)
        folder = Path(os.fsdecode(data)).expanduser().absolute().parent if is_path(data) else None
        has_dates = isinstance(data, pd.DataFrame) and isinstance(data.index, pd.DatetimeIndex)
        dates = data.index.to_numpy("datetime64[us]") if has_dates else None
        return cls(frame, cells, tuple(frame.columns), folder, dates)

    def typed(self, name: str, column_types: Any, *, in_time: bool = False) -> tuple[Column, ...]:
        """Infer the columns' types. If rows are read in windows (`in_time`), text is a category."""
        if isinstance(column_types, Mapping):  # column_types may name the target or the groups
            taken = set(self.layout) - set(self.frame.columns)
            column_types = {k: v for k, v in column_types.items() if k not in taken}
        columns = self.cells.infer(self.frame, name, column_types)
        if in_time and (images := [c.name for c in columns if c.type == "image"]):
            raise ValueError(f"A series cannot have images, as column_types gives {images[0]!r}.")
        inferred = [column for column in columns if column.name not in (column_types or ())]
        warn_of_doubts(inferred, self.frame, name)
        kept = (c.type != "text" or not in_time for c in columns)
        return tuple(
            c if keep else dataclasses.replace(c, type="categorical")
            for c, keep in zip(columns, kept, strict=True)
        )

    def values(self, columns: Sequence[Column], name: str) -> list[Any]:
        convert = {"numerical": self.cells.numbers, "date": self.cells.dates}
        new = [column for column in columns if column.name not in self._converted]
        found = select(self.frame, [column.name for column in new], name) if new else []
        for column, series in zip(new, found, strict=True):
            converter = convert.get(column.type, self.cells.strings)
            self._converted[column.name] = converter(series, column, name)
        return [self._converted[column.name] for column in columns]

    def paths(self, column: Column, name: str) -> list[str]:
        """Return the files that a column of images names, with "" for a gap."""
        ((codes, cells),) = self.values([column], name)
        found = [locate(cell, self.folder) for cell in cells]
        if lost := [cell for cell, path in zip(cells, found, strict=True) if not path]:
            places = "beside the table or in" if self.folder else "in"
            raise ValueError(
                f"Column {column.name!r} of {name} names {len(lost):,} file(s) that are not "
                f"{places} the working folder, such as {lost[0]!r:.200}. Correct those cells, or "
                "empty them."
            )
        return [found[code] if code >= 0 else "" for code in codes]

    def sized(self, column: Column, name: str) -> Column:
        """Return a copy of an image column whose format holds the size to read the images at."""
        if not (paths := list(filter(None, self.paths(column, name)))):
            raise ValueError(f"Column {column.name!r} of {name} names no image.")
        return dataclasses.replace(
            column, format="{}x{}x{}".format(*suitable_size(paths), white_of(paths))
        )


@dataclass(frozen=True)
class TableSpec(InputSpec):
    """A table's columns as training found them, and how to encode them for the model.

    Attributes:
        layouts: The orders that columns without names may come in.
        sizes: For each categorical column, how many categories there are, missing being one.
        extents: How much is read of each text column.
        wide: The numerical columns whose values float32 cannot tell apart.
        gaps: The numerical and date columns that had missing values.
        seen: For each categorical column, what training saw in it. Files of format 1 lack this.
    """

    kind: ClassVar[str] = "table"
    columns: tuple[Column, ...]
    layouts: tuple[tuple[str, ...], ...]
    missing_values: tuple[Any, ...]
    read_options: Mapping[str, Any] | None
    sizes: tuple[int, ...]
    extents: tuple[TextStats, ...]
    wide: tuple[str, ...]
    gaps: tuple[str, ...]
    seen: tuple[Seen, ...] = ()

    def __post_init__(self) -> None:
        for name, kind in (("columns", Column), ("extents", TextStats), ("seen", Seen)):
            made = (kind(**x) if isinstance(x, dict) else x for x in getattr(self, name))
            object.__setattr__(self, name, tuple(made))
        object.__setattr__(self, "layouts", tuple(map(tuple, self.layouts)))

    @classmethod
    def infer(
        cls, table: RawTable, name: str, column_types: Any, *, in_time: bool = False
    ) -> TableSpec:
        columns = table.typed(name, column_types, in_time=in_time)
        columns = tuple(table.sized(c, name) if c.type == "image" else c for c in columns)
        used = [column for column in columns if column.type != "ignore"]
        if not used:
            reasons = ", ".join(f"{column.name!r} is {column.reason}" for column in columns[:5])
            raise ValueError(
                f"No column of {name} can be learned from: {reasons or 'it has only the target'}. "
                "If one has been mistaken, give its type in column_types."
            )
        found = list(zip(used, table.values(used, name), strict=True))

        def of(*types: str) -> list[tuple[str, Any]]:
            return [(column.name, values) for column, values in found if column.type in types]

        sizes = (len(values) + (codes < 0).any() for _, (codes, values) in of("categorical"))
        return cls(
            columns=columns,
            layouts=tuple(dict.fromkeys((table.layout, tuple(table.frame.columns)))),
            missing_values=table.cells.missing_values,
            read_options=table.cells.read_options,
            sizes=tuple(min(int(size), MAX_CATEGORIES) for size in sizes),
            extents=tuple(TextStats.of(texts, None) for _, texts in of("text")),
            wide=tuple(column for column, values in of("numerical") if is_wide(values)),
            gaps=tuple(
                column for column, values in of("numerical", "date") if pd.isna(values).any()
            ),
            seen=tuple(
                Seen.of(ids, names, MAX_CATEGORIES) for _, (ids, names) in of("categorical")
            ),
        )

    @cached_property
    def groups(self) -> dict[str, list[Column]]:
        """The columns of each of the model's inputs."""
        named = {"numerical": "numbers", "date": "dates", "categorical": "categories"}
        found: dict[str, list[Column]] = {"numbers": [], "wide_numbers": [], "dates": []}
        counts: Counter[str] = Counter()
        wide = set(self.wide)
        for column in self.columns:
            counts[column.type] += 1
            part = "wide_numbers" if column.name in wide else named.get(column.type)
            if column.type != "ignore":
                found.setdefault(part or f"{column.type}_{counts[column.type]}", []).append(column)
        return {part: columns for part, columns in found.items() if columns}

    @cached_property
    def images(self) -> dict[str, ImageSpec]:
        """The spec of each part that is a column of images."""
        sizes = {
            p: str(c.format).split("x") for p, (c, *_) in self.groups.items() if c.type == "image"
        }
        return {
            part: ImageSpec.of_files((int(height), int(width)), int(rest[0]) if rest else None)
            for part, (height, width, *rest) in sizes.items()
        }

    @property
    def parts(self) -> dict[str, TensorLayout]:
        def layout(part: str, count: int) -> TensorLayout:
            if part.startswith("image"):
                return self.images[part].parts[""]
            if part in ("numbers", "wide_numbers", "dates"):
                return (count,) if part == "numbers" else (count, 2), "float32"
            return (count, None) if part == "categories" else (None,), "uint8"

        return {part: layout(part, len(columns)) for part, columns in self.groups.items()}

    @property
    def tables(self) -> dict[str, TableSpec]:
        return {"": self}

    @property
    def is_tabular(self) -> bool:
        return not any(column.type in ("text", "image") for column in self.columns)

    def open(self, data: Any, name: str, **how: Any) -> RawTable:
        cells = ColumnConverter(self.missing_values, self.read_options)
        return RawTable.read(data, name, cells, expected=self.layouts, **how)

    def encode(self, data: Any, name: str, *, check: bool = True) -> dict[str, ColumnData]:
        table, groups, extents = (
            self.open(data, name, every_row=True),
            self.groups,
            iter(self.extents),
        )
        values = iter(table.values([column for group in groups.values() for column in group], name))
        if check:
            self.check(table, name)
        encoded: dict[str, ColumnData] = {}
        for part, columns in groups.items():
            found = [next(values) for _ in columns]
            if part == "categories":
                for place, seen in enumerate(self.seen):
                    found[place] = found[place][0], seen.respelled(found[place][1])
                encoded[part] = StringColumn.pack(found, _WIDTHS, CATEGORY_BYTES)
            elif part.startswith("text"):
                encoded[part] = next(extents).pack(
                    found[0], f"column {columns[0].name!r} of {name}"
                )
            elif part.startswith("image"):
                paths = table.paths(columns[0], name)
                encoded[part] = self.images[part].encode(Photos(paths, [None] * len(paths)), name)
            else:
                split = {"numbers": _narrowed, "wide_numbers": _in_two, "dates": days_and_seconds}
                encoded[part] = np.stack([split[part](column) for column in found], axis=1)
        return encoded

    def check(self, data: Any, name: str) -> None:
        """Warn of each column that is empty, or full of categories that training did not see."""
        used, seen = [column for column in self.columns if column.type != "ignore"], iter(self.seen)
        for column, values in zip(
            used, self.open(data, name, every_row=True).values(used, name), strict=True
        ):
            where = f"Column {column.name!r} of {name}"
            missing = values[0] < 0 if isinstance(values, tuple) else pd.isna(values)
            if len(missing) >= _MIN_ROWS_TO_MISS and missing.all() and column.name not in self.gaps:
                _checks.warn(f"{where} is empty in all {len(missing):,} rows, unlike in training.")
            if column.type == "categorical" and self.seen:
                (own := next(seen)).check(values[0], own.respelled(values[1]), where)

    def following(self, earlier: Any) -> TableSpec:
        names = (column.name for column in earlier.columns if column.type == "text")
        old = dict(zip(names, earlier.extents, strict=True))
        own = zip((c.name for c in self.columns if c.type == "text"), self.extents, strict=True)
        extents = tuple(extent.following(old.get(name, extent)) for name, extent in own)
        return dataclasses.replace(self, extents=extents)

    def schema(self) -> pd.DataFrame:
        rows = [
            (c.name, c.type, (c.format or "").removesuffix("x0"), c.reason) for c in self.columns
        ]
        return pd.DataFrame(rows, columns=["column", "type", "format", "reason"]).set_index(
            "column"
        )

    def summary(self) -> str:
        counts = Counter(column.type for column in self.columns if column.type != "ignore")
        ignored = [f"{c.name} ({c.reason})" for c in self.columns if c.type == "ignore"]
        listed = ", ".join(ignored[:5]) + (f" and {len(ignored) - 5} more" if ignored[5:] else "")
        kept = ", ".join(f"{count} {kind}" for kind, count in counts.items()) or "no"
        return f"{kept} column(s)" + (f"; ignoring {listed}" if ignored else "")


def cells_of(missing_values: Any, read_options: Any) -> ColumnConverter:
    """Build a converter from the user's arguments, with the missing markers made fit for JSON."""
    listed = missing_values if pd.api.types.is_list_like(missing_values) else [missing_values]
    markers = [m.item() if isinstance(m, np.generic) else m for m in listed if not pd.isna(m)]
    return ColumnConverter(
        tuple(str(m) if m in (np.inf, -np.inf) else m for m in markers), read_options
    )


def days_and_seconds(dates: np.ndarray) -> np.ndarray:
    """Split dates into days since 1970 and seconds since midnight, both exact in float32."""
    days = dates.astype("datetime64[D]")
    since = (days - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return np.stack([since, (dates - days) / np.timedelta64(1, "s")], axis=-1).astype("float32")


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    return np.clip(numbers, -_LARGEST, _LARGEST).astype("float32")


def _in_two(numbers: np.ndarray) -> np.ndarray:
    nearest = _narrowed(numbers)
    return np.stack([nearest, _narrowed(numbers - nearest)], axis=-1)
