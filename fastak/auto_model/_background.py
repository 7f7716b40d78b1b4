"""Synthetic rows with the distribution of each column of a table, as background for explanations.

Each value stands for at least five rows, and categories are hashes. The values are combined by a
Gaussian copula, which keeps the columns' correlations and nothing else of any row.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from fastak.data import Dataset, TableSpec
from fastak.layers import hashes_of

_ROWS, _MIN_ROWS_A_VALUE, _SAMPLE_NUMBERS = 64, 5, 500_000
_PARTS = ("numbers", "wide_numbers", "dates", "categories")


def background_of(dataset: Dataset) -> dict[str, np.ndarray]:
    """Make the background rows, by the name of the table's part. Other kinds of data get none."""
    spec, *others = dataset.specs.inputs
    if others or not isinstance(spec, TableSpec):
        return {}
    rng, rows = np.random.default_rng(0), dataset.unsplit().folds[0].train
    most = np.clip(_SAMPLE_NUMBERS // len(spec.columns), _ROWS * _MIN_ROWS_A_VALUE, 100 * _ROWS)
    count = int(np.clip(len(rows) // _MIN_ROWS_A_VALUE, 1, _ROWS))
    rows = np.sort(rng.choice(rows, min(len(rows), most) // count * count, replace=False))
    background, mixing = {}, rng.normal(size=(count, len(rows)))
    for part in (part for part in _PARTS if part in spec.parts):
        (values,) = dataset.source.take(rows, f"x0{part}").values()
        values = hashes_of(values) if part == "categories" else values
        ranks = pd.DataFrame(values if values.ndim == 2 else values[..., 0]).rank(
            na_option="bottom"
        )
        scores = special.ndtri(ranks.to_numpy() / (len(rows) + 1))
        places = (mixing @ (scores - scores.mean(axis=0))).argsort(axis=0).argsort(axis=0)
        background[part] = _typical(values, count)[places, np.arange(values.shape[1])]
    return background


def _typical(values: np.ndarray, count: int) -> np.ndarray:
    """Summarise each column as `count` groups of neighbouring values.

    A group gives its median if enough rows share that value. Otherwise it gives its mean, or for a
    category a hash that no model knows.
    """
    groups = np.sort(values, axis=0).reshape(count, -1, *values.shape[1:])
    medians = groups[:, groups.shape[1] // 2]
    is_shared = (groups == medians[:, None]).sum(axis=1) >= _MIN_ROWS_A_VALUE
    if values.dtype.kind == "i":
        return np.where(is_shared, medians, 1)
    means = np.nansum(groups, axis=1, dtype="float64") / (groups == groups).sum(axis=1).clip(1)
    return np.where(is_shared | np.isnan(medians), medians, means).astype("float32")
