"""Test accuracy on images, and after a short search beside random search.

Usage: python -m benchmarks.quality.images DATA [NAME...] [--seconds N...]
"""

import argparse
import itertools
import statistics

from benchmarks._common import (
    IMAGES,
    RESULTS,
    SEEDS,
    SLOWNESS,
    header,
    image_file,
    in_fresh_process,
    report,
    run_script,
    spread,
)

GOALS = {"mnist": 0.9945, "fashion_mnist": 0.94, "cifar10": 0.9}  # at 300 s


def search(folder, name, limit, tuner):
    """A run for each seed. The leaderboards go to benchmarks/results/."""
    runs = []
    for seed in SEEDS:
        task = {"data": image_file(folder, name), "time_limit": limit, "tuner": tuner, "seed": seed}
        runs.append(run := in_fresh_process("_fit_images", **task))
        title = f"{name}-{tuner}-{limit:g}s-{seed}"
        (RESULTS / f"{title}.csv").write_text(run["leaderboard"])
        report(f"  {title}", f"{run['accuracy']:.2%} in {run['seconds']:.1f} s")
    return [run["accuracy"] for run in runs], [run["seconds"] for run in runs]


def main(*words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=list(IMAGES))
    parser.add_argument("--seconds", type=int, nargs="+", choices=(30, 300), default=(30, 300))
    flags = parser.parse_args(words)
    header("Test accuracy on images")
    for seconds, name in itertools.product(flags.seconds, flags.names):
        ours, lengths = search(flags.folder, name, limit := seconds * SLOWNESS, "greedy")
        goal, peer = GOALS[name], ""
        if seconds == 30:
            random, _ = search(flags.folder, name, limit, "random")
            goal, peer = statistics.median(random), spread(random, ".2%")
        met = statistics.median(ours) >= goal
        report(f"{IMAGES[name]}, {limit:g} s", spread(ours, ".2%"), f"{goal:.2%}", met, peer=peer)
        most = limit + max(0.05 * limit, 2)
        report("  The longest fit", f"{max(lengths):.1f} s", f"{most:g} s", max(lengths) <= most)


if __name__ == "__main__":
    run_script(main)
