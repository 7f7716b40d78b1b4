"""Which rows train, and which are scored."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.columns._arrays import as_array

FOLDS = 5  # scikit-learn's default


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    validation: np.ndarray

    def sampled(self, rows: int) -> Fold:
        """The same validation rows, with at most so many of the training rows."""
        some = np.random.default_rng(0).permutation(self.train)[:rows]
        return Fold(np.sort(some), self.validation)


@dataclass(frozen=True)
class Splitting:
    """`fit`'s `split`, `validation_split` and `groups`."""

    method: str = "auto"
    fraction: float | None = None
    groups: Any = None

    def __post_init__(self) -> None:
        _checks.one_of("split", self.method, ("auto", "random", "tail"))
        _checks.between("validation_split", self.fraction, 0, 1)

    def folds(
        self, usable: np.ndarray, strata: np.ndarray | None, seed: int, small_data: int = 2000
    ) -> list[Fold]:
        """Split the rows where `usable` is true. `strata` has one entry for each of those.

        Fewer rows than `small_data` are cross-validated.
        """
        rows = np.flatnonzero(usable)
        units = self._units(usable)
        sizes = np.bincount(units)
        count = self._count(len(sizes), len(rows) < small_data)
        # 5,000 rows pin an accuracy down to a few tenths of a point; more are better trained on.
        fraction = self.fraction or min(0.2, max(5000 / len(rows), 0.02))

        if self.method == "tail":
            last_row = np.zeros(len(sizes), "int64")
            np.maximum.at(last_row, units, np.arange(len(rows)))
            parts = _holdout(np.argsort(-last_row), sizes, fraction)
        else:
            stratified = strata is not None and self.method == "auto"
            kinds = _kinds(strata, units) if stratified else np.zeros(len(sizes), "int64")
            rng = np.random.default_rng(seed)
            parts = _deal(kinds, count, rng) if count else _stratify(kinds, sizes, fraction, rng)

        part = parts[units]
        folds = [Fold(rows[part != k], rows[part == k]) for k in np.unique(part[part >= 0])]
        if folds and all(len(fold.train) for fold in folds):
            return folds
        _checks.warn(
            f"None of the {len(rows)} rows can be held out without losing a class or splitting a "
            "group, so scores are on the training rows and too good. Pass validation_data."
        )
        return [Fold(rows, rows)]

    def in_order(self) -> Splitting:
        """The one to use for rows that follow each other in time."""
        return replace(self, method="tail") if self.method == "auto" else self

    def _count(self, units: int, is_small: bool) -> int:
        """The number of folds, or 0 for a holdout."""
        return FOLDS if self.fraction is None and is_small else 0

    def _units(self, usable: np.ndarray) -> np.ndarray:
        """Numbers the sets of rows that have to stay together."""
        if self.groups is None:
            return np.arange(usable.sum())
        groups = as_array(self.groups, "groups")
        if groups.size != len(usable) or len(groups) != len(usable):
            raise ValueError(
                f"groups must have one entry for each of the {len(usable)} rows, "
                f"but has shape {groups.shape}."
            )
        units, distinct = pd.factorize(groups.reshape(-1)[usable])
        if (units < 0).any():
            row = np.flatnonzero(usable)[units.argmin()]
            raise ValueError(f"groups has no value in row {row}. Give every row a group.")
        if len(distinct) < 2:
            raise ValueError("groups holds only one group, so none can be held out.")
        return units


