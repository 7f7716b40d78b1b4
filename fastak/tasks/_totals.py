"""A forecaster's tables by group: its series' forecasts added up, and the scores of those sums."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from keras import ops

from fastak.blocks import added_up
from fastak.data.series import TOTAL, ForecastSpec, Origins, groups_of, numbered, typical_change
from fastak.layers import peak_spread
from fastak.tasks._backtest import quantile_columns
from fastak.training import Scorer


class Totals:
    """Adds up the forecasts from some origins, in the groups that `by` names.

    Args:
        calibration: What the model's head learned from its validation errors.
        inputs, outputs: The model's inputs and outputs at the origins.
    """

    def __init__(
        self,
        origins: Origins,
        spec: ForecastSpec,
        calibration: Mapping[str, Any],
        by: Sequence[str],
        inputs: Sequence[Any],
        outputs: np.ndarray,
    ) -> None:
        if spec.quantiles and origins.spec.many and "totals" not in calibration:
            raise ValueError(
                "This model was saved without the calibration that the bands of totals need. Call "
                "retrain, or add up the rows of predict() to have totals without bands."
            )
        self._origins, self._spec = origins, spec
        self._calibration = {"totals": {}, **calibration}
        self._groups = groups_of(origins.spec, origins.panel, by)
        self._series = origins.panel.series[origins.rows]
        self._codes = numbered(self._groups)[self._series]
        self._point, self._quantiles = spec.split(spec.restore(outputs))
        self._peaks = np.zeros_like(self._point)
        if "peaks" in calibration:
            effects = dict(zip(origins.spec.parts, inputs, strict=True))["date_effects"][:]
            self._peaks = ops.convert_to_numpy(
                peak_spread(self._point, effects, **calibration["peaks"])
            )

    def forecast(self) -> pd.DataFrame:
        """Tabulate the sums for each group and time, without the series that ended long before."""
        origins, form = self._origins, self._origins.spec.format
        ticks = origins.panel.ticks[origins.rows, None] + origins.spec.ahead * form.clock.step
        has_past = origins.panel.lengths[self._series] > 0
        latest = ticks[has_past][ticks[has_past, 0].argmax()] if has_past.any() else ticks[0]
        wanted = origins.covered & np.isin(ticks, latest)
        reach, goes_on = wanted.sum(1), has_past & (ticks[:, -1] >= latest[0])
        if (short := goes_on & (reach < reach.max())).any():
            key = origins.panel.keys[self._series[short.argmax()]]
            raise ValueError(
                f"A total needs all its series at the same times, but the forecast of {key!r} has "
                f"only {reach[short][0]} of the {reach.max()} latest. Bring it up to date with "
                "update or future; or if a time without a row means 0, fit with fill_gaps=0."
            )
        rows = np.nonzero(wanted)[0]
        sums = numbered(pd.DataFrame({"group": self._codes[rows], "tick": ticks[wanted]}))
        totals, firsts = self._added(wanted, sums), np.unique(sums, return_index=True)[1]
        table = self._groups.take(self._series[rows[firsts]]).reset_index(drop=True)
        table[form.times[0].name] = form.clock.times(ticks[wanted][firsts])
        for index, name in enumerate(form.targets):
            bands = quantile_columns(name, totals[:, index, 1:], self._spec)
            table = table.assign(**{name: totals[:, index, 0]}, **bands)
        return table

    def scores(self, scorer: Scorer) -> pd.DataFrame:
        """Score each group's sums. `in_band` is the share within the outermost quantiles."""
        origins, spec, actual = self._origins, self._spec, self._origins.actual()
        ticks = origins.panel.ticks[origins.rows]
        sums = numbered(pd.DataFrame({"group": self._codes, "tick": ticks}))
        totals, firsts = self._added(slice(None), sums), np.unique(sums, return_index=True)[1]
        summed = np.zeros(totals.shape[:-1])
        np.add.at(summed, sums, actual)  # a sum with an unknown part is unknown
        panel, scores = origins.panel, {}
        keys: Any = [numbered(self._groups)[panel.series], panel.ticks]
        values: Any = pd.DataFrame(panel.targets).groupby(keys).sum(min_count=1)
        for code, places in pd.Series(firsts).groupby(self._codes[firsts]).indices.items():
            own, forecast = summed[places], totals[places]
            if np.isnan(own).all():
                continue
            scale = [typical_change(x, origins.spec.season) for x in values.loc[code].to_numpy().T]
            shift = np.array(spec.offsets or [0])
            targets = np.concatenate([own - shift, np.tile(scale, (len(own), 2, 1))], axis=1)
            label = tuple(self._groups.iloc[self._series[firsts[places[0]]]]) or (TOTAL,)
            scores[label] = scorer([targets], [forecast - shift[:, None]])
            if len(spec.quantiles) > 1:
                inside = (forecast[..., 1] <= own) & (own <= forecast[..., -1])
                scores[label]["in_band"] = inside[~np.isnan(own)].mean()
        index = pd.MultiIndex.from_tuples(list(scores), names=list(self._groups) or [TOTAL])
        return pd.DataFrame(
            list(scores.values()), index if index.nlevels > 1 else index.get_level_values(0)
        )

    def _added(self, taken: Any, sums: np.ndarray) -> np.ndarray:
        forecasts = self._point[taken], self._quantiles[taken]
        by = list(self._groups.columns) or [TOTAL]
        return added_up(self._spec, self._calibration, by, sums, forecasts, self._peaks[taken])
