"""Turns series, as arrays or a long table, into windows around forecast origins. Private."""

from fastak.data.series._events import events_of
from fastak.data.series._fitting import read_series
from fastak.data.series._history import History
from fastak.data.series._origins import Origins, for_forecasting, for_scoring, future_rows, updated
from fastak.data.series._request import Request, listed
from fastak.data.series._season import typical_change
from fastak.data.series._specs import ForecastSpec, HistorySpec
from fastak.data.series._totals import TOTAL, groupings, groups_of, numbered
from fastak.data.series.dates import PEAK_SPREAD
