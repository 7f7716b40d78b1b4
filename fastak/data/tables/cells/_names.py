"""Column names: cleaning them, giving them to data that has none, and finding columns by them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastak._checks import suggestion
from fastak.data.tables.cells._values import clean

_FILLER = re.compile(r"[\s_]+")


def as_name(label: Any) -> str:
    if isinstance(label, tuple):
        return " ".join(filter(None, map(as_name, label)))
    return clean(label.decode(errors="replace") if isinstance(label, bytes) else str(label))


def key(name: str) -> str:
    """Normalise a name, so that case, spaces and underscores do not count."""
    return _FILLER.sub("", name).casefold()


def unique_names(labels: Iterable[Any], name: str) -> list[str]:
    names = [as_name(label) for label in labels]
    if len(set(names)) < len(names):
        twice, count = Counter(names).most_common(1)[0]
        raise ValueError(f"{name} has {count} columns named {twice!r}. Give each its own name.")
    return names


@dataclass(frozen=True)
class ExpectedColumns:
    """The column names for data that has none: the user's names, and the names in training."""

    given: tuple[str, ...] | None
    expected: tuple[tuple[str, ...], ...]
    identifiers: Sequence[str] = ()  # the columns that stay as they are written

    @classmethod
    def of(
        cls, column_names: Any, expected: Any, identifiers: Sequence[str] = ()
    ) -> ExpectedColumns:
        given = None
        if column_names is not None:
            if isinstance(column_names, str | bytes | set) or not np.iterable(column_names):
                raise TypeError(f"column_names must be a list of names, but is {column_names!r}.")
            given = tuple(unique_names(column_names, "column_names"))
        return cls(given, tuple(map(tuple, expected or ())), identifiers)

    @property
    def layouts(self) -> tuple[tuple[str, ...], ...]:
        return self.expected if self.given is None else (self.given, *self.expected)

    @property
    def widths(self) -> set[int]:
        return set(map(len, self.layouts))

    def names(self, count: int, name: str) -> list[str]:
        for layout in self.layouts:
            if len(layout) == count:
                return list(layout)
        if self.expected:
            counts = " or ".join(map(str, sorted(self.widths)))
            raise ValueError(
                f"{name} has {count} column(s) with no names, but training had {counts}. "
                "Give the same columns in the same order, or name them."
            )
        if self.given is not None:
            raise ValueError(
                f"column_names has {len(self.given)} name(s), but {name} has {count} column(s). "
                "Give one name for each."
            )
        return [str(i) for i in range(count)]


def match(wanted: Iterable[Any], present: Iterable[str]) -> list[str | None]:
    """Match each wanted name to the equal name in `present`, or else to its only near match."""
    names, known = [as_name(label) for label in wanted], set(present)
    if known.issuperset(names):
        return list(names)
    near: dict[str, list[str]] = {}
    for other in known.difference(names):
        near.setdefault(key(other), []).append(other)
    claims = Counter(key(name) for name in set(names) - known)

    def nearest(name: str) -> str | None:
        found = near.get(key(name), [])
        return found[0] if len(found) == 1 == claims[key(name)] else None

    return [name if name in known else nearest(name) for name in names]


def hint(wanted: Any, present: Sequence[str]) -> str:
    """Suggest the nearest name, without listing the whole of a wide table."""
    text = suggestion(wanted, present)
    return text if len(text) < 400 else f"The first columns are {list(present[:10])}."


def select(frame: pd.DataFrame, names: Sequence[str], name: str) -> list[pd.Series]:
    """Return the named columns of a frame from `read_table`, in that order."""
    present = frame.columns.tolist()
    found = match(names, present)
    if absent := [wanted for wanted, column in zip(names, found, strict=True) if column is None]:
        taken = set(found)
        spare = [column for column in present if column not in taken]
        shown = ", ".join(map(repr, absent[:20])) + (", ..." if len(absent) > 20 else "")
        advice = hint(absent[0], spare) if spare else "Add what is missing; cells may be empty."
        raise ValueError(f"{name} has no column{'s' * (len(absent) > 1)} {shown}. {advice}")
    return [frame[column] for column in found]
