"""Whether new rows differ from those of training by more than chance explains."""

from __future__ import annotations

import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fastak import _checks

_SIGNIFICANCE = 0.05  # the usual level
_MIN_LOST_SHARE = 1 / 3  # of the rows expected to have a known category; a judgement
_MAX_RESPELLED = 100  # new categories a column; with more, two hashes might match by chance


def is_surprising(count: int, rows: int, rate: float) -> bool:
    """Whether so many of the rows would seldom have what each has at this `rate`."""
    return count > 0 and special.bdtrc(count - 1, rows, rate) < _SIGNIFICANCE


@dataclass(frozen=True)
class Seen:
    """The categories of one column that training saw.

    Attributes:
        hashes: The CRC-32 of each, so that a saved file does not list them.
        new_rate: The share of rows that can be expected to have another, by Good and Turing.
    """

    hashes: Sequence[int]
    new_rate: float

    @classmethod
    def of(cls, codes: np.ndarray, values: Sequence[str], most: int) -> Seen:
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        kept = np.argsort(-counts, kind="stable")[:most]
        repeated = counts[kept][counts[kept] > 1].sum()
        hashes = sorted(_hash(values[i]) for i in kept)
        return cls(hashes, float(1 - repeated / (counts.sum() + 1)))

    def check(self, codes: np.ndarray, values: Sequence[str], where: str) -> None:
        """Warn of far more new categories than are to be expected, or of one that is misspelled."""
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        new = counts * ~np.isin([_hash(value) for value in values], self.hashes)
        rows, count = int(counts.sum()), int(new.sum())
        is_many = count >= rows * (self.new_rate + (1 - self.new_rate) * _MIN_LOST_SHARE)
        if is_many and is_surprising(count, rows, self.new_rate):
            _checks.warn(
                f"{where} has categories that training never saw, such as "
                f"{values[int(new.argmax())][:60]!r}, in {count:,} of its {rows:,} rows. They "
                "count as unknown. Check that they are spelled as they were in training."
            )
            return
        known = set(self.hashes)
        for value in (values[i] for i in np.argsort(-new)[:_MAX_RESPELLED] if new[i]):
            if meant := next((text for text in _spellings(value) if _hash(text) in known), None):
                _checks.warn(
                    f"{where} has {value[:60]!r}, where training had {meant[:60]!r}. It counts as "
                    "unknown. If the two are the same, spell it as it was in training."
                )
                return


def _spellings(category: str) -> list[str]:
    """The category in other cases, without full-width letters and a full stop at its end."""
    plain = unicodedata.normalize("NFKC", category).removesuffix(".")
    return [plain, plain.lower(), plain.upper(), plain.capitalize(), plain.title()]


def _hash(category: str) -> int:
    return zlib.crc32(category.encode(errors="replace"))
