"""The threshold on a probability at which a metric of decisions is best."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

_CANDIDATES = 500  # untuned; finer steps only follow the noise


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def _f1(hits: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return _ratio(2 * hits, 2 * hits + errors)


# Each takes the counts of true positives, false positives, false negatives and true negatives, and
# gives the parts whose mean is the metric.
OF_DECISIONS: dict[str, Callable[..., list[np.ndarray]]] = {
    "f1": lambda tp, fp, fn, tn: [_f1(tp, fp + fn)],
    "f1_macro": lambda tp, fp, fn, tn: [_f1(tp, fp + fn), _f1(tn, fp + fn)],
    "accuracy": lambda tp, fp, fn, tn: [_ratio(tp + tn, tp + fp + fn + tn)],
    "balanced_accuracy": lambda tp, fp, fn, tn: [_ratio(tp, tp + fn), _ratio(tn, tn + fp)],
}


def best_threshold(metric: str, truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Return one best threshold for all columns. Ties go to the threshold nearest to 0.5."""
    values = np.unique(np.r_[0, probabilities.ravel().astype("float64"), 1])
    between = (values[:-1] + values[1:]) / 2
    options = np.r_[0.5, between[:: len(between) // _CANDIDATES + 1]].astype("float32")
    parts = []
    for flags, own in zip(truth.T, probabilities.T, strict=True):
        fn, tn = (np.searchsorted(np.sort(own[s]), options, "right") for s in (flags, ~flags))
        parts += OF_DECISIONS[metric](flags.sum() - fn, (~flags).sum() - tn, fn, tn)
    scores = np.ma.masked_invalid(parts).mean(axis=0).filled(0)
    best = options[scores >= scores.max() - 1e-12]
    return float(best[np.abs(best - 0.5).argmin()])
