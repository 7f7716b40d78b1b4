"""Trials side by side, as Ray actors. The only importer of Ray; see docs/scaling.md.

Weights come back through Ray, and only the driver writes the search folder, so a search can resume
with another `parallel_trials`. Without a time limit, results are taken in the order in which their
trials began, so a seed repeats the search for one number of workers.

Each worker handles its own device faults, and computes its own frozen features. `kernels_`
describes the driver's device, on which `predict` runs. Workers get the driver's `FASTAK_CACHE`,
which names a folder on their own machine.

The driver's time for each trial, which docs/benchmarks.md gives, bounds how many workers it keeps
busy. It also builds each new architecture and copies each result's weights, so the default tuner
and large models allow fewer.
"""

import importlib.util

if importlib.util.find_spec("ray") is None:
    raise ImportError('parallel_trials needs Ray: pip install "ray>=2.61,<2.62"')

from fastak.tuners.executors.ray._executor import RayExecutor
