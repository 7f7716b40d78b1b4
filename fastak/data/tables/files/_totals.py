"""Finds totals, subtotals and means by their values: sums and statistics of the other rows."""

from __future__ import annotations

import itertools
import math

import numpy as np
import pandas as pd

from fastak.data.tables._options import ReadOptions
from fastak.data.tables.cells._numbers import is_number
from fastak.data.tables.cells._parser import Parser

# Untuned. Totals that only one column shows have to account for the whole table but for a few
# closing notes, and for enough numbers that chance cannot. Text is parsed, and statistics are
# looked for, only in tables that a person could have summed.
_MIN_NUMBERS, _MAX_NOTES, _MAX_COLUMNS, _MAX_HANDMADE_ROWS = 10, 3, 4, 20_000
_MAX_STATISTICS, _MAX_CHANCE = 5, 1e-4  # rows at one end; the chance of a false match
_MIN_SUMMED = 5  # rows under such a statistic, or under a subtotal that two columns show
_LARGER = 1.5  # a sum counts only if it exceeds its largest part by this factor


def find_totals(frame: pd.DataFrame, name: str, options: ReadOptions) -> np.ndarray:
    """Find the positions of totals and subtotals, above or below their rows, and of statistics."""
    parser = Parser((), options)
    # Amounts usually stand to the right of ids and years.
    parsed = (_numbers(frame[label], name, parser) for label in frame.columns[::-1])
    columns = list(itertools.islice((c for c in parsed if c is not None), _MAX_COLUMNS))
    filled = [np.where(np.isfinite(values), values, 0) for values in columns]
    for find, some in ((_closing_statistics, columns), (_subtotals, filled)):
        if len(below := find(some)):
            return below
        if len(above := find([values[::-1] for values in some])):
            return len(frame) - 1 - above[::-1]
    return np.arange(0)


def _numbers(cells: pd.Series, name: str, parser: Parser) -> np.ndarray | None:
    values = parser.typed_numbers(cells)
    if values is None and len(cells) <= _MAX_HANDMADE_ROWS:
        sample = [str(cell).strip() for cell in cells.dropna().head(9)]
        if sum(map(is_number, sample)) > len(sample) / 2:
            found = parser.distinct(cells, name)
            values = found.spread(parser.numbers(found, cells, None).values, np.nan)
    return values


def _closing_statistics(columns: list[np.ndarray]) -> np.ndarray:
    """Return the last rows, if each is one statistic of the rows above in all its columns."""
    rows = len(columns[0]) if columns else 0
    if rows > _MAX_HANDMADE_ROWS:
        return np.arange(0)
    for end in reversed(range(max(rows - _MAX_STATISTICS, _MIN_SUMMED), rows)):
        bodies = [values[:end][np.isfinite(values[:end])] for values in columns]
        chances = []
        for row in range(end, rows):
            cells = [(v[row], body) for v, body in zip(columns, bodies, strict=True) if len(body)]
            found = [_chances(value, body) for value, body in cells if np.isfinite(value)]
            chances.append(np.prod(found, axis=0).min() if found else math.inf)
            if chances[-1] == math.inf:
                break
        if max(chances) < math.inf and min(chances) < _MAX_CHANCE:
            return np.arange(end, rows)
    return np.arange(0)


def _chances(value: float, body: np.ndarray) -> np.ndarray:
    """Return how likely `value` is to match the sum, mean, median, min and max by chance.

    The result is infinite for a statistic that `value` does not match to its digits. Ordinary rows
    also hold the median, the minimum and the maximum, so those prove nothing.
    """
    total, own = body.sum(), _last_digit(np.array([value])) / 2
    rounding = own + math.sqrt(len(body)) * _last_digit(body) / 2  # the parts may be shown rounded
    targets = np.array([total, body.mean(), np.median(body), body.min(), body.max()])
    matches = np.abs(targets - value) <= np.array([rounding, own, own, 0, 0]) + 1e-9 * abs(value)
    is_sum_telling = abs(total) > _LARGER**2 * np.abs(body).max()  # more than doubling gives
    # A mean that other rows hold too may have filled their gaps.
    is_mean_telling = body.std() > 0 and not np.isclose(body, value, 1e-9, 0).any()
    sum_chance = rounding / abs(total) if is_sum_telling else 1
    chances = np.minimum([sum_chance, own / body.std() if is_mean_telling else 1, 1, 1, 1], 1)
    return np.where(matches, chances, math.inf)


def _last_digit(values: np.ndarray) -> float:
    """Return the place of the last decimal that any of the values has, down to a millionth."""
    return 10.0 ** -next((d for d in range(6) if (values.round(d) == values).all()), 6)


def _subtotals(columns: list[np.ndarray]) -> np.ndarray:
    """Find rows that sum up the rows above, in one column throughout or in two columns at once."""
    found = [_sums(values) for values in columns]
    for values, rows in zip(columns, found, strict=True):
        if len(rows) and len(notes := np.arange(rows[-1] + 1, len(values))) <= _MAX_NOTES:
            counted = np.count_nonzero(np.delete(values[: rows[-1]], rows[:-1]))
            if counted >= max(_MIN_NUMBERS, 3 * len(rows)):
                return np.r_[rows, notes]
    for (one, rows), (other, same) in itertools.combinations(zip(columns, found, strict=True), 2):
        if len(rows) and np.array_equal(rows, same):
            # Columns in proportion, such as a price with and without tax, count as one column.
            shares = [values[: rows[0]] / values[rows[0]] for values in (one, other)]
            is_enough = min(map(np.count_nonzero, shares)) >= _MIN_SUMMED
            if is_enough and not np.allclose(shares[0], shares[1], atol=0.01):
                return rows
    return np.arange(0)


def _sums(values: np.ndarray) -> np.ndarray:
    """Find rows that sum all rows since the last such row, and a grand total after them."""
    found: list[int] = []
    start, overall = 0, 0.0
    while (row := _next_sum(values, start)) is not None:
        found.append(row)
        overall, start = overall + values[row], row + 1
        if len(found) > 1 and np.isclose(values[start : start + 1], overall, 1e-9, 0).any():
            found.append(start)
            start += 1
    return np.array(found, "int64")


def _next_sum(values: np.ndarray, start: int) -> int | None:
    """Find the first row that sums two or more rows from `start`, searching ever longer spans."""
    for power in range(6, len(values).bit_length() + 6, 6):
        some = values[start : start + (1 << power)]
        rows = 1 + np.flatnonzero(np.abs(np.cumsum(some[:-1]) - some[1:]) < 1e-9 * np.abs(some[1:]))
        # Small numbers, and those of both signs, often add up to one of their like by chance.
        largest = np.maximum.accumulate(np.abs(some[: rows.max(initial=0)]))
        if len(rows := rows[np.abs(some[rows]) > _LARGER * largest[rows - 1]]):
            return start + int(rows[0])
    return None
