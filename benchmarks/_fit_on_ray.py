"""One search on a private Ray, in which every trial costs the same."""

import os
import statistics
import time

from _common import load, serve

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
    start = time.perf_counter()
    model.fit(x[:ROWS], y[:ROWS], epochs=1, validation_split=0.1)
    whole = time.perf_counter() - start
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


if __name__ == "__main__":
    serve(measure)
