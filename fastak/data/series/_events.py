"""The holidays and events around a forecast, for its plot."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fastak.data.series._origins import Origins

_MAX_SHARE = 0.3  # untuned; the share of rows on which a covariate may be unusual, to be an event


def events_of(origins: Origins, number: int, first_row: int) -> pd.DataFrame:
    """List each event's `tick`, `kind` and `name`, from `first_row` to one forecast's end.

    An event is a value of a known flag or category, other than the one that it nearly always has.
    """
    spec, panel, row = origins.spec, origins.panel, origins.rows[number]
    rows = panel.frame[slice(*panel.starts[panel.series[row] :][:2])].loc[: row + spec.last]
    ticks, events = panel.ticks[first_row : rows.index[-1] + 1], []
    if spec.holidays:
        times = spec.format.dates(ticks)
        listed = spec.holidays.around(times).sort_values("is_off", ascending=False, kind="stable")
        days = listed["day"].to_numpy("datetime64[D]")
        places = np.searchsorted(times.astype("datetime64[D]"), days)
        inside = (days >= times[0].astype("datetime64[D]")) & (places < len(times))
        named = zip(ticks[places[inside]], listed["name"][inside], strict=True)
        events += [(tick, "holiday", name) for tick, name in named]
    for column in spec.known.columns if spec.known else ():
        is_category = column.type == "categorical"
        values = rows[column.name].fillna("") if is_category else rows[column.name].dropna()
        unusual = values[~values.isin(values.mode()[:1])]
        if len(unusual) <= _MAX_SHARE * len(values) and (is_category or unusual.nunique() == 1):
            shown = unusual.loc[first_row:]
            for tick, value in zip(panel.ticks[shown.index], shown, strict=True):
                is_name = is_category and unusual.nunique() > 1
                events.append((tick, column.name, value if is_name else ""))
    return pd.DataFrame(events, columns=["tick", "kind", "name"]).astype({"tick": "int64"})
