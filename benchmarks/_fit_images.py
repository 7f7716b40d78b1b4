"""One timed `fit` of fastak."""

import time

import numpy as np

import fastak as ak
from benchmarks._common import (
    load,
    memory_gb,
    run_script,
)

import keras  # isort: skip (after fastak, which chooses TensorFlow's CPU kernels)


class EpochTimer(keras.callbacks.Callback):
    """Validation included."""

    def __init__(self):
        super().__init__()
        self.seconds = []

    def on_epoch_begin(self, epoch, logs=None):
        self.start = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds.append(time.perf_counter() - self.start)


def measure(data, functional=False, epochs=None, **arguments):
    x, y, x_test, y_test = load(data)
    timer = EpochTimer()
    options = {"epochs": epochs, "callbacks": [timer]} if epochs else {}
    if functional:
        inputs = ak.ImageInput()
        outputs = ak.ClassificationHead()(ak.ImageBlock(augment=False)(inputs))
        model = ak.GraphAutoModel(inputs=inputs, outputs=outputs, verbose=0, **arguments)
        options |= {"validation_split": 0.1, "batch_size": 128}
    else:
        model = ak.ImageClassifier(verbose=0, **arguments)
    start = time.perf_counter()
    model.fit(x, y, **options)
    seconds = time.perf_counter() - start
    accuracy = float(np.mean(model.predict(x_test).ravel() == y_test.ravel()))
    return {
        "seconds": seconds,
        "accuracy": accuracy,
        "epoch_seconds": timer.seconds,
        "peak_gb": memory_gb(),
        "kernels": model.kernels_,
        "trials": int(model.leaderboard()["trial"].str.isdigit().sum()),
        "leaderboard": model.leaderboard().to_csv(),
    }


if __name__ == "__main__":
    run_script(None, measure)
