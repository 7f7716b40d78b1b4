"""How much each row counts in training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastak.data.columns._arrays import as_numbers
from fastak.data.specs._base import TargetSpec
from fastak.data.specs._targets import LabelSpec

Targets = Sequence[tuple[TargetSpec, np.ndarray]]


def row_weights(
    targets: Targets,
    usable: np.ndarray,
    class_weight: Any,
    sample_weight: Any,
) -> np.ndarray:
    """Return a weight for each row, 1 on average so that the step size does not change."""
    weights = np.ones(len(usable))
    if sample_weight is not None:
        given = as_numbers(sample_weight, "sample_weight")
        if given.size != len(usable) or len(given) != len(usable):
            raise ValueError(
                f"sample_weight must have one entry for each of the {len(usable)} rows, "
                f"but has shape {given.shape}."
            )
        weights *= given.reshape(-1)
    if class_weight is not None:
        weights *= _class_weights(targets, class_weight)
    if (weights < 0).any() or not np.isfinite(weights).all() or not weights[usable].any():
        raise ValueError("The weights must be finite, not negative, and not all zero.")
    return (weights / weights[usable].mean()).astype("float32")


def _class_weights(targets: Targets, class_weight: Any) -> np.ndarray:
    """Return each row's class weight. A row without a class gets the other rows' mean."""
    labelled = [
        (spec, column)
        for spec, column in targets
        if isinstance(spec, LabelSpec) and spec.form != "multi_label"
    ]
    if len(labelled) != 1:
        raise ValueError(
            "class_weight needs exactly one head that gives each row one class, but there are "
            f"{len(labelled)}. Use sample_weight."
        )
    spec, column = labelled[0]
    ids = column[is_known := ~np.isnan(column)].astype("int64")
    if isinstance(class_weight, Mapping):
        table = np.ones(spec.width)
        for label, weight in class_weight.items():
            table[spec.index(label, "class_weight")] = weight
    elif isinstance(class_weight, str) and class_weight == "balanced":
        table = 1 / np.bincount(ids).clip(1)
    else:
        raise ValueError(f"class_weight must be a dict or 'balanced', but is {class_weight!r}.")
    weights = np.full(len(column), table[ids].mean())
    weights[is_known] = table[ids]
    return weights
