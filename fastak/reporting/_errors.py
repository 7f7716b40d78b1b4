"""The figure of a model's errors on its validation rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak.data import LabelSpec, TargetSpec
from fastak.reporting._figures import new_figure, shortened

_CLASSES, _PANELS, _POINTS = 15, 4, 5000  # the most that stay legible


def plot_errors(
    frames: Sequence[pd.DataFrame], specs: Sequence[TargetSpec], images: Mapping[int, np.ndarray]
) -> Any:
    """Plot a panel for each head or target of `validation_predictions`, with `images` below."""
    panels = [
        (frame, spec, name.removeprefix("actual"))
        for frame, spec in zip(frames, specs, strict=True)
        for name in frame.columns
        if name.startswith("actual")
    ][:_PANELS]
    figure = new_figure(max(5.5 * len(panels), 1.4 * len(images)), 7 if images else 5)
    top, bottom = figure.subfigures(2, height_ratios=(5, 2)) if images else (figure, None)
    for axes, (frame, spec, suffix) in zip(
        top.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        actual, predicted = frame[f"actual{suffix}"], frame[f"predicted{suffix}"]
        axes.set(xlabel="predicted", ylabel="actual")
        if not isinstance(spec, LabelSpec):
            _scatter(axes, actual, predicted, suffix[1:])
        elif spec.form == "multi_label":
            _label_errors(axes, actual, predicted)
        else:
            _confusion(axes, actual, predicted)
    if bottom:
        bottom.suptitle("The largest losses: actual, and predicted")
        _worst(bottom.subplots(1, len(images), squeeze=False)[0], frames[0], images)
    return figure


def _scatter(axes: Any, actual: pd.Series, predicted: pd.Series, name: str) -> None:
    some = slice(None, None, len(actual) // _POINTS + 1)
    axes.plot(predicted.iloc[some], actual.iloc[some], ".", alpha=0.4)
    axes.axline((actual.mean(),) * 2, slope=1, color="0.3", linewidth=1)
    error = np.sqrt(np.square(actual.astype("float64") - predicted).mean())
    axes.set_title(f"{shortened(name, 30)} RMSE {error:.4g}".strip(), parse_math=False)


def _confusion(axes: Any, actual: pd.Series, predicted: pd.Series) -> None:
    """Draw a confusion matrix. With many classes, show only those with the most errors."""
    codes, labels = pd.factorize(pd.concat([actual, predicted]), sort=True, use_na_sentinel=False)
    pairs = codes.reshape(2, -1)
    is_wrong = pairs[0] != pairs[1]
    errors = np.bincount(pairs[:, is_wrong].ravel(), minlength=len(labels))
    shown = np.sort(np.argsort(-errors, kind="stable")[:_CLASSES])
    counts = (pairs[0] == shown[:, None]).astype("int64") @ (pairs[1][:, None] == shown)
    names = [shortened(labels[number]) for number in shown]
    _matrix(axes, counts, names, names)
    note = f"\nThe {len(shown)} most confused classes" * (len(shown) < len(labels))
    axes.set_title(f"{is_wrong.sum():,} of {len(is_wrong):,} rows are wrong{note}")


def _label_errors(axes: Any, actual: pd.Series, predicted: pd.Series) -> None:
    pairs = [(set(a), set(p)) for a, p in zip(actual, predicted, strict=True)]
    kinds = {
        "found": [label for a, p in pairs for label in a & p],
        "missed": [label for a, p in pairs for label in a - p],
        "wrongly given": [label for a, p in pairs for label in p - a],
    }
    counts = pd.DataFrame({kind: pd.Series(own).value_counts() for kind, own in kinds.items()})
    counts = counts.fillna(0).astype("int64").sort_values(["missed", "wrongly given"])[::-1]
    counts = counts.head(_CLASSES)
    _matrix(axes, counts.to_numpy(), list(map(shortened, counts.index)), list(kinds))
    axes.set(title="Rows by label", xlabel="", ylabel="")


def _matrix(axes: Any, counts: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> None:
    shades = np.sqrt(counts / counts.max(initial=1))
    axes.imshow(shades, cmap="Blues", vmin=0, vmax=1)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    axes.set_xticks(range(len(columns)), columns, parse_math=False, rotation=45, ha="right")
    for row, column in np.argwhere(counts):
        colour = "white" if shades[row, column] > 0.6 else "black"
        axes.text(column, row, counts[row, column], color=colour, ha="center", va="center", size=8)


def _worst(panels: Sequence[Any], frame: pd.DataFrame, images: Mapping[int, np.ndarray]) -> None:
    columns = [frame.filter(regex=f"^{name}").iloc[:, 0] for name in ("actual", "predicted")]
    for axes, (row, image) in zip(panels, images.items(), strict=True):
        pixels = np.atleast_3d(image).astype("float32")
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
        axes.imshow((pixels - pixels.min()) / (np.ptp(pixels) or 1), cmap="gray")
        lines = [f"row {row}", *(shortened(column.get(row)) for column in columns)]
        axes.set_title("\n".join(lines), size=8, parse_math=False)
        axes.set_axis_off()
