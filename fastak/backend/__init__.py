"""The one place that knows the hardware. Private.

`framework` is `_tensorflow`, `_jax` or `_torch`, which define the same functions; no other package
imports those libraries. The rest of this package decides how a built model runs on it.
"""

from fastak.backend._faults import FallbackWarning, Fault, classify
from fastak.backend._framework import framework, tensorflow_serving
from fastak.backend._fusion import fused
from fastak.backend._ladder import Elsewhere, Kernels
from fastak.backend._plan import Gpu, Plan
from fastak.backend._precision import keep_float32, mixed_precision
from fastak.backend._replicas import ONE, Replicas
from fastak.backend._switch import sublayers
from fastak.backend._variables import assign, caching_layers, resizable, set_weights

__all__ = [
    "ONE",
    "Elsewhere",
    "FallbackWarning",
    "Fault",
    "Gpu",
    "Kernels",
    "Plan",
    "Replicas",
    "assign",
    "caching_layers",
    "classify",
    "framework",
    "fused",
    "keep_float32",
    "mixed_precision",
    "resizable",
    "set_weights",
    "sublayers",
    "tensorflow_serving",
]
