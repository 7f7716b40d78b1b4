"""What a forecaster remembers of its series."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fastak.data.series._panel import Panel, spans
from fastak.data.series._season import typical_change
from fastak.data.series._specs import HistorySpec

# Untuned. The least scale, as a share of a series' standard deviation. Any lower, and a series that
# repeats almost exactly would outweigh the others in the loss.
_MIN_SCALE_SHARE = 0.05


@dataclass(frozen=True)
class History:
    """The end of each training series and its scales, which a saved forecaster keeps.

    Attributes:
        rows: Each series' last window, and the rows after it that `fit` was given covariates for.
        keys: Each series' label.
        scales: (series, 2, targets), in the order of `keys`: MASE's divisor, and the size of error
            that training counts as 1.
        ends: The tick of each series' last target in `fit`; None if they are the ends of `rows`.
        common: The deviations that the series share, from `DateEffects.common`.
    """

    rows: pd.DataFrame
    keys: np.ndarray
    scales: np.ndarray
    ends: np.ndarray | None = None
    common: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def of(cls, panel: Panel, spec: HistorySpec, scales: np.ndarray) -> History:
        common = spec.dates.common(spec.dated_rows(panel, scales)) if spec.dates else pd.DataFrame()
        return cls(_last_windows(panel, spec), panel.keys, scales, None, common)

    def moved_to(self, panel: Panel, spec: HistorySpec) -> History:
        """Return the history of a later panel, which still records what `fit` saw."""
        ends = self.fitted_ends(spec).reindex(panel.keys, fill_value=np.iinfo("int64").min)
        later = History.of(panel, spec, self.scales_for(panel, spec))
        settled = self.common[: -spec.dates.margin if spec.dates else 0]
        return replace(later, ends=ends.to_numpy(), common=settled.combine_first(later.common))

    def effects(self, panel: Panel, spec: HistorySpec, *, is_open: bool) -> np.ndarray | None:
        """Estimate the effects of the panel's dates. With `is_open`, its origins end its data."""
        if spec.dates is None:
            return None
        rows = spec.dated_rows(panel, self.scales_for(panel, spec))
        return spec.dates.estimate(rows, self.common, is_open=is_open)

    def fitted_ends(self, spec: HistorySpec) -> pd.Series:
        """Return, by series, the tick of the last target that `fit` was given."""
        if self.ends is not None:
            return pd.Series(self.ends, self.keys)
        panel = spec.panel(self.rows, "x")
        return pd.Series(panel.ticks[np.maximum(panel.lasts, panel.starts[:-1])], panel.keys)

    def scales_for(self, panel: Panel, spec: HistorySpec) -> np.ndarray:
        """Return the scales of a panel's series. A new series' scales come from its rows."""
        places = pd.Index(self.keys).get_indexer(pd.Index(panel.keys))
        found = self.scales[places]
        if (places < 0).any():
            found[places < 0] = scales_of(panel, spec, np.flatnonzero(places < 0))
        return found

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Convert the history to arrays without objects, which are stored without pickling."""
        names = [column for column in self.rows if isinstance(column, str)]
        arrays = {
            "keys": self.keys.astype(str),
            "scales": self.scales,
            "names": np.array(names, str),
            **({} if self.ends is None else {"ends": self.ends}),
        }
        if len(self.common):
            arrays |= {"common": self.common.to_numpy(), "steps": self.common.index.to_numpy()}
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
        keys = arrays["keys"].astype(object)
        common = pd.DataFrame(arrays.get("common"), arrays.get("steps"))
        return cls(pd.DataFrame(columns), keys, arrays["scales"], arrays.get("ends"), common)


def _last_windows(panel: Panel, spec: HistorySpec) -> pd.DataFrame:
    firsts = np.maximum(panel.lasts + 1 - spec.kept, panel.starts[:-1])
    kept = spans(firsts, np.minimum(panel.lasts + spec.last, panel.starts[1:] - 1))
    return panel.frame.take(kept).reset_index(drop=True)


def scales_of(panel: Panel, spec: HistorySpec, chosen: np.ndarray) -> np.ndarray:
    """Compute `History.scales` for the series numbered in `chosen`."""
    targets = panel.targets - (spec.offsets or 0)
    found = np.ones((len(chosen), 2, targets.shape[1]))
    for place, number in enumerate(chosen):
        for column, values in enumerate(targets[panel.starts[number] : panel.starts[number + 1]].T):
            change, known = typical_change(values, spec.season), values[~np.isnan(values)]
            spread = known.std() if len(known) else 0.0
            floor = spread * (_MIN_SCALE_SHARE if spec.many else 1)
            found[place, :, column] = change, max(change, floor)
    return found
