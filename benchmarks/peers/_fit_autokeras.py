"""AutoKeras's default image search, watched epoch by epoch. Runs in AutoKeras's environment.

Its model is tested after every epoch, with the clock stopped, and the run ends at the target. So it
is charged for neither its later trials nor its final retraining, which favours it.
"""

import contextlib
import tempfile
import time

import autokeras as ak
import keras
import numpy as np

from benchmarks._common import (
    load,
    memory_gb,
    run_script,
)


class Enough(BaseException):
    """Not an Exception, which KerasTuner would take for a failed trial."""


def measure(data, target, most_seconds, seed):
    x, y, x_test, y_test = load(data)
    # KerasTuner copies callbacks, so what they record is kept out here.
    state = {"start": time.perf_counter(), "curve": [], "epoch_seconds": []}
    labels = np.unique(y)

    class Watch(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            state["epoch_start"] = time.perf_counter()

        def on_epoch_end(self, epoch, logs=None):
            now = time.perf_counter()
            state["epoch_seconds"].append(now - state["epoch_start"])
            chosen = self.model.predict(x_test, batch_size=256, verbose=0).argmax(1)
            accuracy = float(np.mean(labels[chosen] == y_test.ravel()))
            state["curve"].append((now - state["start"], accuracy))
            state["start"] += time.perf_counter() - now
            if accuracy >= target or state["curve"][-1][0] > most_seconds:
                raise Enough

    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Enough):
        ak.ImageClassifier(directory=folder, seed=seed).fit(x, y, callbacks=[Watch()], verbose=0)
    return {
        "curve": state["curve"],
        "epoch_seconds": state["epoch_seconds"],
        "peak_gb": memory_gb(),
    }


if __name__ == "__main__":
    run_script(None, measure)
