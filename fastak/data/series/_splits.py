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
# Judgements, which weigh a steady score against time and against the rows left to train on: the
# validation origins wanted over all series, and the fewest for each one that has room.
_VALIDATION_ORIGINS, _MIN_ORIGINS = 20_000, 4


def training_origins(spec: HistorySpec, panel: Panel, lasts: np.ndarray) -> np.ndarray:
    """The origins whose steps all lie at or before their series' entry in `lasts`."""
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
        return train, scored
    _checks.warn(
        f"The {panel.lengths.max()} rows are too few to hold out {spec.last} and train on the "
        "rest, so scores are on the training rows and too good. Pass validation_data."
    )
    return everything, everything


def thinned(origins: np.ndarray, most: float, season: int) -> np.ndarray:
    """At most so many origins, at the smallest stride that visits every phase of the season."""
    least = max(math.ceil(len(origins) / most), 1)
    return origins[:: next(n for n in range(least, least + season + 1) if math.gcd(n, season) == 1)]
