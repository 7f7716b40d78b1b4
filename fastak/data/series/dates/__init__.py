"""What the date does to a series: its course through the year, its peaks and its holidays."""

from fastak.data.series.dates._blocks import Rows
from fastak.data.series.dates._effects import DateEffects
from fastak.data.series.dates._estimates import PEAK_SPREAD
from fastak.data.series.dates._holidays import Holidays
