"""The time zone of a column of times, by a name that can be stored."""

from __future__ import annotations

import datetime
import re
import zoneinfo

import numpy as np
import pandas as pd

# Of the zones whose offsets fit, these are preferred, since people know them.
_FAMILIAR = ("Europe/Berlin", "Europe/London", "America/New_York", "America/Chicago")
_OFFSET = r":\d\d(?:[.,]\d+)? ?(?:UTC|GMT)?([-+])(\d\d):?(\d\d)$"


def zone_of(cells: pd.Series, times: np.ndarray) -> str | None:
    """Find the zone of `cells`, whose times in UTC are `times`; None if they have no offset.

    Text has offsets and no zone. If the offsets change, a zone whose summer time fits is chosen.
    """
    zone = getattr(cells.dtype, "tz", None)
    named = re.fullmatch(r"(?:tzfile\('(?:.*zoneinfo/)?)?([\w/+:-]+)(?:'\))?", str(zone))
    if zone is not None and named:
        return named[1]
    if cells.dtype.kind not in "OM" or not re.search(_OFFSET, str(cells.iloc[0]).strip()):
        return None
    order = np.argsort(times)
    sign, hours, minutes = cells.iloc[order].map(str).str.strip().str.extract(_OFFSET).T.to_numpy()
    seconds = np.where(sign == "-", -60, 60) * (60 * hours.astype(float) + minutes.astype(float))
    if np.isnan(seconds).any():
        return None
    changes = np.flatnonzero(np.diff(seconds))
    moments = pd.DatetimeIndex(times[order][places := np.r_[changes, changes + 1]], tz="UTC")
    zones = sorted(zoneinfo.available_timezones()) if len(changes) else []
    for name in (*_FAMILIAR, *zones) if zones else ():
        wall = moments.tz_convert(name).tz_localize(None)
        if ((wall - moments.tz_localize(None)).total_seconds() == seconds[places]).all():
            return name
    return str(datetime.timezone(datetime.timedelta(seconds=seconds[-1])))
