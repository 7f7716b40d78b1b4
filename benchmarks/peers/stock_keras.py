"""The same network and batch size in fastak and in stock Keras `fit`, on TensorFlow and JAX.

Usage: python -m benchmarks.peers.stock_keras DATA
"""

from statistics import median

import numpy as np
import pandas as pd

import fastak as ak
from benchmarks._common import (
    SEEDS,
    header,
    image_file,
    in_fresh_process,
    load,
    report,
    run_script,
)
from benchmarks._fit_images import EpochTimer

import keras  # isort: skip (after fastak, so that both sides get the same CPU kernels)
from keras import layers  # isort: skip

WORK = {"images": "Images", "table": "A small table model", "sequences": "Sequences"}
SHIFT, TURN = 0.1, 0.03
BODIES = {
    "images": lambda: [
        layers.Conv2D(16, 4, 2, "same", activation="relu"),
        layers.Conv2D(32, 3, 2, "same", activation="relu"),
        layers.Flatten(),
        layers.Dense(128, activation="relu"),
    ],
    "table": lambda: [layers.Dense(64, activation="relu"), layers.Dense(64, activation="relu")],
    "sequences": lambda: [layers.LSTM(64)],
}


class Body(ak.Block):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def build(self, hp, inputs):
        x = inputs[0]
        for layer in BODIES[self.kind]():
            x = layer(x)
        return x


def ours(kind, x, y, seed, batch_size=128):
    node = ak.ImageInput() if kind == "images" else ak.Input()
    features = ak.Normalization()(node)
    if kind == "images":
        changes = SHIFT, False, False, TURN, 0.0, 0.0
        features = ak.ImageAugmentation(*changes, cutout_factor=0.0)(features)
    head = ak.ClassificationHead(dropout=0.0)(Body(kind)(features))
    settings = {"optimizer": "adam", "learning_rate": 1e-3, "seed": seed, "verbose": 0}
    return _steady(ak.AutoModel(node, head, max_trials=1, **settings), x, y, batch_size)


def theirs(kind, x, y, seed, batch_size=128):
    keras.utils.set_random_seed(seed)
    first = [layers.Normalization()]
    first[0].adapt(x[:2000])
    if kind == "images":
        first += [layers.RandomTranslation(SHIFT, SHIFT), layers.RandomRotation(TURN)]
    last = layers.Dense(int(y.max()) + 1, activation="softmax")
    model = keras.Sequential([keras.Input(x.shape[1:]), *first, *BODIES[kind](), last])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return _steady(model, x, y, batch_size)


def _steady(model, x, y, batch_size):
    """Validation included. The first epoch, which compiles, is left out."""
    timer, cut = EpochTimer(), len(x) * 11 // 12
    parts = (x[:cut], y[:cut]), (x[cut:], y[cut:])
    settings = {"epochs": 4, "callbacks": [timer], "verbose": 0, "batch_size": batch_size}
    model.fit(*parts[0], validation_data=parts[1], **settings)
    return median(timer.seconds[1:])


def rows(folder, kind):
    if kind == "table":
        frame = pd.read_csv(f"{folder}/california_housing/housing.csv.gz").dropna()
        y = pd.factorize(frame.pop("ocean_proximity"))[0]
        order = np.random.default_rng(0).permutation(len(y))
        return frame.to_numpy("float32")[order], y[order]
    x, y, *_ = load(image_file(folder))
    return (x[:8000, ..., None] if kind == "images" else x[:8000].astype("float32")), y[:8000]


def measure(folder):
    """For each kind of data and each seed, the seconds of a steady epoch on both sides."""
    found = {}
    for kind in WORK:
        x, y = rows(folder, kind)
        found[kind] = [[side(kind, x, y, seed) for side in (ours, theirs)] for seed in SEEDS]
    return found


def main(folder):
    header("A steady epoch, against stock Keras")
    for backend, name in (("tensorflow", "TensorFlow"), ("jax", "JAX")):
        found = in_fresh_process("peers.stock_keras", env={"KERAS_BACKEND": backend}, folder=folder)
        for kind, pairs in found.items():
            own, stock = (f"{median(side):.3f} s" for side in zip(*pairs, strict=True))
            ratio, least = median(b / a for a, b in pairs), 3 if kind == "table" else 1
            report(f"{WORK[kind]}, {name}", own, f"{least} times", ratio > least, peer=stock)


if __name__ == "__main__":
    run_script(main, measure)
