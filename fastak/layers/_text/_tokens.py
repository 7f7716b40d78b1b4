"""From UTF-8 bytes to characters, words and n-grams, each a positive number with 0 as padding.

The ranges and the constants are part of the saved format.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import Layer, Shape, register

MODULUS = 4_194_301  # times 509, plus as much again, still fits int32

Ranges = Sequence[tuple[int, int]]
SPACES: Ranges = ((0x1, 0x20), (0x7F, 0xA0), (0x2000, 0x200B), (0x2028, 0x202F), (0x3000, 0x3000))
# Each of these is a word by itself: punctuation, symbols, emoji, and scripts that use no spaces.
LONERS: Ranges = (
    *((0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0xBF), (0x60C, 0x61F), (0x964, 0x965)),
    *((0xE00, 0x109F), (0x1780, 0x17FF), (0x2010, 0x9FFF), (0xF900, 0x10FFFF)),
)
# The capitals of Latin, Greek and Cyrillic, by how far their small letters are from them.
_CAPITALS: dict[int, Ranges] = {
    32: ((0x41, 0x5A), (0xC0, 0xD6), (0xD8, 0xDE), (0x391, 0x3AB), (0x410, 0x42F)),
    80: ((0x400, 0x40F),),
}
# Where capital and small letters alternate, from a capital.
_PAIRED: Ranges = ((0x100, 0x12F), (0x139, 0x148), (0x14A, 0x177), (0x179, 0x17E), (0x1EA0, 0x1EFF))
_TABLED = 0x3001
_WORD = 32  # only this many leading characters tell words apart


class _Numbers(Layer):
    """Gives `length` whole numbers a row."""

    def __init__(self, length: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.length = length

    def compute_output_spec(self, inputs: Any) -> Any:
        return keras.KerasTensor((inputs.shape[0], self.length), "int32")


@register
class Characters(_Numbers):
    """The first code points, in lower case, with full-width forms and all spaces made plain."""

    @framework.integer_arithmetic
    def call(self, strings: Any) -> Any:
        point = code_points(strings, self.length)
        point = ops.where((point >= 0xFF01) & (point <= 0xFF5E), point - 0xFEE0, point)
        shift = framework.gather(ops.convert_to_tensor(_shifts()), ops.minimum(point, _TABLED))
        return point + ops.cast(shift, "int32")


@register
class Words(_Numbers):
    """A hash of each of the first words in `Characters`' output."""

    @framework.integer_arithmetic
    def call(self, points: Any) -> Any:
        present = points > 0x20
        joins = framework.gather(ops.convert_to_tensor(_joiners()), ops.minimum(points, _TABLED))
        joins = joins | ((points > LONERS[-2][1]) & (points < LONERS[-1][0]))
        starts = present & ops.logical_not(joins & ops.pad(joins, ((0, 0), (1, 0)))[:, :-1])
        word, place = count_marks(starts), ops.arange(points.shape[1], dtype="int32")
        first = collect(ops.where(starts, place, 0), word, self.length)
        within = place - ops.take_along_axis(first, ops.minimum(word, self.length - 1), axis=1)

        def factors(base: int) -> Any:
            table = np.array([pow(base, k + 1, 524_287) for k in range(_WORD)] + [0], "int32")
            return framework.gather(ops.convert_to_tensor(table), ops.clip(within, 0, _WORD))

        terms = (points % 1021 + 1) * factors(48_271) + points // 1021 * factors(69_621)
        sums = collect(ops.where(present, terms % MODULUS + 1, 0), word, self.length)
        return ops.where(sums > 0, sums % MODULUS + 1, 0)


