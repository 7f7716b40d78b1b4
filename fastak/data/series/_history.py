"""What a forecaster remembers of its series."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastak.data.series._panel import Panel, spans
from fastak.data.series._season import typical_change
from fastak.data.series._specs import HistorySpec

# Of a series' standard deviation. A judgement: any lower, and a series that repeats almost exactly
# would outweigh the others in the loss.
_MIN_SCALE_SHARE = 0.05


@dataclass(frozen=True)
class History:
    """The end of each training series and its scales, which a saved forecaster keeps.

    Attributes:
        rows: Each series' last window, and the rows after it that `fit` was given covariates for.
        keys: Each series' label.
        scales: (series, 2, targets), in the order of `keys`: MASE's divisor, and the size of error
            that training counts as 1.
    """

    rows: pd.DataFrame
    keys: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, panel: Panel, spec: HistorySpec) -> History:
        firsts = np.maximum(panel.lasts + 1 - spec.window, panel.starts[:-1])
        kept = spans(firsts, np.minimum(panel.lasts + spec.last, panel.starts[1:] - 1))
        scales = _scales(panel, spec, np.arange(len(panel.keys)))
        return cls(panel.frame.take(kept).reset_index(drop=True), panel.keys, scales)

    def scales_for(self, panel: Panel, spec: HistorySpec) -> np.ndarray:
        """The scales of a panel's series. One that training did not see gets them from its rows."""
        places = pd.Index(self.keys).get_indexer(pd.Index(panel.keys))
        found = self.scales[places]
        if (places < 0).any():
            found[places < 0] = _scales(panel, spec, np.flatnonzero(places < 0))
        return found

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The history as arrays that hold no objects, so that they are stored without pickling."""
        names = [column for column in self.rows if isinstance(column, str)]
        arrays = {
            "keys": self.keys.astype(str),
            "scales": self.scales,
            "names": np.array(names, str),
        }
        for column, series in self.rows.items():
            stem = f"covariate_{names.index(column)}" if column in names else f"column_{column}"
            if series.dtype.kind in "biufM":
                arrays[stem] = series.to_numpy()
            else:
                arrays[stem], strings = pd.factorize(series)
                arrays[f"strings_{stem}"] = np.array(list(strings), str)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> History:
        columns = {}
        for stem, values in arrays.items():
            kind, _, number = stem.partition("_")
            if f"strings_{stem}" in arrays:
                values = np.array([*arrays[f"strings_{stem}"].tolist(), None], object)[values]
            if kind in ("column", "covariate"):
                label = int(number) if kind == "column" else str(arrays["names"][int(number)])
                columns[label] = pd.Series(values, dtype=values.dtype)
        return cls(pd.DataFrame(columns), arrays["keys"].astype(object), arrays["scales"])


def _scales(panel: Panel, spec: HistorySpec, chosen: np.ndarray) -> np.ndarray:
    targets = panel.targets - (spec.offsets or 0)
    found = np.ones((len(chosen), 2, targets.shape[1]))
    for place, number in enumerate(chosen):
        for column, values in enumerate(targets[panel.starts[number] : panel.starts[number + 1]].T):
            change, known = typical_change(values, spec.season), values[~np.isnan(values)]
            spread = known.std() if len(known) else 0.0
            floor = spread * (_MIN_SCALE_SHARE if spec.many else 1)
            found[place, :, column] = change, max(change, floor)
    return found
