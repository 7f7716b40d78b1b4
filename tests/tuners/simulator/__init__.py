"""Runs the real search loop and tuner against a simulated machine and recorded learning curves.

`python -m tests.tuners.simulator` prints the outcomes for each machine.
"""

from tests.tuners.simulator._curves import Curves, recorded
from tests.tuners.simulator._machines import H100, T4, TWO_CORES
from tests.tuners.simulator._search import simulate
from tests.tuners.simulator._tasks import TASKS, images, table

__all__ = ["H100", "T4", "TASKS", "TWO_CORES", "Curves", "images", "recorded", "simulate", "table"]
