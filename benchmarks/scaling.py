"""Trials on two one-core Ray workers against one, and what a trial costs the driver.

Usage: python benchmarks/scaling.py mnist.npz [seconds]

Ray runs in a network namespace of its own. In each arm, all processes share as many cores as there
are workers.
"""

import sys
from pathlib import Path

import _namespace
from _common import header, in_fresh_process, report


def main(data, seconds=120):
    if reason := _namespace.why_not():
        sys.exit(reason)
    seconds = float(seconds)
    header(f"Trials of one cost in {seconds:g} s on Ray, with start-up and shutdown")
    runs = {}
    for workers in (1, 2):
        task = {"data": Path(data).resolve(), "workers": workers, "seconds": seconds}
        runs[workers] = run = in_fresh_process("_fit_on_ray.py", prefix=_namespace.PREFIX, **task)
        most = seconds + max(0.05 * seconds, 2)
        measured = f"{run['trials']} trials, the first after {run['first']:.0f} s"
        report(f"{workers} worker(s)", measured)
        report("  the whole fit", f"{run['seconds']:.1f} s", f"{most:g} s", run["seconds"] <= most)
        report("  the driver", f"{run['driver']:.3f} s of CPU a trial of {run['each']:.1f} s")
    ratio = runs[2]["trials"] / runs[1]["trials"]
    report("Two workers against one", f"{ratio:.2f} times the trials", "1.7", ratio >= 1.7)


if __name__ == "__main__":
    main(*sys.argv[1:])
