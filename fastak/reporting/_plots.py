"""Figures of a search and of a forecast."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak._records import Trial
from fastak.data.series import Origins, events_of
from fastak.reporting._figures import new_figure, shortened

_CURVES = 5
_PANELS, _NAMED_EVENTS = 6, 6
_NAMED = 15  # this many of the best trials are labelled with their family as well as their number


def plot_search(rows: Sequence[Trial], objective: str, direction: str) -> Any:
    """Plot score against time, and any curves of the best trials. `rows` are best first."""
    trials = [t for t in rows if t.is_complete and t.values is not None]
    has_curves = any(len(t.history.get(f"val_{objective}", ())) > 1 for t in trials[:_CURVES])
    figure = new_figure(11 if has_curves else 7, 4)
    timeline, *curves = figure.subplots(1, 1 + has_curves, squeeze=False)[0]
    _timeline(timeline, trials, objective, direction)
    for row in (t for t in rows[:1] if t not in trials):
        timeline.plot(row.ended, row.scores[objective], "*", markersize=14, label=row.name)
    # The baseline is far from the rest, and would squash them together if it were drawn.
    notes = [f"\n{t.name}: {t.scores[objective]:.4g}" for t in rows if t.is_baseline and t.scores]
    timeline.set(title="Score against time" + "".join(notes[:1]), xlabel="seconds", xlim=(0, None))
    for axes in curves:
        _curves(axes, trials[:_CURVES], objective)
    for axes in (timeline, *curves):
        axes.set_ylabel(shortened(f"val_{objective}", 36), parse_math=False)
        axes.grid(alpha=0.3)
        axes.legend()
    return figure


def _curves(axes: Any, trials: Sequence[Trial], objective: str) -> None:
    axes.set(title="Learning curves of the best trials", xlabel="epoch")
    for number, trial in enumerate(trials):
        scores = trial.history.get(f"val_{objective}", [])
        epochs = np.minimum(np.arange(1, len(scores) + 1), trial.epochs)
        words = f"trial {trial.name}", trial.family, trial.parent and f"from {trial.parent}"
        style = {"color": f"C{number}", "label": ", ".join(filter(None, words))}
        if trial.gradient_free:  # it has no curve, only a level to compare with
            axes.axhline(trial.scores[objective], linestyle="--", linewidth=1, **style)
        else:
            axes.plot(epochs, scores, ".-", **style)


def plot_forecast(
    origins: Origins, values: np.ndarray, quantiles: np.ndarray, levels: Sequence[float]
) -> Any:
    """Plot one panel for each series and target, up to `_PANELS`."""
    spec, panel, form = origins.spec, origins.panel, origins.spec.format
    pairs = list(itertools.islice(np.ndindex(len(origins.rows), len(form.targets)), _PANELS))
    grid = (figure := new_figure(10, 1 + 2 * len(pairs))).subplots(len(pairs), squeeze=False)
    for axes, (number, target) in zip(grid[:, 0], pairs, strict=True):
        row = origins.rows[number]
        series = panel.series[row]
        past = slice(
            max(row - max(5 * spec.last, 3 * spec.season, 50), panel.starts[series]), row + 1
        )
        steps = origins.covered[number]
        times = form.clock.times(panel.ticks[row] + spec.ahead[steps] * form.clock.step)
        axes.plot(form.clock.times(panel.ticks[past]), panel.targets[past, target], label="history")
        axes.plot(times, values[number, steps, target], ".-", color="C1", label="forecast")
        if levels:
            low, high = quantiles[number, steps, target][:, [0, -1]].T
            band = f"{levels[0]:.0%} to {levels[-1]:.0%}"
            axes.fill_between(times, low, high, color="C1", alpha=0.25, label=band)
        _mark(axes, events_of(origins, number, past.start), panel.ticks[row], form)
        title = "".join(f", {c} {found[series]}" for c, found in form.labels(panel.keys).items())
        axes.set_title(shortened(form.targets[target] + title, 80), parse_math=False)
        axes.grid(alpha=0.3)
    entries = {
        label: handle
        for axes in grid[:, 0]
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    for text in grid[0, 0].legend(entries.values(), entries, loc="upper left", ncols=2).get_texts():
        text.set_parse_math(False)
    return figure


def _mark(axes: Any, events: pd.DataFrame, origin: int, form: Any) -> None:
    """Draw a line at each holiday and event, and label the future ones where there is room."""
    for number, (kind, own) in enumerate(events.groupby("kind", sort=False), 2):
        style = {"color": f"C{number}", "linestyle": ":", "linewidth": 1, "label": kind}
        times = form.clock.times(own["tick"].to_numpy())
        axes.vlines(times, 0, 1, transform=axes.get_xaxis_transform(), **style)
    coming = events[(events["tick"] > origin) & (events["name"] != "")]
    coming = coming.drop_duplicates("name").drop_duplicates("tick")[:_NAMED_EVENTS]
    for time, name in zip(form.clock.times(coming["tick"].to_numpy()), coming["name"], strict=True):
        style = {"rotation": 90, "size": 7, "ha": "right", "va": "top", "parse_math": False}
        axes.text(time, 0.98, name[:24], transform=axes.get_xaxis_transform(), **style)


def _timeline(axes: Any, trials: list[Trial], objective: str, direction: str) -> None:
    in_turn = sorted(trials, key=lambda trial: trial.ended)
    times, scores = [t.ended for t in in_turn], [t.scores[objective] for t in in_turn]
    best = (np.minimum if direction == "min" else np.maximum).accumulate(scores)
    axes.plot(times, scores, "o", color="0.6", label="trial")
    for trial, place in zip(in_turn, zip(times, scores, strict=True), strict=True):
        name = f"{trial.name} {trial.family}" if trial in trials[:_NAMED] else trial.name
        axes.annotate(name.strip(), place, (3, 3), textcoords="offset points", size=7)
    axes.step(times, best, where="post", label="best so far")
