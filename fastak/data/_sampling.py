"""Decides how many rows a time limit allows to be read, cross-validated and scored.

The costs are fixed estimates for one core, so that the same call always takes the same rows.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data._pairing import count, take
from fastak.data.columns._strings import StringColumn
from fastak.data.specs._base import Specs, TargetSpec
from fastak.data.specs._table import RawTable, TableSpec

# Seconds to read a number, a string that repeats, one that does not, and each of its characters.
_NUMBER, _REPEATED, _DISTINCT, _CHARACTER = 3e-8, 1.5e-7, 4e-6, 4e-9
_NUMBER_COLUMN, _STRING_COLUMN = 1.5e-4, 1e-3  # fixed seconds for each column, however short
_PROBED_ROWS, _PROBED_COLUMNS, READING_SHARE, _MIN_SECONDS = 1000, 50, 0.25, 0.5
_MIN_ROWS, _MIN_ROWS_A_CLASS = 100, 10
# On two cores, trees take about a fifth of a second for 1,000 rows on five folds. At 1,000 rows a
# second, folds beat a holdout by 0.2% and 1% on two learning tables. The other values are untuned.
_ROWS_PER_SECOND, _MAX_CROSS_VALIDATED_ROWS, _CELLS_PER_SECOND = 1000, 100_000, 100_000
_OUTPUTS_PER_CELL, _SCORED_BYTES_PER_SECOND, _MIN_SCORED_ROWS = 10, 200_000, 50
_MAX_SCORED_NUMBERS = 8_000_000  # in a trial's predictions, of which a search keeps about ten


def affordable_rows(
    xs: Mapping[str, Any], ys: Mapping[str, Any], targets: Sequence[TargetSpec], seconds: float
) -> np.ndarray | None:
    """Sample as many rows as there is time to read, with every class. Return None for all."""
    rows, *others = {count(data) for data in (*xs.values(), *ys.values())}
    if others or rows <= _MIN_ROWS or seconds == math.inf:
        return None
    probe = np.linspace(0, rows - 1, min(rows, _PROBED_ROWS)).astype("int64")
    cost = sum(
        _seconds_a_row(take(x, probe), rows) for x in xs.values() if getattr(x, "ndim", 1) < 3
    )
    if cost * rows <= (allowed := max(READING_SHARE * seconds, _MIN_SECONDS)):
        return None
    kept = np.random.default_rng(0).random(rows) < max(allowed / cost, _MIN_ROWS) / rows
    for spec, (name, y) in zip(targets, ys.items(), strict=True):
        if (strata := spec.strata(spec.encode(y, name))) is not None:
            is_rare = np.bincount(strata + 1, kept)[strata + 1] < _MIN_ROWS_A_CLASS
            rare = pd.Series(strata)[is_rare]
            kept[rare.groupby(rare).head(_MIN_ROWS_A_CLASS).index] = True
    _checks.warn(
        f"The time limit of {seconds:g} s leaves room to read {kept.sum():,} of the {rows:,} rows. "
        "Raise it to have more used."
    )
    return np.flatnonzero(kept)


def _seconds_a_row(probe: Any, rows: int) -> float:
    """Estimate the time to read a table's row or a text. Numbers in an array are not read."""
    probe = probe.frame if isinstance(probe, RawTable) else probe
    if isinstance(probe, list | pd.Series | np.ndarray):
        probe = pd.DataFrame([cell for cell in probe if isinstance(cell, str)])
    if not isinstance(probe, pd.DataFrame):
        return 0.0
    costs, strings = [], _strings_of(probe)
    for _, cells in strings.iloc[:, :: strings.shape[1] // _PROBED_COLUMNS + 1].items():
        texts = [cell for cell in cells.tolist() if isinstance(cell, str | bytes)]
        # As in the birthday problem, the repeats among a few cells estimate the distinct values.
        values = len(texts) ** 2 / max(2 * (len(texts) - len(set(texts))), 1e-9)
        costs.append(
            _DISTINCT * min(values / rows, 1) + _CHARACTER * sum(map(len, texts)) / len(cells)
        )
    return _NUMBER * probe.shape[1] + strings.shape[1] * (_REPEATED + np.mean(costs or 0))


def _strings_of(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.select_dtypes(exclude=["number", "bool", "datetime", "category"])


def narrow(table: RawTable, name: str, seconds: float) -> None:
    """Drop the columns of a table that there is no time to inspect."""
    count, strings = table.frame.shape[1], _strings_of(table.frame[:0]).shape[1]
    cost = _NUMBER_COLUMN * count + _STRING_COLUMN * strings
    if cost > (allowed := max(2 * READING_SHARE * seconds, 2 * _MIN_SECONDS)):
        kept = np.linspace(0, count - 1, int(count * allowed / cost)).astype("int64")
        table.frame = table.frame.iloc[:, kept]
        _checks.warn(
            f"The time limit of {seconds:g} s leaves room to read {len(kept):,} of the {count:,} "
            f"columns of {name}. Raise it to have more used."
        )


def rows_to_score(specs: Specs, columns: Sequence[Any], seconds: float) -> tuple[float, float]:
    """Return the row count at which one holdout replaces folds, and the most rows to score."""
    small: float = min(spec.small_data for spec in specs.inputs)
    outputs = sum(spec.width for spec in specs.targets)
    most = max(_MAX_SCORED_NUMBERS / outputs, _MIN_ROWS)
    if seconds == math.inf:
        return small, most
    if all(isinstance(spec, TableSpec) and spec.is_tabular for spec in specs.inputs):
        small = min(max(small, _ROWS_PER_SECOND * seconds), _MAX_CROSS_VALIDATED_ROWS)
    texts = [c for c in columns if isinstance(c, StringColumn) and len(c.shape) == 2]
    if size := sum(min(text.width, 2 * int(text.lengths.max())) for text in texts):
        most = min(most, max(_SCORED_BYTES_PER_SECOND * seconds / size, _MIN_SCORED_ROWS))
    cells = sum(c.shape[1] for c in columns if len(c.shape) == 2 + isinstance(c, StringColumn))
    work = max(cells, 1) * max(outputs / _OUTPUTS_PER_CELL, 1)
    return min(small, max(_CELLS_PER_SECOND * seconds / work, _MIN_ROWS)), most
