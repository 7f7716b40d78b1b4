"""Trials on two one-core Ray workers against one, and what a trial costs the driver.

Usage: python -m benchmarks.speed.scaling DATA [seconds]

Ray runs in a network namespace of its own. In each arm, all processes share as many cores as there
are workers.
"""

import os
import statistics
import sys
import time

from benchmarks._common import (
    header,
    image_file,
    in_fresh_process,
    load,
    report,
    run_script,
)
from tests import namespace

ROWS = 6000


def measure(data, workers, seconds):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:workers])
    import fastak as ak  # after that, since TensorFlow counts the cores as it loads
    from fastak.tuners._history import TrialHistory

    from keras_tuner.engine.hyperparameters import Float  # isort: skip

    driver, add = [], TrialHistory.add

    def timed(*arguments):
        driver.append(time.process_time())
        add(*arguments)

    TrialHistory.add = timed
    x, y, *_ = load(data)
    node = ak.ImageInput()
    block = ak.ConvBlock(
        3, 2, 1, 16, max_pooling=True, separable=False, dropout=0.0, use_batchnorm=False
    )
    features = ak.Flatten()(block(ak.Normalization()(node)))
    model = ak.AutoModel(
        node,
        ak.ClassificationHead(dropout=0.0)(features),
        tuner="random",
        optimizer="adam",
        learning_rate=Float("learning_rate", 1e-4, 1e-2, sampling="log"),
        time_limit=seconds,
        parallel_trials=workers,
        seed=0,
        verbose=0,
    )
    began = time.perf_counter()
    model.fit(x[:ROWS], y[:ROWS], epochs=1, validation_split=0.1)
    whole = time.perf_counter() - began
    trials = [
        t for t in model._state.rows if t.values and t.status == "completed" and t.epochs == 1
    ]
    return {
        "seconds": whole,
        "trials": len(trials),
        "first": min(trial.ended for trial in trials),
        "each": statistics.median(trial.seconds for trial in trials),
        "driver": (driver[-1] - driver[1]) / (len(driver) - 2),
    }


def main(folder, seconds=120):
    if reason := namespace.why_not():
        sys.exit(reason)
    seconds = float(seconds)
    header(f"Trials of one cost in {seconds:g} s on Ray, with start-up and shutdown")
    runs = {}
    for workers in (1, 2):
        task = {"data": image_file(folder), "workers": workers, "seconds": seconds}
        runs[workers] = run = in_fresh_process("speed.scaling", prefix=namespace.PREFIX, **task)
        most = seconds + max(0.05 * seconds, 2)
        measured = (
            f"{run['trials']} trials of {run['each']:.2f} s in {run['seconds']:.1f} s, the first "
            f"after {run['first']:.0f} s; the driver used {run['driver']:.3f} s of CPU for each"
        )
        report(f"{workers} worker(s)", measured, f"ends in {most:g} s", run["seconds"] <= most)
    ratio = runs[2]["trials"] / runs[1]["trials"]
    report("Two workers against one", f"{ratio:.2f} times the trials", "1.7", ratio >= 1.7)


if __name__ == "__main__":
    run_script(main, measure)
