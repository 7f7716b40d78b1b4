"""One network trained by fastak and by stock Keras. Each side returns a steady epoch's seconds."""

import math
from statistics import median

import numpy as np
from _fit_fastak import EpochTimer
from PIL import Image

import fastak as ak

import keras  # isort: skip (after fastak, so that both sides get the same CPU kernels)
from keras import layers  # isort: skip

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


def theirs(kind, x, y, seed, batch_size=128, *, on_host=False):
    """With `on_host`, preprocessing is done image by image in a `PyDataset`."""
    keras.utils.set_random_seed(seed)
    first = [layers.Normalization()]
    first[0].adapt(x[:2000])
    if kind == "images":
        first += [layers.RandomTranslation(SHIFT, SHIFT), layers.RandomRotation(TURN)]
    last = layers.Dense(int(y.max()) + 1, activation="softmax")
    model = keras.Sequential(
        [keras.Input(x.shape[1:]), *(() if on_host else first), *BODIES[kind](), last]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return _steady(model, x, y, batch_size, _OneByOne if on_host else None)


def _steady(model, x, y, batch_size, dataset=None):
    """Validation included. The first epoch, which compiles, is left out."""
    timer, cut = EpochTimer(), len(x) * 11 // 12
    parts = (x[:cut], y[:cut]), (x[cut:], y[cut:])
    settings = {"epochs": 4, "callbacks": [timer], "verbose": 0, "batch_size": batch_size}
    if dataset:
        parts = (dataset(*parts[0], settings.pop("batch_size")),), (x[cut:] / 255, y[cut:])
    model.fit(*parts[0], validation_data=parts[1], **settings)
    return median(timer.seconds[1:])


class _OneByOne(keras.utils.PyDataset):
    def __init__(self, x, y, batch_size):
        super().__init__()
        self.x, self.y, self.size, self.rng = x, y, batch_size, np.random.default_rng(0)

    def __len__(self):
        return math.ceil(len(self.x) / self.size)

    def __getitem__(self, number):
        rows = slice(number * self.size, (number + 1) * self.size)
        return np.stack([self._changed(image) for image in self.x[rows]]), self.y[rows]

    def _changed(self, image):
        turn, *shifts = self.rng.uniform(-1, 1, 3)
        shift = tuple(SHIFT * len(image) * s for s in shifts)
        moved = Image.fromarray(image[..., 0]).rotate(
            360 * TURN * turn, Image.Resampling.BILINEAR, translate=shift
        )
        return np.asarray(moved, "float32")[..., None] / 255
