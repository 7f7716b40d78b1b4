"""Shapley values of a table's columns, from orders in which they replace a background row's values.

Each background row gets the same number of orders, and each order is also walked backwards. That
is exact where no more than two columns interact, and the values always add up.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from fastak.backend import reapply
from fastak.data import TableSpec
from fastak.layers import HashBytes, hashes_of, single
from fastak.serving import Predictor

Parts = Mapping[str, np.ndarray]  # a table's encoded rows, by the name of its part

# The predictions to spend on each explained row, though each background row gets a pair of orders.
_PREDICTIONS = 1500
# The most background rows. With texts or images each prediction costs far more.
_MAX_BACKGROUND, _MAX_COSTLY_BACKGROUND = 200, 8
_CHUNK = 1 << 22  # values of mixed rows at a time


def on_hashes(predictor: Predictor) -> Predictor:
    """Make a predictor that takes the hashes of categories in place of their bytes."""

    def build() -> keras.Model:
        model, inputs = predictor.factory(), {}
        for part, x in zip(predictor.specs.inputs[0].parts, model.inputs, strict=True):
            shape, dtype = (
                (x.shape[1:2], "int32") if part == "categories" else (x.shape[1:], x.dtype)
            )
            inputs[part] = keras.Input(shape, dtype=dtype)

        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            is_hashed = isinstance(layer, HashBytes) and args[0] is inputs.get("categories")
            return args[0] if is_hashed else layer(*args, **kwargs)

        given = list(inputs.values())
        return keras.Model(single(given), single(reapply(model, given, call)))

    return Predictor(predictor.specs, build, predictor.kernels)


def parts_of(spec: TableSpec, columns: Sequence[Any], rows: Any) -> dict[str, np.ndarray]:
    """Take some of the encoded rows, in the form that `on_hashes` takes."""
    taken = {part: np.asarray(x[rows]) for part, x in zip(spec.parts, columns, strict=True)}
    return {part: hashes_of(x) if part == "categories" else x for part, x in taken.items()}


def background_rows(spec: TableSpec, count: int) -> np.ndarray:
    """Choose which of a background's `count` rows to use."""
    most = _MAX_BACKGROUND if spec.is_tabular else _MAX_COSTLY_BACKGROUND
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def shapley_values(
    predictor: Predictor,
    columns: Sequence[Any],
    background: Parts,
    progress: Callable[[int, int], None],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each row's values as (used columns, outputs), and the background's mean outputs.

    The columns come in the order of the spec's `groups`. A part that `background` lacks is blank.
    """
    spec, rows = predictor.specs.inputs[0], len(columns[0])
    assert isinstance(spec, TableSpec)
    width, count = (
        sum(map(len, spec.groups.values())),
        max(map(len, background.values()), default=1),
    )
    ranks = _ranks(width, count, _PREDICTIONS * spec.is_tabular)
    partners = np.arange(len(ranks)) * count // len(ranks)

    def predict(row: Parts, partners: np.ndarray, masks: np.ndarray) -> np.ndarray:
        mixed = _mixed(spec, row, background, partners, masks)
        return predictor.outputs(mixed, many=spec.is_tabular)[0]

    turns = ranks.argsort(axis=1)  # the column that each step of an order replaces
    for number in range(rows):
        row = parts_of(spec, columns, slice(number, number + 1))
        if not number:
            starts = predict(row, np.arange(count), np.zeros((count, width), bool))
        # A step that replaces a cell by an equal one needs no prediction.
        orders, steps = np.nonzero(
            _differences(spec, row, background, count)[partners[:, None], turns]
        )
        size, values = (
            max(_CHUNK // sum(x.size for x in row.values()), 1),
            np.zeros((width, starts.shape[1])),
        )
        chunks = ((orders[n : n + size], steps[n : n + size]) for n in range(0, len(steps), size))
        found = [predict(row, partners[own], ranks[own] <= step[:, None]) for own, step in chunks]
        after = np.concatenate([starts[:0], *found]).astype("float64")
        is_first = np.diff(orders, prepend=-1)[:, None] > 0
        before = np.where(is_first, starts[partners[orders]], np.roll(after, 1, axis=0))
        np.add.at(values, turns[orders, steps], after - before)
        progress(number + 1, rows)
        yield values / len(ranks), starts.mean(axis=0, dtype="float64")


def _differences(spec: TableSpec, row: Parts, background: Parts, count: int) -> np.ndarray:
    """Mark the columns in which each background row may differ from `row`."""
    marks = {part: np.ones((count, len(own)), bool) for part, own in spec.groups.items()}
    marks |= {part: row[part] != background[part] for part in {"numbers", "categories"} & {*marks}}
    return np.hstack(list(marks.values()))


def _ranks(width: int, count: int, predictions: int) -> np.ndarray:
    """Draw the orders for `count` background rows in turn, as each column's rank in the order."""
    pairs = max(round(predictions / (2 * count * width)), 1)
    if math.factorial(min(width, 10)) <= 2 * pairs:
        return np.tile(list(itertools.permutations(range(width))), (count, 1))
    drawn = np.random.default_rng(0).random((count * pairs, width)).argsort(axis=1)
    return np.stack([drawn, width - 1 - drawn], axis=1).reshape(-1, width)


def _mixed(
    spec: TableSpec, row: Parts, background: Parts, partners: np.ndarray, masks: np.ndarray
) -> list[np.ndarray]:
    """Make rows that have `row`'s columns where `masks` is true, and their partners' elsewhere."""
    ends, mixed = np.cumsum([len(own) for own in spec.groups.values()]), []
    for (part, own), mask in zip(row.items(), np.split(masks, ends[:-1], axis=1), strict=True):
        other = background[part][partners] if part in background else np.zeros_like(own)
        if part.startswith("text"):  # the two texts' padding may differ
            longest = max(own.shape[1], other.shape[1])
            own, other = (np.pad(x, ((0, 0), (0, longest - x.shape[1]))) for x in (own, other))
        mixed.append(np.where(mask.reshape(*mask.shape, *[1] * (own.ndim - 2)), own, other))
    return mixed
