"""Any table, as a DataFrame with clean names."""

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

from fastak._checks import warn
from fastak.data.tables._limits import check_bytes
from fastak.data.tables._options import ReadOptions, checked
from fastak.data.tables.cells._names import ExpectedColumns
from fastak.data.tables.cells._values import shown
from fastak.data.tables.files._delimited import read_delimited
from fastak.data.tables.files._memory import from_memory
from fastak.data.tables.files._notes import find_notes
from fastak.data.tables.files._totals import find_totals
from fastak.data.tables.files._workbook import read_workbook

_CHUNK = 2**24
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


def read_table(
    x: Any,
    name: str,
    *,
    column_names: Sequence[str] | None = None,
    read_options: ReadOptions | None = None,
    expected: Sequence[Sequence[str]] | None = None,
) -> pd.DataFrame:
    """Read a table into a frame with a RangeIndex and unique names. It may share `x`'s memory.

    Args:
        name: What errors call `x`.
        column_names: Names for data that has none.
        read_options: Overrides of what is otherwise detected.
        expected: The layouts that training knows. Data with no names takes the one of its width.
    """
    options, naming = checked(read_options), ExpectedColumns.of(column_names, expected)
    if is_path(x):
        path = Path(os.fsdecode(x)).expanduser()
        name = f"{name} ({path.name})"
        return from_memory(_read_file(path, name, naming, options), name, naming)
    frame = from_memory(x, name, naming)
    is_table = isinstance(x, pd.DataFrame) and x.shape[1] > 1 and "ragged" not in options
    if is_table and len(rows := find_totals(frame, name, options)):
        # They stay, since `y` and the predictions go by position.
        warn(
            f"{_rows_from(frame, rows, name)} hold sums or means of its other rows, and are read "
            'as data. Remove them; or if they are data, pass read_options={"ragged": "error"}.'
        )
    return frame


def _read_file(
    path: Path, name: str, naming: ExpectedColumns, options: ReadOptions
) -> pd.DataFrame:
    """Read a file in the format that its first bytes show, since extensions are often wrong."""
    data = _contents(path, name)
    if data.startswith(b"PK\x03\x04"):
        return _data_rows(read_workbook(data, name, naming, options), name, options)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:100]):
        return _read_parquet(data, name)
    for start, what in _UNSUPPORTED.items():
        if data.startswith(start):
            raise ValueError(f"{name} is {what}. Save it as CSV, xlsx or Parquet.")
    return _data_rows(read_delimited(data, name, naming, options), name, options)


def _data_rows(frame: pd.DataFrame, name: str, options: ReadOptions) -> pd.DataFrame:
    """A file's table without its totals and notes."""
    if "ragged" in options:
        return frame
    notes = find_notes(frame)
    kept = np.delete(np.arange(len(frame)), notes)
    totals = find_totals(frame.iloc[kept] if len(notes) else frame, name, options)
    rows = np.union1d(notes, kept[totals])
    if not len(rows):
        return frame
    warn(
        f"{_rows_from(frame, rows, name)} are skipped as totals, subtotals or notes: they sum up "
        'other rows, or have nothing like them. If they are data, pass read_options={"ragged": '
        '"error"}.'
    )
    return frame.drop(index=frame.index[rows])


def _rows_from(frame: pd.DataFrame, rows: np.ndarray, name: str) -> str:
    first = [str(cell) for cell in frame.iloc[rows[0]] if pd.notna(cell)]
    return f"{len(rows)} row(s) of {name}, from {shown(first)},"


def _contents(path: Path, name: str) -> bytes:
    if not os.path.exists(path):
        raise FileNotFoundError(
            f"{name[:200]} is taken as a path, but there is no file at {str(path)[:500]!r}. "
            "Give the path of a local table, or the data itself."
        )
    if path.is_dir():
        raise ValueError(f"{name} is a folder. Give the path of one table.")
    check_bytes(path.stat().st_size, name)
    data = path.read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while chunk := file.read(_CHUNK):
                unpacked.write(chunk)
                check_bytes(unpacked.tell(), name)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file ({error}). Fetch it again.") from None
    return unpacked.getvalue()


def _read_parquet(data: bytes, name: str) -> pd.DataFrame:
    try:
        return pd.read_parquet(io.BytesIO(data))
    except (OSError, ValueError, NotImplementedError) as error:
        raise ValueError(f"{name} cannot be read as Parquet ({error}). Write it again.") from None
