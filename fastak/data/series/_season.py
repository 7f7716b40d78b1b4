"""What the series' own past tells: their season, and the size of a typical change."""

from __future__ import annotations

import numpy as np

# These are all judgements. The first two bound the time that detection takes.
_MAX_SEASON = 400  # covers a year of days
_SAMPLE_VALUES = 60_000
# A dip counts if it has this share of the deepest one's depth. Higher would pass over a season for
# one of its multiples, and lower would settle for a weak, short one.
_MIN_DIP_SHARE = 0.6


def detect_season(series: list[np.ndarray]) -> int:
    """The shortest lag after which the values come back clearly closer; 1 if there is none.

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
    # Of the lags in that dip, the true one is also the best at its multiples, which tell more.
    near = np.arange(lag, min(lag + lag // 2, max_lag) + 1)
    multiples = np.arange(1, min(max_lag // near[-1], 4) + 1)
    return int(
        near[np.nan_to_num(distances, nan=np.inf)[near[:, None] * multiples].sum(1).argmin()]
    )


def typical_change(values: np.ndarray, season: int) -> float:
    """MASE's divisor: the mean absolute change over a season, or the next best thing above 0."""
    for lag in (season, 1):
        if (found := _mean(np.abs(values[lag:] - values[:-lag]))) > 1e-7 * _mean(np.abs(values)):
            return found
    return found if (found := _mean(np.abs(values))) > 0 else 1.0


def _detrended(values: np.ndarray) -> np.ndarray:
    """The values in units of a typical change, less the trend, which favours shorter lags."""
    known = np.flatnonzero(~np.isnan(values))
    slope = np.polyfit(known, values[known], 1)[0] if len(known) > 2 else 0.0
    return np.round((values - slope * np.arange(len(values))) / typical_change(values, 1), 6)


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
