"""Targets and groups that are in the inputs: a table's columns, or the folders of photos."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fastak.data.photos import Photos
from fastak.data.specs._table import RawTable
from fastak.data.specs._target_columns import label_lists
from fastak.data.tables import ColumnConverter, select


class TargetSelector:
    """Takes columns out of the first table among the opened `inputs`, so they are not features."""

    def __init__(self, inputs: dict[str, Any]) -> None:
        self._inputs = inputs
        tables = (name for name, x in inputs.items() if isinstance(x, RawTable | pd.DataFrame))
        self._name = next(tables, "")

    def take(self, given: Any, kind: str) -> Any:
        """Take the columns that `given` names, read as targets. Otherwise return `given` itself."""
        if not self._name or not self.is_names(given):
            return given
        table, names = self._inputs[self._name], [given] if isinstance(given, str) else given
        frame, cells = (
            (table.frame, table.cells)
            if isinstance(table, RawTable)
            else (table, ColumnConverter())
        )
        found = select(frame, names, self._name)
        rest = frame.drop(columns=[series.name for series in found])
        if isinstance(table, RawTable):
            table.frame = rest
        else:
            self._inputs[self._name] = rest
        if len(found) > 1:
            return pd.DataFrame({s.name: cells.targets(s, self._name, "numbers") for s in found})
        if kind == "identifiers":
            return cells.identifiers(found[0], self._name)
        first = found[0].dropna().head(1).tolist()
        if kind == "labels" and label_lists(first, expected=True):
            return found[0]
        return cells.targets(found[0], self._name, kind)

    def targets(self, given: Any, kind: str) -> Any:
        """Return the targets that `given` holds or names, or if it is None, the class folders."""
        for name, x in self._inputs.items():
            if given is None and isinstance(x, Photos):
                return x.classes(name)
        return self.take(given, kind)

    def is_names(self, given: Any) -> bool:
        """Check whether `given` names columns. One string a row is labels, unless all are names."""
        if not isinstance(given, list | tuple):
            return isinstance(given, str)
        table = self._inputs[self._name]
        frame = table.frame if isinstance(table, RawTable) else table
        if not 0 < len(given) <= frame.shape[1] or not _all_strings(given):
            return False
        known = sum(name in frame.columns for name in set(given))
        return known == len(given) or (known > 0 and len(given) != len(frame))


def _all_strings(items: Sequence[Any]) -> bool:
    return all(isinstance(item, str) for item in items)
