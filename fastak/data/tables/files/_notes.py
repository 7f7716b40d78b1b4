"""Finds notes, headings and units among a table's rows, by their content.

Such a row has no number or date where other rows do, and none of its cells is like its column.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fastak.data.tables.cells._values import clean, is_missing
from fastak.data.tables.files._layout import HEAD_ROWS, is_typed

# Untuned. Over `_MAX_CHECKED_ROWS` suspect rows are checked only near the ends, to bound the time.
_MAX_CHECKED_ROWS, _SAMPLE_CELLS, _MAX_SHARE = 20_000, 50, 0.25


def find_notes(frame: pd.DataFrame) -> np.ndarray:
    """Return the positions of the rows that are notes, headings or units."""
    columns = [frame[label] for label in frame.columns]
    bare = np.ones(len(frame), bool)
    for cells in (cells for cells in columns if cells.dtype.kind in "biufM"):
        bare &= cells.isna().to_numpy()
    rows = np.flatnonzero(bare)
    if len(rows) > _MAX_CHECKED_ROWS:
        rows = np.r_[rows[:HEAD_ROWS], rows[-HEAD_ROWS:]]
    typed = []
    for cells in columns:
        typed.append(bool(len(rows)) and _is_typed_column(cells))
        if typed[-1]:
            rows = rows[np.array([not is_typed(_text(cell)) for cell in cells.iloc[rows]], bool)]
    if len(columns) < 2 or not 0 < len(rows) <= _MAX_SHARE * len(frame):
        return rows[:0]

    texts = np.array([[_text(cell) for cell in cells.iloc[rows]] for cells in columns], object)
    foreign = texts == ""
    for place in np.flatnonzero(~foreign.all(1)):
        others = columns[place].drop(frame.index[rows]).dropna()
        foreign[place] |= _unlike(texts[place], others, typed[place])
    words = [[text for text in row if text] for row in texts[typed].T]
    # One word in several columns of numbers is the user's marker for a missing value.
    is_note = foreign.all(0) & (texts != "").any(0) & [len(w) < 2 or len(set(w)) > 1 for w in words]
    # A rare category alone is no sign, unless no real row lacks all its numbers.
    is_telling = sum(typed) > 1 and (is_note | (texts == "").all(0)).all()
    return rows[is_note & (is_telling | np.array([bool(found) for found in words]))]


def _is_typed_column(cells: pd.Series) -> bool:
    sample = [text for text in map(_text, cells[:: len(cells) // _SAMPLE_CELLS + 1]) if text]
    return sum(map(is_typed, sample)) > (1 - _MAX_SHARE) * len(sample)


def _unlike(texts: np.ndarray, others: pd.Series, is_typed_column: bool) -> np.ndarray:
    """Mark the texts that are new among numbers or repeating values, or far longer than names."""
    values = [_text(value) for value in others.head(_MAX_CHECKED_ROWS).unique()]
    is_new = ~pd.Series(texts).isin(values).to_numpy()
    if is_typed_column or len(values) <= _MAX_SHARE * min(len(others), _MAX_CHECKED_ROWS):
        return is_new
    longest = max(map(len, values), default=0)
    return np.array([len(text) > 2 * longest for text in texts], bool)


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) or is_missing(text := clean(str(cell))) else text
