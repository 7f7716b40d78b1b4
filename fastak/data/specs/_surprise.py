"""Checks whether new rows differ from the training rows by more than chance explains."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from fastak import _checks
from fastak.data.tables import folded
from fastak.layers import CATEGORY_BYTES

_SIGNIFICANCE = 0.05  # the usual level
_MIN_LOST_SHARE = 1 / 3  # of the rows expected to have a known category; untuned


def is_surprising(count: int, rows: int, rate: float) -> bool:
    """Check whether `count` hits in `rows` rows are significantly more than `rate` predicts."""
    return count > 0 and special.bdtrc(count - 1, rows, rate) < _SIGNIFICANCE


@dataclass(frozen=True)
class Seen:
    """The categories of one column that training saw.

    Attributes:
        hashes: The CRC-32 of each category, so that a saved file does not list them.
        new_rate: The share of rows expected to have a new category, by the Good-Turing estimate.
        capitals: By the hash of a `folded` category, a bit for each of its capital letters.
    """

    hashes: Sequence[int]
    new_rate: float
    capitals: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, codes: np.ndarray, values: Sequence[str], most: int) -> Seen:
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        kept = np.argsort(-counts, kind="stable")[:most]
        repeated = counts[kept][counts[kept] > 1].sum()
        hashes = sorted(_hash(values[i]) for i in kept)
        names = (values[i][:CATEGORY_BYTES] for i in kept[::-1])  # the commonest spelling wins
        capitals = {str(_hash(folded(n))): _capitals(n) for n in names if n.lower() != n.upper()}
        return cls(hashes, float(1 - repeated / (counts.sum() + 1)), capitals)

    @functools.cached_property
    def _known(self) -> frozenset[int]:
        return frozenset(self.hashes)

    def respelled(self, values: Sequence[str]) -> list[str]:
        """Spell each category as training did, if it is unknown and differs only in its case."""
        known = self._known

        def respell(value: str) -> str:
            if (
                _hash(value) in known
                or (bits := self.capitals.get(str(_hash(folded(value))))) is None
            ):
                return value
            text = "".join(c.upper() if bits >> i & 1 else c for i, c in enumerate(folded(value)))
            return next((own for own in (text, f"{text}.") if _hash(own) in known), value)

        return list(map(respell, values)) if self.capitals else list(values)

    def check(self, codes: np.ndarray, values: Sequence[str], where: str) -> None:
        """Warn of far more new categories than are to be expected."""
        if not any(is_new := [_hash(value) not in self._known for value in values]):
            return
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        new = counts * is_new
        rows, count = int(counts.sum()), int(new.sum())
        is_many = count >= rows * (self.new_rate + (1 - self.new_rate) * _MIN_LOST_SHARE)
        if is_many and is_surprising(count, rows, self.new_rate):
            _checks.warn(
                f"{where} has categories that training never saw, such as "
                f"{values[int(new.argmax())][:60]!r}, in {count:,} of its {rows:,} rows. They "
                "count as unknown. Check that they are spelled as they were in training."
            )


def _capitals(category: str) -> int:
    return sum(1 << place for place, letter in enumerate(category) if letter.isupper())


def _hash(category: str) -> int:
    return zlib.crc32(category.encode(errors="replace"))
