"""Groups of series whose forecasts are added up."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.series._panel import Panel
from fastak.data.series._specs import HistorySpec

TOTAL = "total"


def groupings(spec: HistorySpec) -> list[str]:
    """List the names that series can be grouped by."""
    static = [column.name for column in spec.static.columns] if spec.static else []
    return list(dict.fromkeys([TOTAL, *spec.format.series_columns, *static]))


def groups_of(spec: HistorySpec, panel: Panel, by: Sequence[str]) -> pd.DataFrame:
    """Give each of a panel's series its labels, with a column for each of `by` but the total."""
    labels, groups = spec.format.labels(panel.keys), pd.DataFrame(index=range(len(panel.keys)))
    for name in by:
        _checks.one_of("by", name, groupings(spec))
        if name in labels:
            groups[name] = labels[name]
        elif name in panel.frame:
            values = panel.frame[name].groupby(panel.series).last()
            is_whole = values.dtype.kind == "f" and (values % 1 == 0).all()
            groups[name] = values.astype("int64") if is_whole else values
    return groups


def numbered(groups: pd.DataFrame) -> np.ndarray:
    """Number the distinct rows in their sorted order. A missing label counts as a label."""
    keys = [np.zeros(len(groups)), *groups.columns]
    return groups.groupby(keys, dropna=False).ngroup().to_numpy()


def sums_of(spec: HistorySpec, panel: Panel, origins: np.ndarray) -> dict[str, np.ndarray]:
    """Number the origins for each grouping, with one number for each group and time."""
    times, places = np.unique(panel.ticks[origins], return_inverse=True)
    return {
        name: numbered(groups_of(spec, panel, [name]))[panel.series[origins]] * len(times) + places
        for name in (groupings(spec) if spec.many else ())
    }
