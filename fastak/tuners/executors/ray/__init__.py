"""Trials side by side, as Ray actors. The only importer of Ray; see docs/scaling.md."""

import importlib.util

if importlib.util.find_spec("ray") is None:
    raise ImportError('parallel_trials needs Ray: pip install "ray>=2.61,<2.62"')

from fastak.tuners.executors.ray._executor import RayExecutor
