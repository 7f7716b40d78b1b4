"""Figures. matplotlib is optional, and imported only here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastak.tuners._trials import BASELINE, BLEND, Trial

_CURVES = 5


def plot_search(rows: Sequence[Trial], objective: str, direction: str) -> Any:
    """`rows` are best first."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("plot_search needs matplotlib: pip install matplotlib") from None

    figure, (timeline, curves) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    trials = [t for t in rows if t.whole and t.name not in (BASELINE, BLEND)]
    _timeline(timeline, trials, objective, direction)
    for blend in (t for t in rows if t.name == BLEND):
        timeline.plot(blend.ended, blend.scores[objective], "*", markersize=14, label=BLEND)
    for trial in trials[:_CURVES]:
        scores = trial.history.get(f"val_{objective}", [])
        epochs = np.minimum(np.arange(1, len(scores) + 1), trial.epochs)
        origin = f", from {trial.parent}" if trial.parent else ""
        curves.plot(epochs, scores, ".-", label=f"trial {trial.name}{origin}")

    # The baseline is far from the rest, and would squash them together if it were drawn.
    notes = [
        f" (baseline: {t.scores[objective]:.4g})" for t in rows if t.name == BASELINE and t.whole
    ]
    timeline.set(title="Score against time" + "".join(notes), xlabel="seconds", xlim=(0, None))
    curves.set(title="Learning curves of the best trials", xlabel="epoch")
    for axes in (timeline, curves):
        axes.set_ylabel(f"val_{objective}", parse_math=False)
        axes.grid(alpha=0.3)
        if trials:
            axes.legend()
    return figure


def _timeline(axes: Any, trials: list[Trial], objective: str, direction: str) -> None:
    in_turn = sorted(trials, key=lambda trial: trial.ended)
    times, scores = [t.ended for t in in_turn], [t.scores[objective] for t in in_turn]
    best = (np.minimum if direction == "min" else np.maximum).accumulate(scores)
    axes.plot(times, scores, "o", color="0.6", label="trial")
    axes.step(times, best, where="post", label="best so far")
