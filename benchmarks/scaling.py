"""Trials on two one-core Ray workers against one, and what a trial costs the driver.

Usage: python benchmarks/scaling.py DATA_FOLDER [seconds]

Ray runs in a network namespace of its own. In each arm, all processes share as many cores as there
are workers.
"""

import sys

import _namespace
from _common import header, image_file, in_fresh_process, report


def main(folder, seconds=120):
    if reason := _namespace.why_not():
        sys.exit(reason)
    seconds = float(seconds)
    header(f"Trials of one cost in {seconds:g} s on Ray, with start-up and shutdown")
    runs = {}
    for workers in (1, 2):
        task = {"data": image_file(folder), "workers": workers, "seconds": seconds}
        runs[workers] = run = in_fresh_process("_fit_on_ray.py", prefix=_namespace.PREFIX, **task)
        most = seconds + max(0.05 * seconds, 2)
        measured = (
            f"{run['trials']} trials of {run['each']:.2f} s in {run['seconds']:.1f} s, the first "
            f"after {run['first']:.0f} s; the driver used {run['driver']:.3f} s of CPU for each"
        )
        report(f"{workers} worker(s)", measured, f"ends in {most:g} s", run["seconds"] <= most)
    ratio = runs[2]["trials"] / runs[1]["trials"]
    report("Two workers against one", f"{ratio:.2f} times the trials", "1.7", ratio >= 1.7)


if __name__ == "__main__":
    main(*sys.argv[1:])
