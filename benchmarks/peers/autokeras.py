"""fastak and AutoKeras 3.0 side by side: the time to an accuracy, an epoch, and memory.

Usage: python -m benchmarks.peers.autokeras DATA [NAME...]
"""

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks._common import (
    IMAGES,
    ROOT,
    SEEDS,
    SLOWNESS,
    header,
    image_file,
    in_fresh_process,
    record,
    report,
    run_script,
    spread,
)

# fastak's accuracy, AutoKeras's, and how many times sooner fastak is to have it.
GOALS = {"mnist": (0.99, 0.989, 50), "fashion_mnist": (0.914, 0.914, 25), "cifar10": (0.7, 0.7, 20)}
LIMITS = [SLOWNESS * seconds for seconds in (4, 5, 6.5, 8, 10, 13, 16, 20, 25, 32)]


def autokeras_python(folder):
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    # AutoKeras needs tensorboard, and does not say so.
    wanted = ["autokeras==3.0.0", "tensorflow", "tensorboard"]
    subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
    return python


def our_runs(name, data, backend, least=0):
    """Raise the limit until the median seed reaches the accuracy. Returns that limit's runs."""
    ladder = []
    for limit in [limit for limit in LIMITS if limit >= least] or LIMITS[-1:]:
        task = {"data": data, "time_limit": limit, "env": {"KERAS_BACKEND": backend}}
        ladder.append([in_fresh_process("_fit_images", seed=seed, **task) for seed in SEEDS])
        accuracies = [run["accuracy"] for run in ladder[-1]]
        report(f"  {IMAGES[name]}, {backend}, time_limit={limit:g}", spread(accuracies, ".2%"))
        if median(accuracies) >= GOALS[name][0]:
            break
    for seed, runs in zip(SEEDS, zip(*ladder, strict=True), strict=True):
        curve = [(run["seconds"], run["accuracy"]) for run in runs]
        if backend == "tensorflow":
            record(data=IMAGES[name], who="fastak", seed=seed, curve=curve)
    return ladder[-1]


def their_runs(name, data, python, most_seconds):
    runs, task = [], {"data": data, "target": GOALS[name][1], "most_seconds": most_seconds}
    for seed in SEEDS:  # plus one, since KerasTuner takes 0 for no seed
        runs.append(in_fresh_process("peers._fit_autokeras", python=python, seed=seed + 1, **task))
        curve = runs[-1]["curve"]
        report("  AutoKeras", ", ".join(f"{a:.2%} at {s:.0f} s" for s, a in curve))
        record(data=IMAGES[name], who="AutoKeras", seed=seed, curve=curve)
    return runs


def compare_times(name, ours, theirs, where=""):
    goal, their_goal, factor = GOALS[name]
    seconds, accuracies = ([run[key] for run in ours] for key in ("seconds", "accuracy"))
    their_seconds, their_accuracies = zip(*(run["curve"][-1] for run in theirs), strict=True)
    stopped = sum(accuracy < their_goal for accuracy in their_accuracies)
    ratio = median(their_seconds) / median(seconds)
    measured = f"{spread(accuracies, '.2%')} in {median(seconds):.1f} s"
    measured += f": {'at least ' * bool(stopped)}{ratio:.0f} times sooner"
    peer = f"{median(their_accuracies):.2%} in {spread(their_seconds, '.0f')} s"
    met = median(accuracies) >= goal and ratio >= factor
    report(f"{IMAGES[name]} to {goal:.1%}{where}", measured, f"{factor} times", met, peer=peer)


def compare_epochs(data, theirs):
    """Compare steady epochs. The first, which compiles, is left out."""
    their_epoch = median(s for run in theirs for s in run["epoch_seconds"][1:] or [float("nan")])
    for api, functional in (("`ImageClassifier`", False), ("the functional API", True)):
        ours = in_fresh_process(
            "_fit_images", data=data, functional=functional, epochs=4, max_trials=1, seed=0
        )
        epoch = median(ours["epoch_seconds"][1:])
        met, peer = their_epoch / epoch >= 7, f"{their_epoch:.1f} s"
        report(f"An MNIST epoch, {api}", f"{epoch:.1f} s", "7 times", met, peer=peer)


def main(*words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=list(GOALS))
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv-autokeras")
    parser.add_argument(
        "--patience", type=float, default=4, help="stop AutoKeras at this many times the target"
    )
    arguments = parser.parse_args(words)
    python = autokeras_python(arguments.venv)

    header("fastak against AutoKeras 3.0")
    for name in arguments.names:
        data = image_file(arguments.folder, name)
        ours = our_runs(name, data, "tensorflow")
        on_jax = our_runs(name, data, "jax", 0.9 * ours[0]["seconds"])  # which compiles for longer
        most = arguments.patience * GOALS[name][2] * median(run["seconds"] for run in ours)
        theirs = their_runs(name, data, python, most)
        compare_times(name, ours, theirs)
        compare_times(name, on_jax, theirs, ", on JAX")
        if name == "mnist":
            compare_epochs(data, theirs)
            peak, their_peak = (median(run["peak_gb"] for run in runs) for runs in (ours, theirs))
            met, peer = peak < min(their_peak, 1.7), f"{their_peak:.2f} GB"
            report("Peak memory on MNIST", f"{peak:.2f} GB", "less", met, peer=peer)


if __name__ == "__main__":
    run_script(main)
