"""Finds what would make validation scores too good: a giveaway column, or an id that repeats.

Both are found by one measure: with the rows sorted by a column, how much the target differs from
one row to the next.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks
from fastak.data.specs._base import InputSpec, TargetSpec
from fastak.data.specs._table import RawTable, TableSpec
from fastak.data.specs._targets import LabelSpec, labelled

# Untuned. With these values, none of the benchmarks' tables is reported.
_SAMPLE_CELLS, _SAMPLE_ROWS = 300_000, (2000, 20_000)  # to bound the time
_MAX_TARGET_COLUMNS, _MAX_COLUMNS = 8, 400  # a wider table is checked at its two ends
_GIVEAWAY = 0.02  # neighbours differ by at most this share of what random pairs do
_MIN_EVIDENCE = 20  # pairs that would differ by chance
_MIN_ROWS_FOR_ORDER = 200  # in fewer rows, a good feature may separate the classes by luck
_MIN_IDS, _MAX_ROWS_AN_ID = 50, 100
_INDIVIDUAL = re.compile(
    r"(?i:(?<![a-z])(id|key)(?![a-z])|patient|customer|client|user|subject|person|participant|member"
    r"|student|account|household|employee|session|device)|[a-z]I[dD]\b"
)
_SAME_ID = 0.5  # rows of one id differ by at most this share of what rows of two ids do


@dataclass(frozen=True)
class _Neighbours:
    """The target's differences between rows that follow each other in a column's order."""

    tied: np.ndarray  # where the column's value stays the same
    apart: np.ndarray  # where it changes
    across: np.ndarray  # from the first row of each tied pair to a row with the next value

    @classmethod
    def of(cls, column: np.ndarray, target: np.ndarray, is_class: bool) -> _Neighbours:
        order = np.argsort(column, kind="stable")
        column, target = column[order], target[order]
        tied = column[1:] == column[:-1]
        starts = np.r_[0, np.flatnonzero(~tied) + 1, len(column)]
        firsts, seconds = np.arange(len(tied)), np.arange(len(tied)) + 1
        group = np.cumsum(~tied)[tied]
        following = (group + 1) % (len(starts) - 1)
        partners = starts[following] + firsts[tied] % np.diff(starts)[following]

        def between(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
            differences = np.abs(target[rows] - target[others])
            return np.sign(differences) if is_class else differences

        steps = between(firsts, seconds)
        return cls(steps[tied], steps[~tied], between(firsts[tied], partners))

    @property
    def all(self) -> np.ndarray:
        return np.concatenate([self.tied, self.apart])


@dataclass(frozen=True)
class _Target:
    """One column of the sample's targets, and what every feature is compared with."""

    values: np.ndarray
    is_class: bool
    chance: np.ndarray  # the differences between neighbours in the sample, which is shuffled
    least: float  # the sum of the differences with the rows sorted by the target

    @classmethod
    def of(cls, values: np.ndarray, is_class: bool) -> _Target:
        chance = _Neighbours.of(np.zeros(len(values)), values, is_class).tied
        return cls(values, is_class, chance, _Neighbours.of(values, values, is_class).all.sum())


