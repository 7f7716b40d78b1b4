"""The figures of Shapley values."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fastak.reporting._figures import new_figure, shortened

_BARS, _PANELS, _CATEGORIES = 12, 9, 8  # the most that stay legible


def plot_explanation(values: pd.DataFrame, cells: pd.DataFrame) -> Any:
    """Plot what `explain` gave, whose last column is the base, for the rows in `cells`."""
    ranked = values[cells.columns].abs().mean().sort_values(ascending=False, kind="stable").index
    if len(values) == 1:
        return _reasons(values.iloc[0][ranked], cells.iloc[0], values.iloc[0, -1])
    names = ranked[:_PANELS]
    across, down = min(len(names), 3), -(-len(names) // 3)
    figure = new_figure(4 * across, 3.2 * down)
    for number, name in enumerate(names):
        axes = figure.add_subplot(down, across, number + 1, sharey=next(iter(figure.axes), None))
        _effects(axes, cells[name], values[name].to_numpy())
        axes.set_title(shortened(name, 36), parse_math=False)
        axes.set_ylabel("effect" * (number % across == 0))
    return figure


def _reasons(effects: pd.Series, cells: pd.Series, base: Any) -> Any:
    bars = list(effects[:_BARS])
    labels = [f"{shortened(name, 28)} = {shortened(cells[name])}" for name in effects.index[:_BARS]]
    if len(rest := effects[_BARS:]):
        bars, labels = [*bars, rest.sum()], [*labels, f"{len(rest)} other column(s)"]
    axes = (figure := new_figure(8, 1.2 + 0.35 * len(bars))).subplots()
    drawn = axes.barh(range(len(bars)), bars, color=["C3" if bar > 0 else "C0" for bar in bars])
    axes.bar_label(drawn, [f"{bar:+.3g}" for bar in bars], padding=3, size=8)
    axes.set_yticks(range(len(bars)), labels, parse_math=False)
    axes.use_sticky_edges = False
    axes.margins(x=0.2, y=0.02)
    axes.invert_yaxis()
    axes.axvline(0, color="0.3", linewidth=1)
    axes.set(title=f"From {base:.4g} to {base + effects.sum():.4g}", xlabel="effect")
    return figure


def _effects(axes: Any, cells: pd.Series, effects: np.ndarray) -> None:
    axes.axhline(0, color="0.3", linewidth=1)
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        axes.plot(cells, effects, ".", alpha=0.5)
        if (gaps := cells.isna().to_numpy()).any():
            style = {"transform": axes.get_yaxis_transform(), "color": "0.5", "label": "missing"}
            axes.plot(np.full(gaps.sum(), 0.01), effects[gaps], "x", **style)
            axes.legend()
        axes.tick_params(axis="x", labelrotation=30)
        return
    texts = cells.astype(object).fillna("missing")
    common = pd.Index(texts.value_counts().index[:_CATEGORIES])
    places = common.get_indexer(pd.Index(texts)) % (len(common) + 1)
    axes.plot(places + np.random.default_rng(0).uniform(-0.2, 0.2, len(places)), effects, ".")
    labels = [*map(shortened, common), "others"][: places.max() + 1]
    axes.set_xticks(range(len(labels)), labels, parse_math=False, rotation=30, ha="right")
