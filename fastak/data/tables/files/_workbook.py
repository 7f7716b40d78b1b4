"""xlsx workbooks.

The table may stand anywhere on its sheet. A merged cell fills only its first row.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import operator
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak._checks import ignoring, suggestion, warn
from fastak.data.tables import _limits
from fastak.data.tables._options import ReadOptions
from fastak.data.tables.cells._names import ExpectedColumns
from fastak.data.tables.cells._numbers import decimals_shown
from fastak.data.tables.cells._parser import ALL_ROWS, DECIMAL, UNTYPED
from fastak.data.tables.cells._values import clean
from fastak.data.tables.files._layout import (
    HEAD_ROWS,
    MAX_FOOTER_ROWS,
    Row,
    find_layout,
    is_total,
    name_columns,
    shows_names,
    warn_of_footer,
)

# What a damaged archive raises, by way of zipfile or an XML parser.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, SyntaxError)


def read_workbook(
    data: bytes, name: str, naming: ExpectedColumns, options: ReadOptions
) -> pd.DataFrame:
    with _opened(data, name, data_only=True) as book:
        sheet, others = _choose(book, name, naming, options)
        title, cells = sheet.title, list(_rows(sheet, name))
    if others:
        warn(
            f"{name} has tables on several sheets. {title!r} is read, and {others} are not. "
            'To choose, pass read_options={"sheet_name": ...}.'
        )
    cells = list(itertools.dropwhile(operator.not_, cells[options.get("skiprows", 0) :]))
    width = max(map(len, cells), default=0)
    head = [_texts(row, width) for row in cells[: HEAD_ROWS + (options.get("header") or 0)]]
    layout = find_layout(head, name, naming, options)
    body = [row for row in cells[layout.start :] if row]
    if not body:
        raise ValueError(f"{name} has a header but no rows.")
    if footer := _footer(cells[layout.start :], width):
        warn_of_footer(footer, name)
        del body[-len(footer) :]
    frame = pd.DataFrame([row + [None] * (width - len(row)) for row in body], dtype=object)
    frame.index = pd.Index(np.flatnonzero(list(map(bool, cells[layout.start :])))[: len(body)])
    frame = name_columns(frame, layout.header, name, naming, options)
    if frame.isna().all().any():
        _refuse_formulas(data, title, name)
    columns = itertools.zip_longest(*body[:HEAD_ROWS])
    decimals = decimals_shown(
        [clean(c) for c in column if isinstance(c, str)] for column in columns
    )
    frame.attrs = {UNTYPED: True, DECIMAL: decimals.pop() if len(decimals) == 1 else None}
    frame.attrs[ALL_ROWS] = len(cells) - layout.start
    return frame


@contextlib.contextmanager
def _opened(data: bytes, name: str, *, data_only: bool) -> Iterator[Any]:
    import openpyxl  # type: ignore[import-untyped, unused-ignore]

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _limits.check_bytes(sum(part.file_size for part in archive.infolist()), name)
        # openpyxl warns of styles and extensions that it would lose in saving.
        with ignoring(module="openpyxl"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only)
            with contextlib.closing(book):
                yield book
    except _DAMAGE as error:
        raise ValueError(
            f"{name} is a zip archive, but not a whole xlsx workbook ({error}). "
            "Unpack it, or save it as xlsx or CSV."
        ) from None


def _rows(sheet: Any, name: str) -> Iterator[list[Any]]:
    """Yield the values of each row, up to its last non-empty cell."""
    sheet.reset_dimensions()  # some writers declare a single cell, and others the whole grid
    width = 0
    for count, values in enumerate(sheet.iter_rows(values_only=True), 1):
        row = [None if isinstance(cell, str) and not cell.strip() else cell for cell in values]
        while row and row[-1] is None:
            row.pop()
        width = max(width, len(row))
        if row and count * width > _limits.MAX_SHEET_CELLS:
            raise ValueError(
                f"Sheet {sheet.title!r} of {name} spans more than {_limits.MAX_SHEET_CELLS:,} "
                "cells, which is the limit. Save it as CSV or Parquet."
            )
        yield row


def _choose(
    book: Any, name: str, naming: ExpectedColumns, options: ReadOptions
) -> tuple[Any, list[str]]:
    """Choose the sheet to read, and list the titles of others that could have been meant."""
    sheets = book.worksheets
    titles = [sheet.title for sheet in sheets]
    if (wanted := options.get("sheet_name")) is not None:
        if wanted not in titles and wanted not in range(len(titles)):
            raise ValueError(f"{name} has no sheet {wanted!r}. {suggestion(wanted, titles)}")
        return sheets[titles.index(wanted) if wanted in titles else wanted], []
    sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if len(sheets) == 1:
        return sheets[0], []
    sizes, named = {}, []
    for sheet in sheets:
        head = [_texts(row, 0) for row in itertools.islice(_rows(sheet, name), HEAD_ROWS)]
        counts = [sum(map(bool, row)) for row in head]
        # Notes and cover sheets have one cell a row.
        sizes[sheet] = (sum(count for count in counts if count > 1), sum(counts))
        if any(shows_names(row, naming) for row in head):
            named.append(sheet)
    largest = max(sizes[sheet] for sheet in named or sheets)
    if not largest[0]:
        return max(named or sheets, key=sizes.__getitem__), []
    first, *others = (sheet for sheet in named or sheets if 2 * sizes[sheet][0] > largest[0])
    return first, [sheet.title for sheet in others]


def _footer(rows: Sequence[list[Any]], width: int) -> list[Row]:
    """Find a total, and lone cells that an empty row sets apart, at the end of the table."""
    filled = [i for i, row in enumerate(rows) if row]
    sample = [_texts(rows[i], width) for i in filled[:HEAD_ROWS]]
    is_wide = any(sum(map(bool, row)) > 1 for row in sample)
    footer: list[Row] = []
    certain = 0
    for at in range(len(filled) - 1, max(len(filled) - 1 - MAX_FOOTER_ROWS, 0), -1):
        row = _texts(rows[filled[at]], width)
        total = is_total(row, sample[:at])
        if not total and not (is_wide and sum(map(bool, row)) == 1):
            break
        footer.append(row)
        if total or filled[at - 1] < filled[at] - 1:
            certain = len(footer)
    return footer[:certain][::-1]


def _refuse_formulas(data: bytes, title: str, name: str) -> None:
    """Raise for formulas that a library wrote and nothing computed, which would read as empty."""
    with (
        _opened(data, name, data_only=False) as formulas,
        _opened(data, name, data_only=True) as values,
    ):
        rows = zip(formulas[title].iter_rows(), values[title].iter_rows(), strict=True)
        for written, computed in itertools.islice(rows, HEAD_ROWS):
            for formula, result in zip(written, computed, strict=True):
                if formula.data_type == "f" and result.value is None and result.data_type == "n":
                    raise ValueError(
                        f"Cell {formula.coordinate} of {name} has a formula that was never "
                        "computed. Open the workbook in a spreadsheet program and save it."
                    )


def _texts(row: list[Any], width: int) -> list[str]:
    return ["" if cell is None else clean(str(cell)) for cell in row] + [""] * (width - len(row))
