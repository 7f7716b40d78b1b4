"""The first candidate of every family of model, on generated data of everyday shapes."""

import functools

import numpy as np
import pandas as pd

import fastak as ak
from fastak.backend import KernelManager
from fastak.data import Splitting
from fastak.training import Scorer, Trainer
from fastak.training._problem import SearchProblem


def images(rows, shape):
    return np.random.default_rng(0).integers(0, 256, (rows, *shape), "uint8"), np.arange(rows) % 10


def table(rows):
    """Like Adult: six numbers and eight categories."""
    rng = np.random.default_rng(0)
    numbers = {f"number_{k}": rng.normal(size=rows) for k in range(6)}
    categories = {f"category_{k}": rng.choice(list("abcdefghij"[: k + 2]), rows) for k in range(8)}
    return pd.DataFrame(numbers | categories), np.arange(rows) % 2


def texts(rows):
    """Like SST-2: up to 40 words of a vocabulary of 5,000."""
    rng = np.random.default_rng(0)
    words = [" ".join(f"w{k}" for k in rng.integers(5000, size=3 + n % 38)) for n in range(rows)]
    return words, np.arange(rows) % 2


def series(rows):
    """Hourly, with a daily season and a category that is known in advance."""
    rng = np.random.default_rng(0)
    load = np.sin(np.arange(rows) * np.pi / 12) + rng.normal(0, 0.1, rows)
    return pd.DataFrame({"tariff": rng.choice(["day", "night"], rows)}), load


DIGITS = functools.partial(images, shape=(28, 28))
COLOUR = functools.partial(images, shape=(32, 32, 3))
_DISTORTED = {"augment": ak.ImageAugmentation(0.1, False, True, 0.025, 0.1, 0.0, cutout_factor=0.0)}
_FORECASTER = functools.partial(ak.TimeseriesForecaster, lookback=96, predict_until=24)

# For each: the estimator, the name in `models`, and the data.
FAMILIES = {
    "MNIST": (ak.ImageClassifier, "cnn", DIGITS),
    "CIFAR-10, augmented": (functools.partial(ak.ImageClassifier, **_DISTORTED), "cnn", COLOUR),
    "Image MLP": (ak.ImageClassifier, "mlp", DIGITS),
    "ResNet": (ak.ImageClassifier, "resnet", COLOUR),
    "Xception": (ak.ImageClassifier, "xception", COLOUR),
    "EfficientNet": (ak.ImageClassifier, "efficient", COLOUR),
    "Frozen ResNet-18": (ak.ImageClassifier, "pretrained", COLOUR),
    "Fine-tuned ResNet-18": (ak.ImageClassifier, "fine_tuned", COLOUR),
    "Table trees": (ak.StructuredDataClassifier, "trees", table),
    "Table linear": (ak.StructuredDataClassifier, "linear", table),
    "Table network": (ak.StructuredDataClassifier, "mlp", table),
    "Table RealMLP": (ak.StructuredDataClassifier, "realmlp", table),
    "Text linear": (ak.TextClassifier, "linear", texts),
    "Text CNN": (ak.TextClassifier, "cnn", texts),
    "Text RNN": (ak.TextClassifier, "rnn", texts),
    "Text transformer": (ak.TextClassifier, "transformer", texts),
    "Forecast linear": (_FORECASTER, "linear", series),
    "Forecast MLP": (_FORECASTER, "mlp", series),
    "Forecast CNN": (_FORECASTER, "cnn", series),
    "Forecast RNN": (_FORECASTER, "rnn", series),
}
# The presets "medium" and "huge" of two of those, with the augmentation that a search accepts.
_SHIFTED = {"translation_factor": 0.05}
AIRBENCH = {
    "MNIST, airbench": ("MNIST", {"airbench_filters": 16, **_SHIFTED}),
    "CIFAR-10, airbench": (
        "CIFAR-10",
        {"airbench_filters": 64, "horizontal_flip": True, **_SHIFTED},
    ),
}
# These take no gradient steps.
GRADIENT_FREE = [name for name, (_, family, _) in FAMILIES.items() if family in ("trees", "linear")]
GRADIENT_FREE.append("Frozen ResNet-18")


def trainer_of(name, rows, kernels="auto", **settings):
    kind, family, data = (FAMILIES | {"CIFAR-10": (ak.ImageClassifier, "cnn", COLOUR)})[name]
    estimator = kind(models=[family])
    graph = estimator._graph()
    dataset = estimator._read(graph, *data(rows), splitting=Splitting(fraction=0.2), seed=0)
    scorer = Scorer(graph.heads, dataset.specs)
    return Trainer(
        SearchProblem(graph, dataset, scorer, KernelManager(kernels), seed=0, **settings)
    )