@register
class NGrams(Layer):
    """A hash of every run of `shortest` to `longest` symbols, order after order."""

    def __init__(self, shortest: int, longest: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shortest = shortest
        self.longest = longest

    @framework.integer_arithmetic
    def call(self, symbols: Any) -> Any:
        padded, length = ops.pad(symbols, ((0, 0), (0, self.longest))), symbols.shape[1]
        hashes, found = 1_234_567, []
        for k in range(self.longest):
            last = padded[:, k : k + length]
            hashes = (hashes * 509 + last) % MODULUS
            found += [ops.where(last > 0, hashes + 1, 0)] * (k + 1 >= self.shortest)
        return ops.concatenate(found, axis=1)

    def compute_output_spec(self, symbols: Any) -> Any:
        rows, length = symbols.shape
        return keras.KerasTensor((rows, length * (self.longest - self.shortest + 1)), "int32")


@register
class TfIdf(Layer):
    """From `TokenLookup`'s ids to a unit vector of the `size` tokens, weighted by their rarity."""

    adapt_rows = 20_000
    scales_inputs = True

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def build(self, input_shape: Shape) -> None:
        self.rarity = self.add_weight((self.size,), "ones", trainable=False, name="rarity")

    def adapt(self, ids: np.ndarray) -> None:
        counts = np.bincount(ids_once(ids).reshape(-1), minlength=self.size + 2)[2:]
        self.rarity.assign(rarity(counts, len(ids)))

    @framework.integer_arithmetic
    def call(self, ids: Any) -> Any:
        counts = collect(ops.ones_like(ids), ids, self.size + 2)[:, 2:]
        return unit_rows(ops.where(counts > 0, ops.convert_to_tensor(self.rarity), 0.0))

    def compute_output_spec(self, ids: Any) -> Any:
        return keras.KerasTensor((ids.shape[0], self.size), "float32")


def code_points(strings: Any, length: int) -> Any:
    """Decode the first `length` code points of each row of UTF-8 bytes."""
    x = ops.cast(strings[:, : 4 * length], "int32")
    padded = ops.pad(x, ((0, 0), (0, 3))) % 64
    two = x % 32 * 64 + padded[:, 1:-2]
    three = two * 64 + padded[:, 2:-1]
    four = (three * 64 + padded[:, 3:]) % (1 << 21)
    point = ops.where(x < 0xE0, ops.where(x < 0x80, x, two), ops.where(x < 0xF0, three, four))
    leads = (x > 0) & ((x < 0x80) | (x >= 0xC0))
    return collect(ops.where(leads, point, 0), count_marks(leads), length)


def ids_once(ids: np.ndarray) -> np.ndarray:
    """Sort each row, and turn its repeats into padding."""
    ordered = np.sort(ids, axis=1)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = 0
    return ordered


def rarity(counts: np.ndarray, rows: int) -> np.ndarray:
    """Compute the smoothed inverse document frequency."""
    return (1 + np.log((1 + rows) / (1 + counts))).astype("float32")


def unit_rows(x: Any) -> Any:
    return x * ops.rsqrt(ops.maximum(ops.sum(x * x, axis=1, keepdims=True), 1e-12))


@functools.cache
def _shifts() -> np.ndarray:
    """Build the table of offsets that normalise code points. The last entry serves all beyond."""
    table = np.zeros(_TABLED + 1, "int16")
    for distance, capitals in _CAPITALS.items():
        for low, high in capitals:
            table[low : high + 1] = distance
    for low, high in _PAIRED:
        table[low:high:2] = 1
    for low, high in SPACES:
        table[low : high + 1] = 0x20 - np.arange(low, high + 1)
    return table


@functools.cache
def _joiners() -> np.ndarray:
    """Build the table of which code points up to `_TABLED` form words with their neighbours."""
    table = np.arange(_TABLED + 1) > 0x20
    for low, high in LONERS:
        table[low : high + 1] = False
    return table


def count_marks(marks: Any) -> Any:
    """Return for each place the number, counted from 0, of the last mark up to that place."""
    return ops.maximum(ops.cumsum(ops.cast(marks, "int32"), axis=1) - 1, 0)


def collect(values: Any, slots: Any, length: int) -> Any:
    """Sum each row's values by slot, leaving out slots from `length` on."""
    rows = ops.shape(values)[0]
    flat = ops.arange(rows, dtype="int32")[:, None] * length + ops.minimum(slots, length - 1)
    kept = ops.reshape(ops.where(slots < length, values, 0), (-1,))
    return ops.reshape(ops.segment_sum(kept, ops.reshape(flat, (-1,)), rows * length), (-1, length))
