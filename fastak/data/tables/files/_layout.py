"""Where the table is among the rows of a text file or a sheet, and what its columns are called."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastak._checks import warn
from fastak.data.tables._options import ReadOptions
from fastak.data.tables.cells._dates import is_date
from fastak.data.tables.cells._names import ExpectedColumns, key, unique_names
from fastak.data.tables.cells._numbers import is_number
from fastak.data.tables.cells._values import is_missing, shown

Row = Sequence[str]  # clean cells, "" where empty

# How far from the top a header is looked for, and from the bottom totals and notes. These and the
# shares below are untuned, and weigh skipping real rows against keeping what is not data.
HEAD_ROWS, MAX_FOOTER_ROWS = 100, 10
_TOTAL = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|summe|gesamt|totale|totaal|итого|всего|合计|合計|总计|합계):?",
    re.IGNORECASE,
)
_UNIT = re.compile(r"[(\[].*[)\]]|-|units?|")


@dataclass(frozen=True)
class HeaderLayout:
    """The header, if there is one, and the position of the first row of data."""

    header: Row | None
    start: int


def find_layout(
    rows: Sequence[Row], name: str, naming: ExpectedColumns, options: ReadOptions
) -> HeaderLayout:
    """Find the header and the start of the data in a file's first rows, empty ones included."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    if len(filled) <= (options.get("header") or 0):
        raise ValueError(f"{name} has no rows.")
    if "header" in options:
        if options["header"] is None:
            return HeaderLayout(None, filled[0])
        return HeaderLayout(rows[filled[options["header"]]], filled[options["header"]] + 1)
    table = [rows[i] for i in filled]
    top = _below_titles(table, naming)
    # In a single column, only the empty row below it tells a title from the header.
    stands_apart = len(table) > 2 and filled[1] > filled[0] + 1 and sum(map(bool, table[0])) == 1
    if top == 0 and stands_apart and _has_header(table[1:], 1):
        top = 1
    if not _is_header(table[top], table[top + 1 :], naming):
        if not naming.layouts:
            raise ValueError(
                f"{name} has no header: its first row, {shown(list(table[top]))}, looks like data. "
                'Pass column_names, or read_options={"header": 0} if those are the names.'
            )
        # With no header to mark the start, a sparse row is data unless it stands apart.
        while top and filled[top - 1] == filled[top] - 1 and len(table[top - 1]) > 1:
            top -= 1
        if top and filled[top - 1] == filled[top] - 1:
            warn(f"{name} starts with {shown(table[top - 1][0])}, which is skipped as a title.")
        return HeaderLayout(None, filled[top])
    if len(table) > top + 2 and _is_units(table[top + 1], table[top + 2 :]):
        warn(
            f"The row below the header of {name}, {shown(list(table[top + 1]))}, is skipped as "
            'units or a second header. If it is data, pass read_options={"header": 0}.'
        )
        return HeaderLayout(table[top], filled[top + 1] + 1)
    return HeaderLayout(table[top], filled[top] + 1)


def shows_names(row: Row, naming: ExpectedColumns) -> bool:
    cells = {key(cell) for cell in row}
    for layout in naming.layouts:
        names = {key(name) for name in layout if not is_number(name)}
        if list(row) == list(layout) or (names and 2 * len(names & cells) > len(names)):
            return True
    return False


def is_total(row: Row, body: Sequence[Row]) -> bool:
    """Check whether a table's last row is a label such as "Total" and then only numbers."""
    cells = [(i, cell) for i, cell in enumerate(row) if not is_missing(cell)]
    if len(cells) < 2 or not _TOTAL.fullmatch(cells[0][1]):
        return False
    at, label = cells[0]
    is_class = any(_cell(other, at) == label for other in body)
    return not is_class and all(is_number(cell) for _, cell in cells[1:])


def warn_of_footer(rows: Sequence[Row], name: str) -> None:
    cells = [cell for cell in rows[0] if cell]
    warn(
        f"The last {len(rows)} row(s) of {name}, from {shown(cells)}, are skipped as totals or "
        "notes. Remove them, or complete them if they are data."
    )


def name_columns(
    frame: pd.DataFrame,
    header: Row | None,
    name: str,
    naming: ExpectedColumns,
    options: ReadOptions,
) -> pd.DataFrame:
    """Name a frame's numbered columns, and drop columns with neither a name nor a value."""
    if header is None or (naming.given and "header" in options and not shows_names(header, naming)):
        empty = np.flatnonzero(frame.isna().all()).tolist()
        # An empty column may have a name, so drop only as many as needed to fit, last first.
        fitting = (n for n in range(len(empty) + 1) if frame.shape[1] - n in naming.widths)
        frame = frame.drop(columns=empty[len(empty) - next(fitting, len(empty)) :])
        frame.columns = pd.Index(naming.names(frame.shape[1], name))
        return frame
    labels = {i: _cell(header, i) for i in range(frame.shape[1])}
    if empty := [i for i, label in labels.items() if not label and frame[i].isna().all()]:
        frame = frame.drop(columns=empty)
    frame = _without_repeats(frame, labels, name)
    names = (labels[int(i)] or f"Unnamed: {i}" for i in frame.columns)
    frame.columns = pd.Index(unique_names(names, name))
    return frame


