"""Writes a command's table in the format that its file's suffix names."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from fastak import _files

# What a spreadsheet would run as a formula: a sign or @ first, unless all of it is a number.
_FORMULA = re.compile(r"(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?\Z)\s*[-+=@]")
_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_SUFFIXES = (*_SEPARATORS, ".parquet", ".xlsx", ".json", ".jsonl")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(
            f"--output ends in {path.suffix!r}, which fastak does not write. Use one of "
            f"{', '.join(_SUFFIXES[1:])}."
        )


def write(table: pd.DataFrame, path: Path | None) -> None:
    """Write the table, or without a path print it as CSV."""
    table = table.rename(columns=str)
    if path is None:
        sys.stdout.write(_delimited(table, ","))
        return
    with _files.atomic(path) as file:
        match suffix := path.suffix.lower():
            case ".parquet":
                table.to_parquet(file, index=False)
            case ".xlsx":
                _to_sheet(table, file)
            case ".json" | ".jsonl":
                how: dict[str, Any] = {"date_format": "iso", "double_precision": 15}
                table.to_json(file, orient="records", lines=suffix == ".jsonl", **how)
            case _:
                file.write(_delimited(table, _SEPARATORS[suffix]).encode(errors="surrogateescape"))


def _to_sheet(table: pd.DataFrame, file: BinaryIO) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    zoned = table.select_dtypes("datetimetz")  # a sheet has no type for zoned times
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        try:
            table.astype(dict.fromkeys(zoned, str)).to_excel(writer, index=False)
        except IllegalCharacterError:
            raise ValueError("A sheet cannot hold control characters. Write to .csv.") from None
        for cell in (cell for row in writer.book.active.iter_rows() for cell in row):
            if isinstance(cell.value, str):  # or openpyxl takes "=1" for a formula
                cell.data_type = "s"


def _delimited(table: pd.DataFrame, separator: str) -> str:
    return table.rename(columns=_as_text).apply(_cells).to_csv(index=False, sep=separator)


def _cells(column: pd.Series) -> pd.Series:
    return column if column.dtype.kind in "biufM" else column.astype(object).map(_as_text)


def _as_text(cell: Any) -> Any:
    """Put a quote before a cell that looks like a formula, so that spreadsheets keep it as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
