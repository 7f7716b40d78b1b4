"""Finds what a split has to respect: the rows' order in time, and rows that are copies."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from fastak.data.columns._memory import memory_budget
from fastak.data.columns._strings import StringColumn
from fastak.data.specs._base import InputSpec
from fastak.data.specs._table import RawTable, TableSpec

# Untuned. A table counts as sorted by a column if this share of the column's changes go one way,
# which allows for some late entries, and for one store's days after another's.
_MIN_ORDERED_SHARE, _MIN_TIMES = 0.9, 10
_MIN_UNITS = 20  # with fewer distinct rows, a split that keeps copies together says too little
_MAX_CHANCE_SHARE = 0.25  # the share of the repeats that shuffled columns may have too
_CHUNK = 1 << 20  # numbers that are hashed at a time
_TIME_NAME = re.compile(r"(?i)time|date|epoch|(?:^|_)(?:ts|at)$")


def times_of(inputs: Mapping[str, Any], specs: Sequence[InputSpec]) -> np.ndarray | None:
    """Rank each row's time, if a table's rows are in the order of a date, rising or falling."""
    best, found = (_MIN_ORDERED_SHARE, 0), None
    for (name, table), spec in zip(inputs.items(), specs, strict=True):
        for times in _times(table, spec, name) if isinstance(spec, TableSpec) else ():
            steps = np.sign(np.diff(times[~pd.isna(times)].astype("int64")))
            changes = int(np.count_nonzero(steps))
            share = 0.5 + abs(steps.sum()) / max(2 * changes, 1)
            if changes >= _MIN_TIMES and len(steps) > len(times) / 2 and (share, changes) > best:
                best, found = (share, changes), times
    return None if found is None else pd.factorize(pd.Series(found).ffill().bfill(), sort=True)[0]


def _times(table: RawTable, spec: TableSpec, name: str) -> Iterator[np.ndarray]:
    """Yield the table's dates and Unix times, and its index if that has dates."""
    if table.dates is not None:
        yield table.dates[table.frame.index]
    for column in spec.columns:
        if column.type == "date" or (column.type == "numerical" and _TIME_NAME.search(column.name)):
            (values,) = table.values([column], name)
            if column.type == "date":
                days = values[~np.isnat(values)].astype("datetime64[D]").astype("int64")
                yield from [values] if days.any() else []  # a time of day alone is on day 0
            elif 8.5 < np.log10(max(np.nanmedian(values[:: len(values) // 99 + 1]), 1)) < 18.5:
                yield values


def related(columns: Sequence[Any], ids: np.ndarray | None, *, tabular: bool) -> np.ndarray | None:
    """Number the sets of rows that are copies or share an id. None if there are none, or too few.

    The rows of a `tabular` input may be equal by chance, and later data then has such rows too.
    """
    hashes: list[Any] = [_hashes(column, by_column=tabular) for column in columns]
    units = None
    if all(found is not None for found in hashes):
        units = _numbered(cells := np.hstack(hashes))
        repeats = len(units) - units.max() - 1
        if repeats and tabular:
            shuffled = _numbered(np.random.default_rng(0).permuted(cells, axis=0))
            repeats *= len(units) - shuffled.max() - 1 <= _MAX_CHANCE_SHARE * repeats
        units = units if repeats else None
    if ids is not None and units is not None:
        links = sparse.coo_array((np.ones(len(ids)), (units, len(ids) + ids)), (2 * len(ids),) * 2)
        ids = pd.factorize(csgraph.connected_components(links, directed=False)[1][units])[0]
    units = units if ids is None else ids
    return units if units is not None and units.max() >= _MIN_UNITS else None


def _hashes(column: Any, *, by_column: bool) -> np.ndarray | None:
    """Hash each cell to 32 bits, or each row to 64. Return None if the column is too large."""
    if isinstance(column, StringColumn):
        return column.codes.reshape(len(column), -1)
    if not isinstance(column, np.ndarray) or column.nbytes > memory_budget():
        return None
    words = np.ascontiguousarray(column).reshape(len(column), -1)
    words = words.view("uint32") if words[0].nbytes % 4 == 0 else words
    return (
        words.astype("uint32", copy=False) if by_column else _mixed(words)[:, None].view("uint32")
    )


def _numbered(words: np.ndarray) -> np.ndarray:
    return pd.factorize(_mixed(words))[0]


def _mixed(words: np.ndarray) -> np.ndarray:
    """Hash each row of whole numbers, as its product with random factors modulo 2^64."""
    factors = np.random.default_rng(0).integers(0, 2**64, words.shape[1], "uint64")
    return np.concatenate(
        [part @ factors for part in np.array_split(words, words.size // _CHUNK + 1)]
    )
