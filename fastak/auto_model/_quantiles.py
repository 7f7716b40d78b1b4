"""A regressor's quantiles: its prediction, plus the quantiles of its errors on rows like it.

The validation rows are grouped by their predictions, since large values tend to have large errors.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_GROUP_ROWS, _MAX_GROUPS = 150, 10  # judgements: a tail of a tenth then has 15 rows


def fit(
    levels: Sequence[float], actual: np.ndarray, predicted: np.ndarray, shift: np.ndarray | None
) -> list[dict[str, Any]]:
    """For each target, as JSON: its groups' typical predictions, and their errors at each level.

    A target that is never negative also gets a `floor` for its quantiles: 0, less the `shift` that
    was subtracted from both arrays.
    """
    found, zeros = [], np.zeros(actual.shape[1]) if shift is None else -shift
    for truth, own, zero in zip(actual.T, predicted.T.astype("float64"), zeros, strict=True):
        count = np.clip(len(own) // _GROUP_ROWS, 1, _MAX_GROUPS)
        edges = np.quantile(own, np.arange(1, count) / count)
        groups = np.searchsorted(edges, own)
        masks = [groups == number for number in np.unique(groups)]
        # With this method a further row lies below a level with just that chance.
        errors = [np.quantile((truth - own)[rows], levels, method="weibull") for rows in masks]
        centres = [float(np.median(own[rows])) for rows in masks]
        floor = {"floor": float(zero)} if truth.min() >= zero else {}
        found.append({"centres": centres, "errors": np.transpose(errors).tolist(), **floor})
    return found


def around(predicted: np.ndarray, fitted: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """The quantiles as (rows, targets, levels)."""
    errors = [
        [np.interp(column, own["centres"], level) for level in own["errors"]]
        for column, own in zip(predicted.T, fitted, strict=True)
    ]
    floors = [[own.get("floor", -np.inf)] for own in fitted]
    return np.sort(predicted[..., None] + np.transpose(errors, (2, 0, 1)), axis=-1).clip(floors)
