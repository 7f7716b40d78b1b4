"""Runs one of the fits that `gpu.py` times, in any checkout, and says where its time went."""

import functools
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from sklearn import datasets

from benchmarks._common import (
    image_file,
    load,
    run_script,
)


def images(ak, folder, name, rows=None, **arguments):
    x, y, x_test, y_test = load(image_file(folder, name))
    return ak.ImageClassifier(**arguments), (x[:rows], y[:rows]), (x_test[:rows], y_test[:rows])


def california(ak, folder, rows=None, **arguments):
    x = pd.read_csv(Path(folder, "california_housing/housing.csv.gz"))
    x = x.sample(frac=1, random_state=0)[:rows]
    y, cut = x.pop("median_house_value"), len(x) * 4 // 5
    model = ak.StructuredDataRegressor(**{"models": ["mlp"]} | arguments)
    return model, (x[:cut], y[:cut]), (x[cut:], y[cut:])


def friedman(ak, folder, rows=1_000_000, **arguments):
    x, y = datasets.make_friedman1(rows + 100_000, 50, noise=0.5, random_state=0)
    return ak.StructuredDataRegressor(**arguments), (x[:rows], y[:rows]), (x[rows:], y[rows:])


def score(model, x, y):
    """Compute the accuracy, or the RMSE."""
    return float(
        model.score(x, y) if hasattr(model, "classes_") else model.evaluate(x, y)[0] ** 0.5
    )


def air_quality(ak, folder, rows=None, **arguments):
    """As in AutoKeras's tutorial: humidity, from the last three hours of twelve sensors."""
    x = pd.read_csv(Path(folder, "air_quality/AirQualityUCI.csv"), sep=";", decimal=",")
    x = x.iloc[:rows, 2:15].dropna()
    y, steps = x.pop("AH"), {"lookback": 3, "predict_from": 1, "predict_until": 10}
    model, cut = ak.TimeseriesForecaster(models=["rnn"], **steps, **arguments), len(x) * 7 // 10
    model.fit = functools.partial(model.fit, validation_data=(x[cut:], y[cut:]))
    return model, (x[:cut], y[:cut]), None


def widest(ak, folder, rows=None, **arguments):
    """The largest preset for images, with the flips and shifts that a search accepts on photos."""
    from keras_tuner import Oracle

    class Widest(Oracle):
        def populate_space(self, trial_id):
            augmentation = {"horizontal_flip": True, "translation_factor": 0.08}
            values = {f"image_block/image_augmentation/{n}": v for n, v in augmentation.items()}
            values |= {"image_block/airbench_filters": 64, "learning_rate": 8e-3}
            head = {"hidden_units": 0, "label_smoothing": 0.2}
            values |= {f"classification_head/{name}": value for name, value in head.items()}
            return {"status": "RUNNING", "values": values}

    return images(ak, folder, "cifar10", rows, models=["cnn"], tuner=Widest, **arguments)


def measure(checkout, work, folder, fit=None, pretend_gpu=False, **arguments):
    sys.path.insert(0, checkout)
    import fastak as ak
    from fastak.backend import Gpu, framework
    from fastak.blocks import Graph
    from fastak.training._layer_fitter import LayerFitter

    from benchmarks.speed._compiling import RUNNING, Compiling  # isort: skip (after fastak, which starts Keras)

    if pretend_gpu and not framework.gpus():
        framework.gpus = lambda: [Gpu("Pretend GPU", None)]
    model, training, test = globals()[work](ak, folder, seed=0, verbose=0, **arguments)
    watch = Compiling(runs=True)
    watch.watch(type(model), "_read", "reading")
    watch.watch(Graph, "build", "building")
    watch.watch(LayerFitter, "fit", "fitting layers")
    with warnings.catch_warnings(record=True, action="always") as heard:
        start = time.monotonic()
        model.fit(*training, **fit or {})
        seconds, shares = time.monotonic() - start, watch.shares()
        found = {"programs": len(watch.compilations), "calls": len(watch.spans[RUNNING])}
        found |= {"score": test and score(model, *test), "kernels": model.kernels_}
    return found | {
        "seconds": seconds,
        "shares": shares | {"other": seconds - sum(shares.values())},
        "trials": int(model.leaderboard()["trial"].str.isdigit().sum()),
        "fallbacks": sum(warning.category is ak.FallbackWarning for warning in heard),
    }


if __name__ == "__main__":
    run_script(None, measure)