def repeating_id(
    inputs: Mapping[str, Any],
    specs: Sequence[InputSpec],
    targets: Sequence[tuple[TargetSpec, np.ndarray]],
    *,
    is_split_by_row: bool,
) -> np.ndarray | None:
    """Number the rows by a column that is an id with repeats, and warn of giveaway columns."""
    pairs = zip(inputs.items(), specs, strict=True)
    tables = [(name, x, spec) for (name, x), spec in pairs if isinstance(spec, TableSpec)]
    rows = np.flatnonzero(np.all([labelled(column) for _, column in targets], axis=0))
    if not tables or not len(rows):
        return None
    size = np.clip(_SAMPLE_CELLS // sum(len(spec.columns) for *_, spec in tables), *_SAMPLE_ROWS)
    sample = np.random.default_rng(0).choice(rows, min(size, len(rows)), replace=False)
    giveaways, ids = dict[str, None](), list[tuple[str, Any]]()
    columns = list(_target_columns(targets, sample))
    for place, column, whole in (f for table in tables for f in _features(*table, sample)):
        for target in columns:
            found = _Neighbours.of(column, target.values, target.is_class)
            if _is_id(found, len(sample) / len(rows)):
                ids += [(place, whole)] * is_split_by_row
            elif _gives_away(found, target):
                giveaways[place] = None
    if giveaways:
        _checks.warn(
            f"The target can be read off {_listed(list(giveaways))}, so the scores will be nearly "
            "perfect. If that is not known at the time of predicting, leave it out."
        )
    for place, whole in ids:
        codes = whole[0] if isinstance(whole, tuple) else pd.factorize(whole)[0]
        if _stands_for_individuals(place, codes[codes >= 0]):
            _checks.warn(
                f"Rows with the same value of {place} have much the same target, so they stay on "
                "one side of each split, and the scores are those for new values. If later rows "
                "will have these same values, pass groups=False."
            )
            return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
    for place, _ in ids[:1]:
        _checks.warn(
            f"Rows with the same value of {place} have much the same target. It is taken for a "
            "category that later rows will have too. If it is an id, pass it as groups."
        )
    return None


def _stands_for_individuals(place: str, codes: np.ndarray) -> bool:
    """Tell an id from a category such as a postcode, by its name or by its rows' layout.

    Chance would neither put a category's rows together, nor give every category equally many.
    """
    counts = np.bincount(codes)
    is_together = np.count_nonzero(np.diff(codes)) < 1.2 * len(counts)
    is_even = counts.var() < 0.5 * (counts.mean() - 1)
    return bool(is_together or is_even or _INDIVIDUAL.search(place.removeprefix("the column ")))


def warn_of_known_leaks(covariates: pd.DataFrame, targets: np.ndarray) -> None:
    """Warn of a forecaster's known-ahead covariate that changes in step with a target."""
    changes = np.diff(targets[-_SAMPLE_ROWS[1] :], axis=0)
    for name, values in covariates.select_dtypes("number").items():
        own = np.diff(values.to_numpy("float64")[-_SAMPLE_ROWS[1] :])
        for change in changes.T[:_MAX_TARGET_COLUMNS]:
            pairs = np.stack([own, change])[:, np.isfinite(own + change)]
            varies = len(np.unique(pairs[0])) >= _MIN_EVIDENCE and pairs[1].std() > 0
            if varies and 1 - np.corrcoef(pairs)[0, 1] ** 2 <= _GIVEAWAY**2:
                _checks.warn(
                    f"The target can be read off the column {name!r} of x, so the scores will be "
                    "nearly perfect. If that is not known in advance, list it in past_columns."
                )
                return


def _features(
    name: str, table: RawTable, spec: TableSpec, sample: np.ndarray
) -> Iterator[tuple[str, np.ndarray, Any]]:
    """Yield the sample of each feature and of its gaps, categories first, with the whole column."""
    used = [column for column in spec.columns if column.type != "ignore"]
    del used[_MAX_COLUMNS // 2 : -_MAX_COLUMNS // 2]
    used.sort(key=lambda column: column.type != "categorical")
    for column, values in zip(used, table.values(used, name), strict=True):
        place = f"the column {column.name!r} of {name}"
        some = values[0][sample] if isinstance(values, tuple) else values[sample]
        gaps = some < 0 if isinstance(values, tuple) else pd.isna(some)
        if column.type in ("numerical", "categorical"):
            yield place, np.where(gaps, -np.inf, some), values
        if gaps.any():
            yield place, gaps, values


def _target_columns(
    targets: Sequence[tuple[TargetSpec, np.ndarray]], sample: np.ndarray
) -> Iterator[_Target]:
    for spec, encoded in targets:
        for column in encoded[sample].reshape(len(sample), -1).T[:_MAX_TARGET_COLUMNS]:
            yield _Target.of(column.astype("float64"), isinstance(spec, LabelSpec))


def _gives_away(found: _Neighbours, target: _Target) -> bool:
    chance, least = target.chance, target.least
    if np.count_nonzero(chance) < _MIN_EVIDENCE:
        return False
    if len(found.tied) >= len(found.apart) and found.tied.mean() <= _GIVEAWAY * chance.mean():
        return True
    is_sorted = found.all.sum() - least <= _GIVEAWAY * (chance.sum() - least)
    return bool(is_sorted and len(target.values) >= _MIN_ROWS_FOR_ORDER)


def _is_id(found: _Neighbours, sampled: float) -> bool:
    """Check whether many values each repeat with one target, unrelated to the next value's."""
    repeats = len(found.tied) / sampled / max(len(found.apart), 1)  # over all rows, for each value
    if min(len(found.tied), len(found.apart)) < _MIN_IDS or not 0.5 <= repeats <= _MAX_ROWS_AN_ID:
        return False
    is_evident = np.count_nonzero(found.apart) >= _MIN_EVIDENCE
    # `across` rules out a measurement that repeats just where the target is calm.
    between = min(found.apart.mean(), found.across.mean())
    return bool(is_evident and found.tied.mean() < _SAME_ID * between)


def _listed(places: Sequence[str]) -> str:
    return " and ".join(places[:3]) + (f" and {len(places) - 3} more" if places[3:] else "")
