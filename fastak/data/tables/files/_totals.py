"""Finds rows of totals and subtotals by what they are: the sum of the rows that they follow."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fastak._checks import warn
from fastak.data.tables._options import ReadOptions
from fastak.data.tables.cells._numbers import is_number
from fastak.data.tables.cells._parser import Parser
from fastak.data.tables.cells._values import shown

# Judgements. The totals have to account for the whole table but for a few closing notes, and for
# enough numbers that chance cannot. Text is parsed only in tables that a person could have summed.
_MIN_NUMBERS, _MAX_NOTES, _MAX_COLUMNS, _MAX_ROWS_OF_TEXT = 10, 3, 4, 20_000


def without_totals(frame: pd.DataFrame, name: str, options: ReadOptions) -> pd.DataFrame:
    """Drop totals and subtotals, above or below their rows, and the notes after the last."""
    if "ragged" in options:
        return frame
    parser, tried = Parser((), options), 0
    for label in frame.columns[::-1]:  # amounts usually stand to the right of ids and years
        if (values := _numbers(frame[label], name, parser)) is None:
            continue
        below, above = _totals(values), len(values) - 1 - _totals(values[::-1])[::-1]
        for rows in (below, above):
            if len(rows):
                first = [cell for cell in frame.iloc[rows[0]].tolist() if pd.notna(cell)]
                warn(
                    f"{len(rows)} row(s) of {name}, from {shown(first)}, are skipped as totals, "
                    f"subtotals or notes: {label!r} holds the sum of other rows there. If they are "
                    'data, pass read_options={"ragged": "error"}.'
                )
                return frame.drop(index=frame.index[rows])
        if (tried := tried + 1) == _MAX_COLUMNS:
            break
    return frame


def _numbers(cells: pd.Series, name: str, parser: Parser) -> np.ndarray | None:
    values = parser.typed_numbers(cells)
    if values is None and len(cells) <= _MAX_ROWS_OF_TEXT:
        sample = [str(cell).strip() for cell in cells.dropna().head(9)]
        if sum(map(is_number, sample)) > len(sample) / 2:
            found = parser.distinct(cells, name)
            values = found.spread(parser.numbers(found, cells, None).values, np.nan)
    return None if values is None else np.nan_to_num(values, nan=0, posinf=0, neginf=0)


def _totals(values: np.ndarray) -> np.ndarray:
    """The rows that sum up those above them, and the notes after the last. Empty if none do."""
    found: list[int] = []
    start, overall, counted = 0, 0.0, 0
    while (row := _next_sum(values, start)) is not None:
        found.append(row)
        overall, counted = overall + values[row], counted + int(np.count_nonzero(values[start:row]))
        start = row + 1
        if len(found) > 1 and np.isclose(values[start : start + 1], overall, 1e-9, 0).any():
            found.append(start)  # the grand total
            start += 1
    notes = np.arange(start, len(values))
    complete = counted >= _MIN_NUMBERS and len(notes) <= _MAX_NOTES and counted >= 3 * len(found)
    return np.r_[found, notes].astype("int64") if complete else np.arange(0)


def _next_sum(values: np.ndarray, start: int) -> int | None:
    """The first row that is the sum of two or more from `start`. Each look goes much further."""
    for power in range(6, len(values).bit_length() + 6, 6):
        some = values[start : start + (1 << power)]
        rows = 1 + np.flatnonzero(np.abs(np.cumsum(some[:-1]) - some[1:]) < 1e-9 * np.abs(some[1:]))
        # Small numbers, and those of both signs, often add up to one of their like by chance.
        largest = np.maximum.accumulate(np.abs(some[: rows.max(initial=0)]))
        if len(rows := rows[np.abs(some[rows]) > 1.5 * largest[rows - 1]]):
            return start + int(rows[0])
    return None
