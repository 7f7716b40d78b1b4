"""How good a model the search finds, and whether it keeps to its time.

Usage: python benchmarks/search.py accuracy|tuners mnist.npz fashion_mnist.npz cifar10.npz
"""

import argparse
import statistics
from pathlib import Path

from _common import HERE, header, in_fresh_process, report, spread

GOALS = {"mnist": 0.9945, "fashion_mnist": 0.926, "cifar10": 0.82}  # by file name, at 300 s


def search(data, limit, tuner, seeds):
    """The test accuracy of each seed. The leaderboards go to benchmarks/results/."""
    runs = []
    (HERE / "results").mkdir(exist_ok=True)
    for seed in seeds:
        runs.append(
            in_fresh_process("_fit_fastak.py", data=data, time_limit=limit, tuner=tuner, seed=seed)
        )
        name = f"{data.stem}-{tuner}-{limit:g}s-{seed}"
        (HERE / "results" / f"{name}.csv").write_text(runs[-1]["leaderboard"])
        report(f"  {name}", f"{runs[-1]['accuracy']:.2%} in {runs[-1]['seconds']:.1f} s")
    longest = max(run["seconds"] for run in runs)
    most = limit + max(0.05 * limit, 2)
    report(
        f"  {data.stem}, {tuner}, longest fit", f"{longest:.1f} s", f"{most:g} s", longest <= most
    )
    return [run["accuracy"] for run in runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "tuners"])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, help="default: 300 for accuracy, 60 for tuners")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    limit = arguments.seconds or {"accuracy": 300, "tuners": 60}[arguments.what]

    header(
        f"Test accuracy after {limit:g} s: the median of seeds {arguments.seeds}, and their range"
    )
    for data in arguments.files:
        ours = search(data, limit, "greedy", arguments.seeds)
        if arguments.what == "accuracy":
            goal = GOALS.get(data.stem) if limit == 300 else None
            met = goal and statistics.median(ours) >= goal
            report(data.stem, spread(ours, ".2%"), f"{goal or 0:.2%}", met)
        else:
            random = search(data, limit, "random", arguments.seeds)
            measured = f"{spread(ours, '.2%')} against RandomSearch's {spread(random, '.2%')}"
            report(
                data.stem, measured, "better", statistics.median(ours) > statistics.median(random)
            )


if __name__ == "__main__":
    main()
