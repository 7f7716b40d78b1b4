"""Counts what each family's training step launches on a T4 and an H100. It needs no GPU.

Usage: python -m benchmarks.speed.kernels all | FAMILY [GPU]

With a family, it lists that step's kernels one by one. These are counts, never times: nothing runs.
`make .venv-cuda/ready` installs what it needs.
"""

import collections
import os
import sys

from benchmarks._common import (
    ROOT,
    header,
    report,
    run_script,
)

os.environ.update(KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")
sys.path.insert(0, str(ROOT / ".venv-cuda"))

from tests.cuda.counting import GPUS, count
from tests.families import AIRBENCH, FAMILIES, GRADIENT_FREE


def counted(name, gpu):
    family, values = AIRBENCH.get(name, (name, {}))
    return count(family, gpu, **values)


def summary(counts):
    purposes = collections.Counter(kernel.purpose for kernel in counts.kernels)
    shares = ", ".join(f"{n} {purpose}" for purpose, n in sorted(purposes.items()))
    return (
        f"{len(counts.kernels)} kernels ({shares}), {counts.library_calls.total()} of them library "
        f"calls; {counts.copies} copies; {counts.loops} loops; {counts.waits} waits; "
        f"{counts.operations / 1e9:.2f} GFLOP in {counts.precision}; {counts.bytes / 1e6:,.0f} MB "
        f"moved; {counts.memory / 1e6:,.0f} MB at the peak"
    )


def main(family, gpu="T4"):
    header("What a step of 512 rows launches: counts, and no times")
    if family != "all":
        counts = counted(family, gpu)
        for kernel in counts.kernels:
            origin = kernel.origin.rpartition("/body/")[2] or "added by XLA"
            print(f"{kernel.purpose:14}{kernel.library or 'fusion':33}{origin}: {kernel.result}")
        report(f"{family}, {gpu}", summary(counts))
        return
    for name in (name for name in (*FAMILIES, *AIRBENCH) if name not in GRADIENT_FREE):
        found = {gpu: counted(name, gpu) for gpu in GPUS}
        for gpu, counts in found.items():
            report(f"  {name}, {gpu}", summary(counts))
        kernels = "; ".join(str(len(counts.kernels)) for counts in found.values())
        waits = sum(counts.waits for counts in found.values())
        report(name, f"{kernels}, and {waits} waits" if waits else kernels)


if __name__ == "__main__":
    run_script(main)
