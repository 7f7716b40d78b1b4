"""Where a fit's time goes: starting, a steady epoch, the backend, and more rows.

Usage: python benchmarks/speed.py DATA_FOLDER [start|efficiency|backends|rows]...

Every measurement has a fresh process, so fastak is imported within each.
"""

import compileall
import math
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
from _common import (
    HERE,
    SEEDS,
    header,
    image_file,
    in_fresh_process,
    load,
    medians,
    memory_gb,
    report,
    serve,
    spread,
)


def starting(folder, seed):
    import keras  # noqa: F401

    start = time.perf_counter()
    import fastak  # noqa: F401

    return {"import": time.perf_counter() - start}


def first_step(folder, seed):
    import fastak as ak

    import keras  # isort: skip

    class Enough(BaseException):
        pass

    def stop(batch, logs):
        raise Enough

    x, y, *_ = load(image_file(folder))
    start, stopper = time.perf_counter(), keras.callbacks.LambdaCallback(on_train_batch_end=stop)
    try:
        ak.ImageClassifier(seed=seed, verbose=0).fit(x, y, callbacks=[stopper])
    except Enough:
        return {"seconds": time.perf_counter() - start}


def rates(folder, seed):
    """Operations a second: in matrix products, and the useful ones in epochs of the first model."""
    from _steps import Epoch
    from keras import ops

    epoch = Epoch(*load(image_file(folder))[:2], seed=seed)
    square = ops.convert_to_tensor(np.random.default_rng(0).random((2048, 2048), "float32"))
    products = 16
    calls = {
        "epoch": epoch,
        "matmul": lambda: [ops.matmul(square, square) for _ in range(products)],
    }
    seconds = medians(calls, rounds=3)
    # A multiply and an add; then twice that backward, less the first layer's unwanted gradient.
    forward = [
        2 * math.prod(layer.kernel.shape) * math.prod(layer.output.shape[1:-1])
        for layer in epoch.model.layers
        if hasattr(layer, "kernel")
    ]
    fold = epoch.trainer.problem.dataset.folds[0]
    useful = len(fold.train) * (3 * sum(forward) - forward[0]) + len(fold.validation) * sum(forward)
    return {
        "epoch": useful / seconds["epoch"],
        "matmul": products * 2 * 2048**3 / seconds["matmul"],
    }


def first_candidates(folder, seed):
    """A whole fit of one trial for each task."""
    import pandas as pd
    from tabular import split

    import fastak as ak

    series = pd.read_csv(Path(folder, "ett/ETTh1.csv.gz")).iloc[:, 1:].to_numpy()
    one = {"max_trials": 1, "seed": seed, "verbose": 0}
    fits = {
        "Images (MNIST, 3 epochs)": (ak.ImageClassifier(**one), *load(image_file(folder))[:2], 3),
        "A table (Adult)": (ak.StructuredDataClassifier(**one), *split(folder, "adult")[:2]),
        "Text (SST-2)": (ak.TextClassifier(**one), *split(folder, "sst2")[:2]),
        "A forecast (ETTh1)": (ak.TimeseriesForecaster(predict_until=96, **one), None, series),
    }
    seconds = {}
    for name, (model, *arguments) in fits.items():
        start = time.perf_counter()
        model.fit(*arguments)
        seconds[name] = time.perf_counter() - start
    return seconds


def enlarged(folder, seed, count):
    from _fit_fastak import EpochTimer

    import fastak as ak

    x, y = (np.resize(a, (count, *a.shape[1:])) for a in load(image_file(folder))[:2])
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    timer, model = EpochTimer(), ak.ImageClassifier(max_trials=1, seed=seed, verbose=0)
    model.fit(x, y, batch_size=128, epochs=3, validation_split=0.1, callbacks=[timer])
    return {"epoch": median(timer.seconds[1:]), "peak": memory_gb(), "data": x.nbytes / 1e9}


def measured(function, folder, seed, backend="tensorflow", **more):
    task = {"function": function.__name__, "folder": folder, "seed": seed, **more}
    return in_fresh_process("speed.py", env={"KERAS_BACKEND": backend}, **task)


def start(folder):
    compileall.compile_dir(HERE.parent / "fastak", quiet=1)  # as pip does, and did for Keras
    seconds = [measured(starting, folder, seed)["import"] for seed in SEEDS]
    work = "`import fastak`, after Keras"
    report(work, f"{spread(seconds, '.2f')} s", "0.3 s", median(seconds) <= 0.3)
    seconds = [measured(first_step, folder, seed)["seconds"] for seed in SEEDS]
    work = "From `fit` to the end of the first step, MNIST"
    report(work, f"{spread(seconds, '.2f')} s", "2 s", median(seconds) < 2)


def efficiency(folder):
    runs = [measured(rates, folder, seed) for seed in SEEDS]
    shares = [run["epoch"] / run["matmul"] for run in runs]
    ours, most = (median(run[name] for run in runs) / 1e9 for name in ("epoch", "matmul"))
    found = f"{spread(shares, '.0%')}: {ours:.0f} of {most:.0f} GFLOP/s"
    report("An MNIST epoch against matrix products", found, "45%", median(shares) >= 0.45)


def backends(folder):
    runs = [
        [measured(first_candidates, folder, seed, name) for name in ("jax", "tensorflow")]
        for seed in SEEDS
    ]
    for task in runs[0][0]:
        ratios = [jax[task] / tensorflow[task] for jax, tensorflow in runs]
        jax, tensorflow = (median(run[task] for run in side) for side in zip(*runs, strict=True))
        found = f"{spread(ratios, '.2f')} times: {jax:.1f} s against {tensorflow:.1f} s"
        report(f"{task}, JAX against TensorFlow", found, "1.5 times", median(ratios) <= 1.5)


def rows(folder):
    runs = [[measured(enlarged, folder, s, count=n) for n in (15_000, 150_000)] for s in SEEDS]
    ratios = [large["epoch"] / small["epoch"] for small, large in runs]
    work = "150,000 images against 15,000"
    report(f"{work}, an epoch", f"{spread(ratios, '.1f')} times", "11 times", median(ratios) <= 11)
    growth = [large["peak"] - small["peak"] for small, large in runs]
    data = runs[0][1]["data"] - runs[0][0]["data"]
    found = f"{spread(growth, '+.2f')} GB for {data:.2f} GB of data"
    # The caller's array, and its one copy on the device, which here is the same memory.
    report(f"{work}, memory", found, "the data and one copy", median(growth) <= 2 * data)


if __name__ == "__main__":
    if sys.argv[1].startswith("{"):
        serve(lambda function, **task: globals()[function](**task))
    else:
        header("Speed")
        for name in sys.argv[2:] or ("start", "efficiency", "backends", "rows"):
            globals()[name](sys.argv[1])
