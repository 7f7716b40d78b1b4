"""Permutation importance, by the user's own columns."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastak.data import ArraySpec, Picked, Specs, StringColumn, TableSpec
from fastak.data.series import HistorySpec

_REPEATS = 5  # scikit-learn's default


class _Feature(NamedTuple):
    """One of the user's columns, and where the model's inputs hold it."""

    name: str
    column: str | None  # None if the model ignores the feature
    place: int | None  # on the second axis; None for all of the column


def importances(
    specs: Specs,
    names: Sequence[str],
    columns: Mapping[str, Any],
    error: Callable[[Mapping[str, Any]], float],
    seed: int,
) -> pd.DataFrame:
    """Measure how much `error` grows when each feature is shuffled. `names` name the inputs."""
    rng, first = np.random.default_rng(seed), next(iter(columns.values()))
    rows = len(first.windows if isinstance(first, Picked) else first)
    orders, before, found = [rng.permutation(rows) for _ in range(_REPEATS)], error(columns), []
    for name, column, place in _features(specs, names):
        changes = [0.0]
        if column is not None:
            mixed = ({**columns, column: _shuffled(columns[column], place, o)} for o in orders)
            changes = [error(own) - before for own in mixed]
        found.append((name, np.mean(changes), np.std(changes)))
    table = pd.DataFrame(found, columns=["column", "importance", "std"])
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _features(specs: Specs, names: Sequence[str]) -> Iterator[_Feature]:
    for number, (spec, name) in enumerate(zip(specs.inputs, names, strict=True)):
        if isinstance(spec, TableSpec | HistorySpec):
            for prefix, table in spec.tables.items():
                for part, own in table.groups.items():
                    is_whole, held = own[0].type in ("text", "image"), f"x{number}{prefix}{part}"
                    for place, column in enumerate(own):
                        yield _Feature(column.name, held, None if is_whole else place)
                yield from (
                    _Feature(c.name, None, None) for c in table.columns if c.type == "ignore"
                )
        elif isinstance(spec, ArraySpec) and len(spec.shape) == 1:
            for place in range(spec.shape[0] or 0):
                title = f"{name}[{place}]" if len(names) > 1 else str(place)
                yield _Feature(spec.names[place] if spec.names else title, f"x{number}", place)
        elif len(names) > 1 and not spec.ordered:
            yield _Feature(name, f"x{number}", None)
        else:
            raise ValueError(
                "feature_importance shuffles the columns of a table, or the inputs of a model that "
                "has several. This model takes images, texts or rows in the order of time."
            )


def _shuffled(column: Any, place: int | None, order: np.ndarray) -> Any:
    if isinstance(column, Picked):  # of windows, whose values end with a row of gaps
        values = _shuffled(column.windows.values, place, np.r_[order, len(order)])
        return Picked(dataclasses.replace(column.windows, values=values), column.rows)
    if isinstance(column, StringColumn):
        return dataclasses.replace(column, codes=_shuffled(column.codes, place, order))
    if place is None:
        return column[order]
    mixed = column.copy()
    mixed[:, place] = column[order, place]
    return mixed
