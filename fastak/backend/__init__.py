"""The only package that imports TensorFlow, JAX or PyTorch. Private.

`framework` is the `Backend` in use. The rest of this package decides how a built model runs on it.
"""

from fastak.backend import _keras_internals as keras_internals
from fastak.backend._config import ExecutionConfig, Gpu
from fastak.backend._cores import check_interrupt, free_cores, has_device, in_lane, without_spinning
from fastak.backend._defaults import float32, in_float32, seeding
from fastak.backend._disk_cache import disk_cache
from fastak.backend._framework import framework, tensorflow_serving
from fastak.backend._fusion import fused
from fastak.backend._keras_internals import reapply, sublayers
from fastak.backend._lightgbm import lightgbm_problem
from fastak.backend._loops import Loop, Loops
from fastak.backend._loss_scale import LossScale
from fastak.backend._matrices import GpuMatrix, gpu_pays
from fastak.backend._memory import BatchLimit, release_memory, release_memory_later, trim_heap
from fastak.backend._parallel import SINGLE_DEVICE, DataParallel
from fastak.backend._precision import keep_float32, mixed_precision
from fastak.backend._start import finish_starting
from fastak.backend._threads import SharedScope, in_background
from fastak.backend._variables import assign, assign_all, caching_layers, resizable, set_weights
from fastak.backend.fallback._faults import (
    GPU_FAULTS,
    FallbackWarning,
    Fault,
    Float16Overflow,
    classify,
)
from fastak.backend.fallback._manager import (
    BuildOnlyKernels,
    KernelManager,
    shield_from_floatx,
    warn_of_unseen_gpu,
)
from fastak.backend.fallback._status import device_status
from fastak.backend.kernels._training import training_kernels
