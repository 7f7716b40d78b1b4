"""What work costs on each machine."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from fastak.backend import Gpu
from fastak.backend.kernels._training import STEPS_TO_TUNE


class Program(NamedTuple):
    """Seconds to compile, seconds for any step, and the flops a second on top of that."""

    compiling: float
    step: float
    rate: float


@dataclass(frozen=True)
class Machine:
    """`throughput` is that of large products. `slowness` is a core's, beside the recorded ones."""

    name: str
    cores: int
    gpu: Gpu | None
    throughput: float
    dense: Program
    convolutions: Program
    airbench: Program
    tuned_airbench: Program  # on cuDNN
    start: float  # seconds to read the data and start the device
    build: float = 0.1  # seconds to build a candidate
    slowness: float = 1

    def program(self, candidate, steps):
        if any(name.endswith("airbench_filters") and n for name, n in candidate.values.items()):
            return self.tuned_airbench if steps >= STEPS_TO_TUNE else self.airbench
        return self.convolutions if candidate.family == "cnn" else self.dense


# Measured with TensorFlow on two cores of an AMD EPYC with bfloat16.
_AIRBENCH = Program(2.0, 4e-3, 5e11)
TWO_CORES = Machine(
    "two cores",
    2,
    None,
    2.5e11,
    Program(2.2, 2e-4, 1e11),
    Program(1.0, 1e-3, 2.6e11),
    *[_AIRBENCH] * 2,
    start=0.4,
)
# Each line is drawn through two steps that were measured with release 0.2.0 and JAX: one table
# network and a stack of 160; airbench's widths 16 and 64; and on cuDNN, its batches of 512 and
# 2,000. The small CNN has only one.
H100 = Machine(
    "an H100 with 16 cores",
    16,
    Gpu("H100", (9, 0)),
    6e14,
    Program(1.2, 2.5e-4, 3.5e13),
    Program(1.4, 7e-4, 7e13),
    Program(4.4, 2.5e-3, 1.35e14),
    Program(13.0, 1.05e-3, 2.05e14),
    start=1.0,
)


def _slower(program):
    return Program(2 * program.compiling, 2 * program.step, program.rate / 12)


# AN ESTIMATE: the H100's figures, with a twelfth of its arithmetic, and cores half as fast.
T4 = replace(
    H100,
    name="a T4 with two cores (estimated)",
    cores=2,
    gpu=Gpu("T4", (7, 5)),
    throughput=H100.throughput / 24,  # a T4 sustains about 25e12 in float16
    **{
        n: _slower(getattr(H100, n))
        for n in ("dense", "convolutions", "airbench", "tuned_airbench")
    },
    build=0.2,
    slowness=2,
)
