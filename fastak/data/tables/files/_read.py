"""Reads any table into a DataFrame with clean names."""

from __future__ import annotations

import gzip
import io
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from fastak._checks import warn
from fastak.data.columns._containers import from_arrow
from fastak.data.tables import _limits
from fastak.data.tables._limits import check_bytes
from fastak.data.tables._options import ReadOptions, checked
from fastak.data.tables.cells._names import ExpectedColumns
from fastak.data.tables.cells._parser import ALL_ROWS, UNTYPED
from fastak.data.tables.cells._values import shown
from fastak.data.tables.files._delimited import read_delimited
from fastak.data.tables.files._memory import from_memory
from fastak.data.tables.files._notes import find_notes
from fastak.data.tables.files._totals import find_totals
from fastak.data.tables.files._workbook import read_workbook

_CHUNK = 2**24
_MAX_UNCOUNTED_BYTES = 2**27  # a gzip file that unpacks to more is measured before it is held
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook",
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x93NUMPY": "a NumPy file",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"ARROW1": "a Feather file",
    b"SQLite format": "a database",
}


def is_path(x: Any) -> bool:
    return isinstance(x, str | os.PathLike)


def is_parquet_folder(path: Path) -> bool:
    """Check whether a folder holds one table in parts, as Spark and `partition_cols` write it."""
    files = (file for file in path.rglob("*") if file.is_file() and file.name[0] not in "._")
    return next(files, path).suffix.lower() in (".parquet", ".pq") and path.is_dir()


def read_table(
    x: Any,
    name: str,
    *,
    column_names: Sequence[str] | None = None,
    read_options: ReadOptions | None = None,
    expected: Sequence[Sequence[str]] | None = None,
    identifiers: Sequence[str] = (),
    every_row: bool = False,
) -> pd.DataFrame:
    """Read a table into a frame with unique names. It may share `x`'s memory.

    Totals, notes and a file's empty rows are left out. The index has the other rows' positions.

    Args:
        name: What errors call `x`.
        column_names: Names for data that has none.
        read_options: Overrides of what is otherwise detected.
        expected: The layouts that training knows. Unnamed data takes the layout of its width.
        identifiers: The columns whose cells stay as a text file has them.
        every_row: Keep every row up to the last row of data, so that predictions line up.
    """
    options, naming = checked(read_options), ExpectedColumns.of(column_names, expected, identifiers)
    if is_file := is_path(x) or isinstance(x, io.IOBase):
        name = f"{name} ({Path(os.fsdecode(x)).name})" if is_path(x) else name
        x = _read_file(x, name, naming, options)
    frame = from_memory(x, name, naming)
    is_typed = not (is_file and x.attrs.get(UNTYPED))
    frame.index = frame.index if is_typed else x.index
    frame.attrs = {k: v for k, v in frame.attrs.items() if k != ALL_ROWS or not is_typed}
    is_table = isinstance(x, pd.DataFrame) and x.shape[1] > 1 and not every_row
    if "ragged" not in options and (is_table or not is_typed):
        frame = _data_rows(frame, name, options, has_notes=not is_typed)
    return _with_empty_rows(frame) if every_row else frame


def _with_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    rows = pd.RangeIndex(frame.index[-1] + 1)
    return frame if len(rows) == len(frame) else frame.reindex(rows)


def _read_file(file: Any, name: str, naming: ExpectedColumns, options: ReadOptions) -> pd.DataFrame:
    """Read a file in the format that its first bytes show, since extensions are often wrong."""
    if is_path(file) and is_parquet_folder(file := Path(os.fsdecode(file)).expanduser()):
        return _read_parquet(file, name)
    data = _contents(file, name) if is_path(file) else file.read()
    if isinstance(data, str):
        data, options = data.encode(), {**options, "encoding": "utf-8"}
    data = _unpacked(data, name) if data.startswith(b"\x1f\x8b") else data
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, name, naming, options)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:100]):
        return _read_parquet(pa.BufferReader(data), name)
    for start, what in _UNSUPPORTED.items():
        if data.startswith(start):
            raise ValueError(f"{name} is {what}. Save it as CSV, xlsx or Parquet.")
    return read_delimited(data, name, naming, options)


def _data_rows(frame: pd.DataFrame, name: str, options: ReadOptions, has_notes: bool) -> Any:
    """Leave out a table's totals, and any notes."""
    notes = find_notes(frame) if has_notes else np.arange(0)
    kept = np.delete(np.arange(len(frame)), notes)
    totals = find_totals(frame.iloc[kept] if len(notes) else frame, name, options)
    rows = np.union1d(notes, kept[totals])
    if not len(rows):
        return frame
    first = [str(cell) for cell in frame.iloc[rows[0]] if pd.notna(cell)]
    warn(
        f"{len(rows)} row(s) of {name}, from {shown(first)}, are skipped as totals, subtotals or "
        "notes: they sum up other rows, or have nothing like them. If they are data, pass "
        'read_options={"ragged": "error"}.'
    )
    frame.attrs.setdefault(ALL_ROWS, len(frame))
    return frame.drop(index=frame.index[rows])


def _contents(path: Path, name: str) -> bytes:
    if not os.path.exists(path):
        raise FileNotFoundError(
            f"{name[:200]} is taken as a path, but there is no file at {str(path)[:500]!r}. "
            "Give the path of a local table, or the data itself."
        )
    if path.is_dir():
        raise ValueError(f"{name} is a folder. Give the path of one table.")
    check_bytes(path.stat().st_size, name)
    return path.read_bytes()


def _unpacked(data: bytes, name: str) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as file:
            start = file.read(_MAX_UNCOUNTED_BYTES)
            if len(start) < _MAX_UNCOUNTED_BYTES:
                check_bytes(len(start), name)
                return start
            while file.read(_CHUNK):
                check_bytes(file.tell(), name)
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}). Fetch it again.") from None


def _read_parquet(source: Any, name: str) -> pd.DataFrame:
    try:
        table = parquet.ParquetDataset(source)
        parts = (part.row_groups for part in table.fragments)
        size = sum(group.total_byte_size for groups in parts for group in groups)
        if size <= _limits.MAX_FILE_BYTES:
            return from_arrow(table.read(use_pandas_metadata=True))
    except (OSError, ValueError, NotImplementedError) as error:
        raise ValueError(f"{name} cannot be read as Parquet ({error}). Write it again.") from None
    raise _limits.too_large(name)
