"""Search problems with the shapes of the recorded data sets. Their values are never learned."""

import functools

import numpy as np
import pandas as pd

import fastak as ak
from fastak.data import Splitting, read


def _read(estimator, x, y):
    graph = estimator._graph()
    splitting = Splitting(groups=False)
    return graph, read(x, y, graph.topology.inputs, graph.heads, splitting=splitting, seed=0)


@functools.cache
def images():
    x = np.broadcast_to(np.uint8(7), (50_000, 32, 32, 3))
    return _read(ak.ImageClassifier(pretrained=False), x, np.arange(len(x)) % 10)


@functools.cache
def table(rows=32_561, numbers=6, sizes=(9, 16, 7, 15, 6, 5, 2, 42), models=None):
    """By default like Adult."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.random((rows, numbers), "float32")).add_prefix("number_")
    for number, size in enumerate(sizes):
        x[f"category_{number}"] = pd.Categorical(rng.integers(size, size=rows))
    return _read(ak.StructuredDataClassifier(models=models), x, np.arange(rows) % 2)


TASKS = {"cifar10": images, "adult": table, "million": functools.partial(table, 10**6, 50, ())}
