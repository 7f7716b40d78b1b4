"""Estimates deviations from their precedents, and learns how far to trust the precedents.

An estimate is built in stages. Each adds what one kind of precedent says beyond the stages before
it, as a weighted sum of a few terms. The weights are the stage's strengths.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fastak.data.series.dates._deviations import Deviations, beyond, moving_mean
from fastak.data.series.dates._precedents import Precedents

# Saved models depend on `_CLEAR`. All were chosen on the learning half of the dated data sets.
_CLEAR = 3.5  # standard errors, at which half of a deviation counts as clear of the noise
_PRIOR_SPREAD = 0.25  # of a strength around its prior
PEAK_SPREAD = 0.3  # of a peak's size around its estimate, relative to the estimate
_MAX_STRENGTH = 1.1


class Evidence(NamedTuple):
    """What the precedents of each time and series say.

    Attributes:
        number: The effective number of precedents; 0 for none.
        scatter: The variance of `mean` that follows from the precedents' disagreement.
        noise: The variance of `mean` if the precedents were ordinary values.
        is_alike: At least one precedent is the same kind of day.
    """

    mean: np.ndarray
    number: np.ndarray
    scatter: np.ndarray
    noise: np.ndarray
    is_alike: np.ndarray

    @classmethod
    def of(cls, part: Deviations, precedents: Precedents) -> Evidence:
        values, weights, noise = part
        total, squares = (x @ weights for x in (precedents.weights, precedents.squares))
        number = np.square(total) / np.maximum(squares, 1e-12)
        share = 1 / np.maximum(total, 1e-12)
        mean, power, noise = (
            precedents.weights @ (weights * x) * share for x in (values, values**2, noise)
        )
        scatter = np.maximum(power - mean**2, 0) / np.maximum(number - 1, 0.5)
        is_alike = precedents.alike @ weights > 0
        return cls(mean, number, scatter, noise / np.maximum(number, 0.1), is_alike)

    @classmethod
    def itself(cls, part: Deviations, where: np.ndarray) -> Evidence:
        """Treat each value as its only precedent, at the times where `where` is true."""
        number = part.weights * where
        return cls(
            part.values, number, 0 * number, part.noise / np.maximum(number, 0.1), number > 0
        )

    def otherwise(self, other: Evidence) -> Evidence:
        return Evidence(
            *(np.where(self.number > 0, *pair) for pair in zip(self, other, strict=True))
        )

    def terms(self, so_far: np.ndarray) -> np.ndarray:
        """Split what the mean adds to `so_far` into six terms, as (terms, times, series).

        Three are clear of the noise: seen in several years, seen once, or seen on another kind of
        day. Three are faint: what several years agree on, the rest of them, or one year's.
        """
        gain, is_repeated = (self.mean - so_far) * (self.number > 0), self.number > 1.5
        agreed, most = beyond(gain, self.scatter), _CLEAR * np.sqrt(self.noise)
        size = np.square(np.minimum(np.abs(gain) / (most + 1e-30), 100))
        clear = agreed * (1 - 1 / (1 + size * size * size))
        faint, agreed = (np.clip(x - clear, -most, most) for x in (gain, agreed))
        alike, once = clear * self.is_alike, ~is_repeated
        repeated = (x * is_repeated for x in (agreed, faint - agreed))
        return np.stack([alike * is_repeated, alike * once, clear - alike, *repeated, faint * once])


def weekday_odds(weekday: Evidence, date: Evidence, span: int) -> np.ndarray:
    """Find the log odds that the years agree better by weekday than by date, around each time."""
    has_both = (weekday.number > 1.5) & (date.number > 0)
    first, second = (
        np.log(np.maximum(moving_mean(x.scatter + x.noise, has_both, span), 1e-20))
        for x in (weekday, date)
    )
    return np.nan_to_num(2 * (second - first))


def yearly_terms(
    weekday: Evidence, date: Evidence, odds: np.ndarray, so_far: np.ndarray
) -> np.ndarray:
    """Mix the terms by weekday and by date, according to `weekday_odds`.

    Where one year cannot tell, a seventh term leans the mix one way for the whole series.
    """
    share = expit(odds)
    has_both = (weekday.number > 0) & (date.number > 0)
    is_once = has_both & (weekday.number <= 1.5)
    share = np.where(is_once, np.float32(0.5), np.where(has_both, share, weekday.number > 0))
    first, second = weekday.terms(so_far), date.terms(so_far)
    lean = (first[:3].sum(0) - second[:3].sum(0)) * is_once
    return np.concatenate([second + share * (first - second), lean[None]])


# Gives a stage's strengths, from its name, its terms, the part and the estimate so far.
Strengths = Callable[[str, np.ndarray, Deviations, np.ndarray], np.ndarray]


def fitted_strengths(
    terms: np.ndarray, part: Deviations, so_far: np.ndarray, prior: np.ndarray, repeats: float
) -> np.ndarray:
    """Regress what `so_far` leaves of a part on the terms, starting from `prior`.

    A run of `repeats` neighbouring values counts as one observation.
    """
    used = terms.any(0) & (part.weights > 0)
    x, noise = terms[:, used].astype(float), part.noise[used] + 0.1 * np.median(part.noise)
    size = np.abs(x[:6].sum(0))
    most = 2 * size + 3 * np.sqrt(noise)
    missed = np.clip((part.values - so_far)[used], -most, most)
    weighted = x * (part.weights[used] / (noise + np.square(PEAK_SPREAD * size)) / repeats)
    precision = weighted @ x.T + np.eye(len(x)) / _PRIOR_SPREAD**2
    strengths = prior + np.linalg.solve(precision, weighted @ (missed - prior @ x))
    lean = np.clip(strengths[6:], -strengths[1] / 2, strengths[1] / 2)
    return np.r_[np.clip(strengths[:6], 0, _MAX_STRENGTH), lean * (strengths[1] > 0)]
