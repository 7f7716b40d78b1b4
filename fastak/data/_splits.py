"""Which rows train, and which are scored."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.columns._arrays import as_array

FOLDS = 5  # scikit-learn's default
_FORWARD_FOLDS = 3  # untuned; these folds share the later half of small data
# 5,000 rows pin an accuracy down to a few tenths of a point; further rows are better trained on.
_ENOUGH_ROWS = 5000


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    validation: np.ndarray

    def sampled(self, rows: int) -> Fold:
        """Return a fold with the same validation rows, and at most `rows` training rows."""
        some = np.random.default_rng(0).permutation(self.train)[:rows]
        return Fold(np.sort(some), self.validation)


@dataclass(frozen=True)
class Splitting:
    """`fit`'s `split`, `validation_split` and `groups`, and what the reader has found out.

    Attributes:
        times: The rank of each row's time, if the split is to go forward in time.
        related: A number for each set of rows that stay together, if `groups` is unset.
    """

    method: str = "auto"
    fraction: float | None = None
    groups: Any = None
    times: np.ndarray | None = field(default=None, kw_only=True)
    related: np.ndarray | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        _checks.one_of("split", self.method, ("auto", "random", "tail"))
        _checks.between("validation_split", self.fraction, 0, 1)

    def folds(
        self,
        usable: np.ndarray,
        strata: np.ndarray | None,
        seed: int,
        small_data: float = 2000,
        most: float = math.inf,
    ) -> list[Fold]:
        """Split the rows where `usable` is true. `strata` has one entry for each usable row.

        Fewer rows than `small_data` are cross-validated. By default, `most` caps the scored rows.
        """
        rows, units = np.flatnonzero(usable), self.units(usable)
        sizes = np.bincount(units)
        count = self._count(len(sizes), len(rows) < min(small_data, most))
        usual = min(0.2, max(_ENOUGH_ROWS / len(rows), 0.02), most / len(rows))
        fraction = self.fraction or usual
        if self.is_forward:
            last = np.zeros(len(sizes), "int64")
            np.maximum.at(last, units, rows if self.times is None else self.times[usable])
            order = np.argsort(-last, kind="stable")
            parts = _periods(order, sizes, count) if count else _holdout(order, sizes, fraction)
        else:
            stratified = strata is not None and self.method == "auto"
            kinds = _kinds(strata, units) if stratified else np.zeros(len(sizes), "int64")
            rng = np.random.default_rng(seed)
            parts = _deal(kinds, count, rng) if count else _stratify(kinds, sizes, fraction, rng)
        part = parts[units]
        folds = [
            Fold(rows[part < k if self.is_forward else part != k], rows[part == k])
            for k in np.unique(part[part >= 0])
        ]
        if folds and all(len(fold.train) for fold in folds):
            return folds
        if self.related is not None:
            return replace(self, related=None).folds(usable, strata, seed, small_data, most)
        _checks.warn(
            f"None of the {len(rows)} rows can be held out without losing a class or splitting a "
            "group, so scores are on the training rows and too good. Pass validation_data."
        )
        return [Fold(rows, rows)]

    @property
    def is_automatic(self) -> bool:
        """Whether the user has left it open in which order the rows are split."""
        return self.method == "auto"

    @property
    def is_forward(self) -> bool:
        return self.method == "tail" or self.times is not None

    def in_order(self) -> Splitting:
        """Return the splitting to use for rows that follow each other in time."""
        return replace(self, method="tail") if self.is_automatic else self

    def _count(self, units: int, is_small: bool) -> int:
        """Return the number of folds, or 0 for a holdout."""
        if self.fraction is not None or not is_small or self.method == "tail":
            return 0
        return FOLDS if self.times is None else _FORWARD_FOLDS

    def units(self, usable: np.ndarray) -> np.ndarray:
        """Number the sets of usable rows that have to stay together."""
        if self.groups is None or self.groups is False:
            found = self.related if self.times is None else self.times
            return np.arange(usable.sum()) if found is None else pd.factorize(found[usable])[0]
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

    def folds(self, usable: np.ndarray, strata: np.ndarray | None, *rest: Any) -> list[Fold]:
        if not self._is_splitter:
            return super().folds(usable, strata, *rest)
        if self.related is not None or self.groups is False:  # the user's splitter decides alone
            groups = None if self.groups is False else self.groups
            return replace(self, related=None, groups=groups).folds(usable, strata)
        # The splitter gets every row, so that any row numbers stored in it stay valid.
        classes, groups = np.full((2, len(usable)), -1)
        classes[usable], groups[usable] = 0 if strata is None else strata, self.units(usable)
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

    @property
    def is_automatic(self) -> bool:
        return super().is_automatic and not self._is_splitter

    def _count(self, units: int, is_small: bool) -> int:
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


def _periods(order: np.ndarray, sizes: np.ndarray, folds: int) -> np.ndarray:
    """Cut the leading half of `order` into folds. The very first units go to the last fold."""
    ends = (0.5 * (k + 1) / folds for k in range(folds))
    return np.sum([_holdout(order, sizes, end) + 1 for end in ends], axis=0) - 1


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
    """Deal the units to the folds in turn, kind by kind. A kind's only unit is never scored."""
    order, _, count = _shuffled_by_kind(kinds, rng)
    dealt = order[count > 1]
    parts = np.full(len(kinds), -1)
    parts[dealt] = np.arange(len(dealt)) % folds
    return parts


def _shuffled_by_kind(kinds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Shuffle the units within kinds. Return the order, and each unit's rank and kind's size."""
    order = _ordered_within(kinds, rng.random(len(kinds)))
    counts = np.bincount(kinds)
    rank = np.arange(len(kinds)) - (np.cumsum(counts) - counts)[kinds[order]]
    return order, rank, counts[kinds[order]]


def _ordered_within(kinds: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return `np.lexsort((keys, kinds))` for distinct keys, faster by using a radix sort."""
    order = np.argsort(keys)
    return order[np.argsort(kinds.astype(np.min_scalar_type(kinds.max()))[order], kind="stable")]


def _kinds(strata: Any, units: np.ndarray) -> np.ndarray:
    """Return the stratum that each unit counts for, which is the rarest that it holds."""
    _, strata, counts = np.unique(strata, return_inverse=True, return_counts=True)
    by_rarity = np.argsort(np.argsort(counts, kind="stable"))
    kinds = np.full(units.max() + 1, len(counts))
    np.minimum.at(kinds, units, by_rarity[strata])
    return kinds
