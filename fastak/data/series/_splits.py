"""Which origins of forecasts are trained on, and which are scored."""

from __future__ import annotations

import math

import numpy as np

from fastak import _checks
from fastak.data._splits import Splitting
from fastak.data.series._origins import with_targets
from fastak.data.series._panel import Panel, spans
from fastak.data.series._specs import HistorySpec

# With many series, every third origin with a short history is trained on, so that the model can
# forecast new series. Set with hourly data in view; more would crowd out the full windows.
_SHORT_HISTORY_STRIDE = 3
# Untuned, weighing a steady score against time and against the rows left to train on: the
# validation origins wanted over all series, and the fewest for each series that has room.
_VALIDATION_ORIGINS, _MIN_ORIGINS = 20_000, 4
# The origins a year before the forecast: their number relative to the origins at the end, the most
# weeks that they span, and the largest share of the training origins that they may cost.
_EARLIER_SHARE, _EARLIER_WEEKS, _MAX_LOST_SHARE = 0.5, 6, 0.25


def training_origins(spec: HistorySpec, panel: Panel, lasts: np.ndarray) -> np.ndarray:
    """Return the origins whose steps all lie at or before their series' entry in `lasts`."""
    starts = panel.starts[:-1]
    rows = spans(starts, lasts - spec.last)
    seen = rows + 1 - starts[panel.series[rows]]
    enough = np.minimum(spec.window, (lasts + 1 - starts - spec.last) // 4)[panel.series[rows]]
    sampled = spec.many & (rows % _SHORT_HISTORY_STRIDE == 0)
    return with_targets(spec, panel, rows[(seen >= enough) | sampled])


def split(
    spec: HistorySpec, panel: Panel, splitting: Splitting, everything: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Hold out the same number of steps from the end of every series, never to be trained on."""
    if splitting.method == "random":
        raise ValueError("split='random' would train a forecaster on its future. Leave it unset.")
    typical = float(np.quantile(panel.lengths, 0.75))
    enough = spec.last + max(_VALIDATION_ORIGINS // len(panel.keys), spec.season, spec.last)
    tail = typical * splitting.fraction if splitting.fraction else min(typical / 5, enough)
    if not splitting.fraction:
        tail = max(tail, min(spec.last + _MIN_ORIGINS - 1, typical / 2))
    cuts = panel.lasts - max(round(tail), spec.last)
    train = training_origins(spec, panel, cuts)
    # A forecast from the first few rows of a series says little of one from its end.
    firsts = np.maximum(cuts, panel.starts[:-1] + panel.lengths // 3)
    scored = with_targets(spec, panel, spans(firsts, panel.lasts - spec.last))
    if len(train) and len(scored):
        return (
            (train, scored) if splitting.fraction else _with_last_year(spec, panel, train, scored)
        )
    _checks.warn(
        f"The {panel.lengths.max()} rows are too few to hold out {spec.last} and train on the "
        "rest, so scores are on the training rows and too good. Pass validation_data."
    )
    return everything, everything


def _with_last_year(
    spec: HistorySpec, panel: Panel, train: np.ndarray, scored: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Also score the origins a year before each series' end, if they have an earlier year too."""
    if spec.dates is None or not spec.has_year:
        return train, scored
    year, series = spec.dates.year, panel.series[train]
    count = min(_EARLIER_SHARE * len(scored) / len(panel.keys), _EARLIER_WEEKS * spec.dates.week)
    distances = np.abs(train - (panel.lasts - year)[series])
    distances[(panel.lengths < 2 * year + spec.dates.margin)[series]] = len(panel.frame)
    earlier, lost = (distances <= count / 2 + extra for extra in (0, spec.last - spec.first))
    if not earlier.any() or lost.mean() > _MAX_LOST_SHARE:
        return train, scored
    return train[~lost], np.union1d(scored, train[earlier])


def thinned(spec: HistorySpec, panel: Panel, origins: np.ndarray, most: float) -> np.ndarray:
    """Keep up to `most` origins, at a stride that visits every phase of the season.

    Where there is room, all series keep the same times, so that their errors can be added up.
    """
    least, season = max(math.ceil(len(origins) / most), 1), spec.season
    stride = next(n for n in range(least, least + season + 1) if math.gcd(n, season) == 1)
    times, places = np.unique(panel.ticks[origins], return_inverse=True)
    kept = origins[(len(times) - 1 - places) % stride == 0]
    has_room = (
        len(times) >= _MIN_ORIGINS * stride and abs(len(kept) * stride / len(origins) - 1) < 0.3
    )
    return kept if spec.many and has_room else origins[::stride]
