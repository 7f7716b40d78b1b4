"""How good a model the search finds, and whether it keeps to its time.

Usage: python benchmarks/search.py DATA_FOLDER accuracy|tuners [NAME...]
"""

import argparse
import statistics

from _common import (
    HERE,
    IMAGES,
    SEEDS,
    SLOWNESS,
    header,
    image_file,
    in_fresh_process,
    report,
    spread,
)

GOALS = {"mnist": 0.9945, "fashion_mnist": 0.926, "cifar10": 0.9}  # at 300 s


def search(folder, name, limit, tuner):
    """A run for each seed. The leaderboards go to benchmarks/results/."""
    runs = []
    (HERE / "results").mkdir(exist_ok=True)
    for seed in SEEDS:
        task = {"data": image_file(folder, name), "time_limit": limit, "tuner": tuner, "seed": seed}
        runs.append(run := in_fresh_process("_fit_fastak.py", **task))
        title = f"{name}-{tuner}-{limit:g}s-{seed}"
        (HERE / "results" / f"{title}.csv").write_text(run["leaderboard"])
        report(f"  {title}", f"{run['accuracy']:.2%} in {run['seconds']:.1f} s")
    return [run["accuracy"] for run in runs], [run["seconds"] for run in runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("what", choices=["accuracy", "tuners"])
    parser.add_argument("names", nargs="*", default=list(IMAGES))
    parser.add_argument("--seconds", type=float, help="default: 300 for accuracy, 30 for tuners")
    arguments = parser.parse_args()
    limit = arguments.seconds or SLOWNESS * {"accuracy": 300, "tuners": 30}[arguments.what]

    header(f"Test accuracy after {limit:g} s")
    lengths = []
    for name in arguments.names:
        work = f"{IMAGES[name]}, {limit:g} s"
        ours, seconds = search(arguments.folder, name, limit, "greedy")
        if arguments.what == "accuracy":
            met = statistics.median(ours) >= GOALS[name] if not arguments.seconds else None
            report(work, spread(ours, ".2%"), f"{GOALS[name]:.2%}", met)
        else:
            random, more = search(arguments.folder, name, limit, "random")
            measured = f"{spread(ours, '.2%')} against `RandomSearch`'s {spread(random, '.2%')}"
            report(work, measured, "better", statistics.median(ours) > statistics.median(random))
            seconds += more
        lengths += seconds
    most = limit + max(0.05 * limit, 2)
    report(
        "The longest of these fits", f"{max(lengths):.1f} s", f"{most:g} s", max(lengths) <= most
    )


if __name__ == "__main__":
    main()
