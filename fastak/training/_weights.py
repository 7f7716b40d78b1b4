"""Weights that are set without gradients: from the training rows, or from stored values."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import assign, sublayers
from fastak.blocks._graph import Candidate
from fastak.data import Dataset, Fold, inputs_of, targets_of
from fastak.layers._solved import Lesson
from fastak.training._jobs import Weights

# Statistics come from a sample of this many numbers, which pins them down closely enough. A layer
# that needs more, such as a vocabulary, says how many rows in `adapt_rows`.
_SAMPLE = 1 << 21
_MOST_NUMBERS = 1 << 26
_FEWEST_ROWS = 256
_CHUNK = 1 << 22  # numbers on the device at a time


def set_weights(model: keras.Model, weights: Weights) -> None:
    for variable, value in zip(model.weights, weights, strict=True):
        assign(variable, value)
    for layer in caching_layers(model):
        layer.finalize_state()


def caching_layers(model: keras.Model) -> list[keras.Layer]:
    """Layers such as Keras's `Normalization`, which bake their weights into a compiled function."""
    return [layer for layer in sublayers(model) if hasattr(layer, "finalize_state")]


def learn_statistics(candidate: Candidate, dataset: Dataset, fold: Fold, **limits: Any) -> None:
    """Call `adapt` in graph order, and then each head's `solve`.

    They learn from the fold's training rows. `solve` may use its validation rows to tell when to
    stop. `limits` are `Lesson`'s, for all of the solving together.
    """
    model, rows = candidate.model, np.random.default_rng(0).permutation(fold.train)
    size = sum(math.prod(dataset.source.columns[n].shape[1:]) for n in inputs_of(dataset.specs))
    for layer in filter(_is_adaptable, model.layers):
        count = min(getattr(layer, "adapt_rows", _SAMPLE // size), _MOST_NUMBERS // size)
        count = max(count, _FEWEST_ROWS)
        layer.adapt(np.concatenate(list(_inputs(model, layer, dataset, np.sort(rows[:count])))))

    for done, (head, layer) in enumerate(candidate.solvers):
        most = getattr(layer, "solve_rows", None)
        held_out = np.random.default_rng(0).permutation(fold.validation)[: most and most // 4]
        shown = np.concatenate([rows[:most], held_out])
        targets = dataset.source.take(shown, targets_of(dataset.specs)[head], "weight")
        inputs = functools.partial(_inputs, model, layer, dataset, shown)
        lesson = Lesson(
            inputs,
            targets.pop("weight"),
            targets.popitem()[1],
            held_out=len(held_out),
            **limits,
        )
        dear = sum(hasattr(later, "solving_work") for _, later in candidate.solvers[done:])
        layer.solve(lesson.share(1 / max(dear, 1)))


def _inputs(
    model: keras.Model, layer: keras.Layer, dataset: Dataset, rows: np.ndarray
) -> Iterator[Any]:
    """What reaches `layer` for `rows`, in chunks that are small enough for the device."""
    taken = layer._inbound_nodes[0].arguments.args[0]  # `layer.input` would flatten a dict
    upstream = keras.Function(model.inputs, taken)
    names = inputs_of(dataset.specs)
    shapes = [dataset.source.columns[name].shape for name in names]
    shapes += [x.shape for x in keras.tree.flatten(taken)]
    length = max(_CHUNK // sum(math.prod(n or 1 for n in shape[1:]) for shape in shapes), 1)
    for start in range(0, len(rows), length):
        chunk = dataset.source.take(rows[start : start + length], *names).values()
        typed = [ops.cast(x, raw.dtype) for x, raw in zip(chunk, model.inputs, strict=True)]
        yield keras.tree.map_structure(ops.convert_to_numpy, upstream(typed))


def _is_adaptable(layer: Any) -> bool:
    """What a layer learns has to be in its weights, or a rebuilt model would lack it."""
    given = getattr(layer, "input_mean", None) is not None
    return hasattr(layer, "adapt") and bool(layer.weights) and not given