@dataclass(frozen=True)
class CrossValidation(Splitting):
    """A `Splitting` with `fit`'s `folds`: their number, or one of scikit-learn's splitters."""

    given: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._is_splitter and self.method != "auto":
            raise ValueError("A splitter in folds takes the place of split. Leave split unset.")
        if not self._is_splitter:
            if not isinstance(self.given, numbers.Number):
                raise TypeError(
                    f"folds must be a number, or a splitter such as KFold(5), not {self.given!r}."
                )
            _checks.integer("folds", self.given, minimum=2)

    def folds(
        self, usable: np.ndarray, strata: np.ndarray | None, seed: int, small_data: int = 2000
    ) -> list[Fold]:
        if not self._is_splitter:
            return super().folds(usable, strata, seed, small_data)
        # It gets every row, so that its own numbers for them hold.
        classes, groups = np.full((2, len(usable)), -1)
        classes[usable], groups[usable] = 0 if strata is None else strata, self._units(usable)
        y, rows = None if strata is None else classes, np.arange(len(usable))
        try:
            pairs = list(
                self.given.split(rows[:, None], y, None if self.groups is None else groups)
            )
        except (TypeError, ValueError) as error:
            raise ValueError(f"folds={self.given!r:.200} cannot split the rows: {error}") from None
        folds = [Fold(*(np.intersect1d(rows[p], rows[usable]) for p in pair)) for pair in pairs]
        if not folds or not all(len(fold.train) and len(fold.validation) for fold in folds):
            raise ValueError("folds gives no split, or one without training or validation rows.")
        for fold in folds:
            if np.isin(groups[fold.validation], groups[fold.train]).any():
                what = "row" if self.groups is None else "group"
                raise ValueError(
                    f"folds puts the same {what} on both sides of a split, so scores would be too "
                    "good. Pass a number, or a splitter such as GroupKFold."
                )
        return folds

    def in_order(self) -> Splitting:
        return self if self._is_splitter else super().in_order()

    def _count(self, units: int, is_small: bool) -> int:
        if self.method == "tail":
            raise ValueError(
                "The rows are in the order of time, or split is 'tail', and a number of folds "
                "would shuffle them. Pass folds=sklearn.model_selection.TimeSeriesSplit()."
            )
        if self.given > units:
            what = "rows" if self.groups is None else "groups"
            raise ValueError(f"folds={self.given}, but there are only {units} {what}. Lower it.")
        return int(self.given)

    @property
    def _is_splitter(self) -> bool:
        return hasattr(self.given, "get_n_splits") and not isinstance(self.given, type)


# Each function below gives every unit the fold that scores it, or -1 if it only trains.


def _holdout(order: np.ndarray, sizes: np.ndarray, fraction: float) -> np.ndarray:
    """Hold out the leading units in `order`: at least one, and never all."""
    reached = np.cumsum(sizes[order]) - sizes[order] / 2
    count = np.searchsorted(reached, fraction * sizes.sum())
    parts = np.full(len(sizes), -1)
    parts[order[: min(max(count, 1), len(sizes) - 1)]] = 0
    return parts


def _stratify(
    kinds: np.ndarray, sizes: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Hold out the same share of each kind, and leave each at least one unit to train on."""
    order, rank, count = _shuffled_by_kind(kinds, rng)
    depth = (rank + rng.random(kinds.max() + 1)[kinds[order]]) / count
    last = rank == count - 1
    parts = _holdout(order[_ordered_within(last, depth)], sizes, fraction)
    parts[order[last]] = -1
    return parts


def _deal(kinds: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal the units out to the folds in turn, kind by kind. The only one of its kind stays."""
    order, _, count = _shuffled_by_kind(kinds, rng)
    dealt = order[count > 1]
    parts = np.full(len(kinds), -1)
    parts[dealt] = np.arange(len(dealt)) % folds
    return parts


def _shuffled_by_kind(kinds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """An order of the units; and along it, each one's rank in its kind and that kind's size."""
    order = _ordered_within(kinds, rng.random(len(kinds)))
    counts = np.bincount(kinds)
    rank = np.arange(len(kinds)) - (np.cumsum(counts) - counts)[kinds[order]]
    return order, rank, counts[kinds[order]]


def _ordered_within(kinds: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`np.lexsort((keys, kinds))` for distinct keys, but faster: narrow integers sort by radix."""
    order = np.argsort(keys)
    return order[np.argsort(kinds.astype(np.min_scalar_type(kinds.max()))[order], kind="stable")]


def _kinds(strata: Any, units: np.ndarray) -> np.ndarray:
    """The stratum that each unit counts for: the rarest that it holds."""
    _, strata, counts = np.unique(strata, return_inverse=True, return_counts=True)
    by_rarity = np.argsort(np.argsort(counts, kind="stable"))
    kinds = np.full(units.max() + 1, len(counts))
    np.minimum.at(kinds, units, by_rarity[strata])
    return kinds
