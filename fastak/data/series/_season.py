"""Finds the seasons of series, and the size of a typical change."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

# All untuned. `_MAX_SEASON` and `_SAMPLE_VALUES` bound the time that detection takes.
_MAX_SEASON = 400  # covers a year of days
_SAMPLE_VALUES = 60_000
# A dip counts if it has this share of the deepest one's depth. Higher would pass over a season for
# one of its multiples, and lower would settle for a weak, short one.
_MIN_DIP_SHARE = 0.6
_MAX_TESTED = 500  # series
_USUAL_SEASONS = (4, 5, 7, 12, 24, 52)  # to guess from, without a calendar
_MULTIPLES = (2, 3, 7)  # of a season, that may be a second season
_MIN_CYCLES = 4  # for a season to take the place of the calendar's
_CALENDAR_EVIDENCE, _GUESS_EVIDENCE = 3.5, 6  # in standard errors


def seasons_of(series: list[np.ndarray], days: float | None) -> list[int]:
    """Find the seasons, the shortest first. `days` is the length of a step, if times are dates.

    Dates always have the shortest season of their calendar, unless the data shows another.
    """
    sample = [values[-10 * _MAX_SEASON :] for values in series[:: len(series) // _MAX_TESTED + 1]]
    found: list[int] = []
    longest, calendar = max(map(len, series)), _of_calendar(days) if days else []
    for season in calendar:
        if _evidence(sample, season, found[-1] if found else 1) > _CALENDAR_EVIDENCE:
            found.append(season)
    if found:
        return found
    if (season := detect_season(series)) == 1 and not days:
        season = _likeliest(sample, _USUAL_SEASONS, 1)
    if calendar and longest > calendar[0] and not 1 < season <= longest / _MIN_CYCLES:
        return calendar[:1]
    longer = _likeliest(sample, [n * season for n in _MULTIPLES], season) if season > 1 else 1
    return [n for n in (season, longer) if n > 1]


def _likeliest(series: list[np.ndarray], guesses: Sequence[int], within: int) -> int:
    """Return the guess with the most evidence, if that is enough, and otherwise 1."""
    evidence = {n: _evidence(series, n, within) for n in guesses if n <= _MAX_SEASON}
    return max(
        (n for n in evidence if evidence[n] > _GUESS_EVIDENCE), key=evidence.__getitem__, default=1
    )


def _of_calendar(days: float) -> list[int]:
    """Return the steps in a day and in a week, or for steps of a week or more, in a year."""
    counts = [cycle / days for cycle in ((1, 7) if days < 7 else (365.25,))]
    return [
        round(n) for n in counts if 2 <= round(n) <= _MAX_SEASON and abs(n / round(n) - 1) < 0.01
    ]


def _evidence(series: list[np.ndarray], season: int, within: int) -> float:
    """Measure in standard errors how far a season's phases explain the changes beyond chance.

    What the shorter season `within` explains is subtracted first.
    """
    scores = []
    for values in series:
        times = np.flatnonzero(~np.isnan(changes := np.diff(values)))
        rest = changes[times] - _phase_means(changes[times], times % within)
        count, extra = len(times) - within, len(np.unique(times % season)) - within
        if len(times) >= 1.9 * season and extra > 0 and rest.any():
            share = np.square(_phase_means(rest, times % season)).sum() / np.square(rest).sum()
            chance = extra / count  # the mean of a beta distribution, whose variance follows
            scores.append((share - chance) / np.sqrt(2 * chance * (1 - chance) / (count + 2)))
    return float(np.sum(scores) / np.sqrt(max(len(scores), 1)))


def _phase_means(values: np.ndarray, phases: np.ndarray) -> np.ndarray:
    return (np.bincount(phases, values) / np.maximum(np.bincount(phases), 1))[phases]


def detect_season(series: list[np.ndarray]) -> int:
    """Find the shortest lag after which the values come back clearly closer; 1 if none.

    Each of `series` is one vector, with NaN for missing values.
    """
    longest = sorted(series, key=len, reverse=True)[: max(len(series) // 2, 1)]
    max_lag = min(len(longest[-1]) // 2 - 1, _MAX_SEASON)
    sample = [values[-10 * _MAX_SEASON :] for values in longest[:: len(longest) // 100 + 1]]
    sample = sample[: max(_SAMPLE_VALUES // len(sample[0]), 7)]
    if max_lag < 3:
        return 1
    padding = np.full(max_lag, np.nan)
    joined = np.concatenate([np.r_[_detrended(values), padding] for values in sample])
    distances = np.array(
        [0.0, *(_mean(np.abs(joined[k:] - joined[:-k])) for k in range(1, max_lag + 1))]
    )
    farthest = np.fmax.accumulate(distances)
    # A lag counts if the distance has fallen there by more than chance would have it.
    chance = np.clip(5 / np.sqrt(np.isfinite(joined).sum() + 1), 0.05, 0.6)
    depths = np.nan_to_num(1 - distances / np.maximum(farthest, 1e-30))
    depths[:2] = 0
    if depths.max() <= chance or not distances.any():
        return 1
    lag = int(np.argmax(depths >= max(_MIN_DIP_SHARE * depths.max(), chance)))
    # Of the lags in that dip, the true season is also the best at its multiples, which tell more.
    near = np.arange(lag, min(lag + lag // 2, max_lag) + 1)
    multiples = np.arange(1, min(max_lag // near[-1], 4) + 1)
    return int(
        near[np.nan_to_num(distances, nan=np.inf)[near[:, None] * multiples].sum(1).argmin()]
    )


def typical_change(values: np.ndarray, season: int) -> float:
    """Return MASE's divisor, the mean absolute change over a season, or a fallback above 0."""
    for lag in (season, 1):
        if (found := _mean(np.abs(values[lag:] - values[:-lag]))) > 1e-7 * _mean(np.abs(values)):
            return found
    return found if (found := _mean(np.abs(values))) > 0 else 1.0


def _detrended(values: np.ndarray) -> np.ndarray:
    """Scale the values by a typical change, and remove the trend, which favours shorter lags."""
    known = np.flatnonzero(~np.isnan(values))
    slope = np.polyfit(known, values[known], 1)[0] if len(known) > 2 else 0.0
    return np.round((values - slope * np.arange(len(values))) / typical_change(values, 1), 6)


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