def _without_repeats(frame: pd.DataFrame, labels: dict[int, str], name: str) -> pd.DataFrame:
    """Drop rows that repeat the header, as files joined end to end have."""
    named = [int(i) for i in frame.columns if labels[int(i)]]
    if len(named) < 2 or any(frame[i].dtype.kind != "O" for i in named):
        return frame
    rows = frame.index
    for i in named:
        cells = frame[i].loc[rows]
        rows = rows[np.array([str(cell).strip() == labels[i] for cell in cells.tolist()], bool)]
    if len(rows):
        warn(f"{name} repeats its header {len(rows)} time(s) among its rows. Those are skipped.")
    return frame.drop(index=rows) if len(rows) else frame


def _below_titles(table: Sequence[Row], naming: ExpectedColumns) -> int:
    """Find the first row that is about as full as the table, or that shows the known names."""
    sizes = [sum(map(bool, row)) for row in table]
    lower = len(table) // 2
    usual, length = max(sizes[lower:]), min(map(len, table[lower:][:-1] or table[-1:]))
    for i, row in enumerate(table[:-1]):
        if shows_names(row, naming) and (sizes[i] > 1 or usual == 1):
            return i
        below = table[i + 1]
        first = next(cell for cell in row if cell)
        if sizes[i] == 1:
            # A header that leaves the index unnamed, as pandas writes it, is no title.
            is_title = usual > 1 and not (
                usual == 2 and not _cell(row, _first(below)) and is_typed(_cell(below, _first(row)))
            )
        elif sizes[i] < usual and (len(row) < length or first[0] == "#" or first[-1] == ":"):
            is_title = first[0] == "#" or first[-1] == ":" or _has_header(table[i + 1 :])
        else:
            # Names of groups of columns leave cells empty, or repeat.
            kinds = len({cell for cell in row if cell})
            is_title = kinds < len({cell for cell in below if cell}) and _has_header(table[i + 1 :])
            is_title = is_title or (sizes[i] == 2 and usual > 4 and not _has_header(table[i:], 1))
        if not is_title:
            return i
    return len(table) - 1 if shows_names(table[-1], naming) or len(table) == 2 else 0


def _has_header(table: Sequence[Row], within: int = 10) -> bool:
    """Check whether an early row has words above all numbers and dates, and few blanks."""
    for i, row in enumerate(table[:within]):
        heads = [_cell(row, column) for column in _typed_columns(table[i + 1 :])]
        words = sum(not is_missing(head) and not is_typed(head) for head in heads)
        if words > len(heads) / 2 and not any(map(is_typed, heads)):
            return True
        if sum(map(is_typed, row)) > 1:
            break
    return False


def _is_header(row: Row, body: Sequence[Row], naming: ExpectedColumns) -> bool:
    if shows_names(row, naming):
        return True
    body = [other for other in body if other != row]
    heads = [_cell(row, i) for i in _typed_columns(body or [row])]
    typed = [head for head in heads if is_typed(head)]
    words = sum(not is_missing(head) for head in heads) - len(typed)
    if words > len(typed):
        return True
    if naming.given is not None:
        return False
    if typed:
        return not naming.expected and (words > 0 or _counts_up(typed))
    # Among strings, only a value that comes again further down gives data away.
    return not any(cell and cell == _cell(other, i) for other in body for i, cell in enumerate(row))


def _counts_up(cells: Sequence[str]) -> bool:
    """Check whether numbers are column names: pandas's 0, 1, 2, or a run of years or dates."""
    if len(cells) > 2 and all(map(is_date, cells)):
        return True
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in itertools.pairwise(cells)}
    return steps == {1} and (1800 <= int(cells[0]) <= 2100 or (cells[0] == "0" and len(cells) > 2))


def _is_units(row: Row, body: Sequence[Row]) -> bool:
    columns = _typed_columns(body)
    heads = {i: cell for i in columns if not is_missing(cell := _cell(row, i))}
    if not heads or len(row) < 2 or any(map(is_typed, row)):
        return False
    if any(_cell(other, i) == cell for other in body for i, cell in heads.items()):
        return False

    def is_foreign(i: int, cell: str) -> bool:
        """Check whether a word is absent from a column that has few distinct values."""
        values = {_cell(other, i) for other in body}
        return cell not in values and len(values) < len(body) / 4

    others = [(i, cell) for i, cell in enumerate(row) if i not in columns]
    return len(set(heads.values())) > 1 or all(
        _UNIT.fullmatch(c) or is_foreign(i, c) for i, c in others
    )


def _typed_columns(body: Sequence[Row]) -> set[int]:
    """Find the columns of numbers or dates."""
    columns = set()
    for i, column in enumerate(itertools.zip_longest(*body[:12], fillvalue="")):
        cells = [cell for cell in column if not is_missing(cell)]
        if sum(map(is_typed, cells)) > 0.6 * len(cells):
            columns.add(i)
    return columns


def is_typed(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or cell.lower() in ("true", "false")


def _first(row: Row) -> int:
    return next(i for i, cell in enumerate(row) if cell)


def _cell(row: Row, i: int) -> str:
    return row[i] if i < len(row) else ""
