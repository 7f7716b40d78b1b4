"""fastak and AutoKeras 3.0 side by side: an epoch, the time to an accuracy, and memory.

Usage: python benchmarks/against_autokeras.py mnist.npz fashion_mnist.npz
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from _common import HERE, header, in_fresh_process, report, spread

# For each data set: fastak's accuracy, AutoKeras's, how many times sooner, and fastak's limits.
GOALS = {
    "MNIST": (0.99, 0.989, 15, (6, 8, 10, 12, 14, 17, 20, 30)),
    "Fashion-MNIST": (0.914, 0.914, 8, (12, 15, 18, 21, 25, 30, 40)),
}
SEEDS = (0, 1, 2)


def autokeras_python(folder):
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    # AutoKeras needs tensorboard, and does not say so.
    wanted = ["autokeras==3.0.0", "tensorflow", "tensorboard"]
    subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
    return python


def compare_epochs(data, theirs):
    """The first epoch of each, which compiles, is left out."""
    their_epoch = statistics.median(theirs["epoch_seconds"][1:] or theirs["epoch_seconds"])
    for api, functional in (("task", False), ("functional", True)):
        ours = in_fresh_process(
            "_fit_fastak.py", data=data, functional=functional, epochs=4, max_trials=1, seed=0
        )
        epoch = statistics.median(ours["epoch_seconds"][1:])
        measured = (
            f"{epoch:.1f} s against {their_epoch:.1f} s, {their_epoch / epoch:.1f} times faster"
        )
        report(f"MNIST epoch, {api} API", measured, "7 times", their_epoch / epoch >= 7)


def time_to_accuracy(name, data, theirs):
    """Raises the limit until the median seed reaches the accuracy. Returns that limit's runs."""
    goal, their_goal, factor, limits = GOALS[name]
    for limit in limits:
        runs = [
            in_fresh_process("_fit_fastak.py", data=data, time_limit=limit, seed=s) for s in SEEDS
        ]
        accuracies = [run["accuracy"] for run in runs]
        report(f"  {name}, time_limit={limit}", spread(accuracies, ".2%"))
        if reached := statistics.median(accuracies) >= goal:
            break
    seconds = statistics.median(run["seconds"] for run in runs)
    their_seconds, their_accuracy = theirs["curve"][-1]
    note = "" if their_accuracy >= their_goal else f" (it was stopped short of {their_goal:.1%})"
    measured = (
        f"{statistics.median(accuracies):.2%} in {seconds:.1f} s against {their_accuracy:.2%} in "
        f"{their_seconds:.0f} s{note}, {their_seconds / seconds:.1f} times sooner"
    )
    report(
        f"{name} to {goal:.1%}",
        measured,
        f"{factor} times",
        reached and their_seconds / seconds >= factor,
    )
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist")
    parser.add_argument("fashion_mnist", nargs="?")
    parser.add_argument("--venv", type=Path, default=HERE.parent / ".venv-autokeras")
    parser.add_argument("--patience", type=float, default=400, help="seconds to give AutoKeras")
    arguments = parser.parse_args()
    python = autokeras_python(arguments.venv)

    header("fastak against AutoKeras 3.0")
    for name, data in zip(GOALS, (arguments.mnist, arguments.fashion_mnist), strict=True):
        if data is None:
            continue
        task = {
            "data": data,
            "target": GOALS[name][1],
            "most_seconds": arguments.patience,
            "seed": 1,
        }
        theirs = in_fresh_process("_fit_autokeras.py", python=python, **task)
        report(
            f"  {name}, AutoKeras", ", ".join(f"{a:.2%} at {s:.0f} s" for s, a in theirs["curve"])
        )
        runs = time_to_accuracy(name, data, theirs)
        if name == "MNIST":
            compare_epochs(data, theirs)
            peak = max(run["peak_gb"] for run in runs)
            measured = f"{peak:.2f} GB against {theirs['peak_gb']:.2f} GB"
            report("Peak memory on MNIST", measured, "less", peak < min(theirs["peak_gb"], 1.7))


if __name__ == "__main__":
    main()
