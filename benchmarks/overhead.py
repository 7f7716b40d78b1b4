"""What 200 one-epoch trials on small data cost in memory, disk and bookkeeping.

Usage: python benchmarks/overhead.py [tuner]
"""

import sys
import tempfile
import time
from pathlib import Path

from _common import header, memory_gb, report
from sklearn.datasets import load_digits

import fastak as ak
from fastak.training import Trainer
from fastak.training._problem import SearchProblem

TRIALS = 200


def main(tuner="greedy"):
    header(f"{TRIALS} one-epoch trials of the {tuner} tuner on scikit-learn's digits")
    digits, memory, disk, working = load_digits(), [], [], [0.0]

    def timed(method):
        def call(*arguments):
            start = time.perf_counter()
            found = method(*arguments)
            working[0] += time.perf_counter() - start
            return found

        return call

    with tempfile.TemporaryDirectory() as folder:
        run = timed(Trainer.run)

        def watched(*arguments):
            result = run(*arguments)
            memory.append(memory_gb("VmRSS"))
            disk.append([path.stat().st_size for path in Path(folder).rglob("trial_*")])
            return result

        Trainer.run, SearchProblem.describe = watched, timed(SearchProblem.describe)
        model = ak.ImageClassifier(
            max_trials=TRIALS, tuner=tuner, directory=folder, seed=0, verbose=0
        )
        start = time.perf_counter()
        model.fit(digits.images, digits.target, epochs=1, validation_split=0.2)
        outside = (time.perf_counter() - start - working[0]) / TRIALS

    growth = memory[TRIALS] / memory[20] - 1  # the baseline is number 0
    measured = f"{memory[20]:.2f} GB at trial 20 and {memory[TRIALS]:.2f} GB at trial {TRIALS}"
    report("Memory", f"{measured}, {growth:+.0%}", "5%", growth <= 0.05)
    files, size = max(map(len, disk)), max(map(sum, disk)) / 1e6
    report("Disk", f"at most {files} models, {size:.0f} MB", "bounded", files <= 8)
    report(
        "Outside building, compiling and training",
        f"{outside:.3f} s a trial",
        "0.1 s",
        outside < 0.1,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
