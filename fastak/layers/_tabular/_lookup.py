"""From strings, as UTF-8 bytes padded with zeros, to ids.

All hashing stays within non-negative int32, which gives the same ids on every backend and in every
export. The constants are part of the saved format.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import INT, Layer, Shape, integers, register

CATEGORY_BYTES = 256  # only this many leading bytes tell categories apart
EMPTY = (1 << 31) - 1  # above every hash: an unused place in a vocabulary
_FEW = 32  # untuned; a vocabulary up to this size keeps the values that were seen only once
_MODULUS = 46337
_FACTORS = np.array(
    [[pow(b, k + 1, 32749) for k in range(CATEGORY_BYTES)] for b in (7919, 10007)], "int32"
)


def hashes_of(strings: np.ndarray) -> np.ndarray:
    """Compute `HashBytes` on the host."""
    high, low = np.moveaxis(strings @ _FACTORS[:, : strings.shape[-1]].T % _MODULUS, -1, 0)
    return high * _MODULUS + low


@register
class HashBytes(Layer):
    """One 31-bit number for each string. The empty string's is 0."""

    @framework.integer_arithmetic
    def call(self, strings: Any) -> Any:
        x = ops.cast(strings[..., :CATEGORY_BYTES], "int32")
        factors = (ops.convert_to_tensor(own)[: ops.shape(x)[-1]] for own in _FACTORS)
        high, low = (ops.sum(x * own, axis=-1) % _MODULUS for own in factors)
        return high * _MODULUS + low

    def compute_output_spec(self, strings: Any) -> Any:
        return keras.KerasTensor(strings.shape[:-1], "int32")


@register
class Lookup(Layer):
    """Numbers each column's hashes from 1, the most frequent first. An unknown hash gets 0.

    Args:
        sizes: The most entries in each column's vocabulary.
    """

    adapt_rows = 200_000

    def __init__(self, sizes: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes = tuple(sizes)

    def build(self, input_shape: Shape) -> None:
        shape = (sum(self.sizes),)
        self.keys = self.add_weight(shape, "zeros", INT, trainable=False, name="keys")
        self.ids = self.add_weight(shape, "zeros", INT, trainable=False, name="ids")

    def adapt(self, hashes: np.ndarray) -> None:
        found = [
            _vocabulary(h, size)
            for h, size in zip(hashes.reshape(-1, len(self.sizes)).T, self.sizes, strict=True)
        ]
        self.keys.assign(np.concatenate([keys for keys, _ in found]))
        self.ids.assign(np.concatenate([ids for _, ids in found]))

    @framework.integer_arithmetic
    def call(self, hashes: Any) -> Any:
        ends = np.cumsum(self.sizes)
        place, known = find(integers(self.keys), hashes, ends - self.sizes, ends)
        return ops.where(known, framework.gather(integers(self.ids), place), 0)

    def compute_output_spec(self, hashes: Any) -> Any:
        return keras.KerasTensor(hashes.shape, "int32")


@register
class TokenLookup(Lookup):
    """One vocabulary for a sequence of hashes, in which 0 stays padding and 1 is unknown."""

    adapt_rows = 50_000

    def adapt(self, hashes: np.ndarray) -> None:
        super().adapt(hashes[hashes > 0][:, None])

    @framework.integer_arithmetic
    def call(self, hashes: Any) -> Any:
        return ops.where(hashes > 0, super().call(hashes) + 1, 0)


def find(keys: Any, wanted: Any, starts: Any, ends: Any) -> tuple[Any, Any]:
    """Binary-search the sorted `keys[start:end]`. Return a place, and whether `wanted` is there."""
    starts, last = np.asarray(starts, "int32"), np.asarray(ends, "int32") - 1
    first = ops.zeros_like(wanted) + integers(starts)
    return bisect(keys, wanted, first, last, int((last - starts).max()))


def bisect(keys: Any, wanted: Any, place: Any, last: Any, farthest: int) -> tuple[Any, Any]:
    """Search as `find` does, from each `place` to its `last`, at most `farthest` beyond it."""
    levels = farthest.bit_length()

    def step(place: Any, level: Any) -> Any:
        further = ops.minimum(place + (1 << (levels - 1 - level)), last)
        return ops.where(framework.gather(keys, further) <= wanted, further, place)

    place = framework.descend(step, place, levels)
    return place, ops.equal(framework.gather(keys, place), wanted)


def _vocabulary(hashes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted keys and their ids, `size` of each."""
    distinct, counts = np.unique(hashes, return_counts=True)
    ranked = np.argsort(-counts, kind="stable")[:size]
    if len(distinct) > _FEW:  # values seen once get id 0, and so train it for unseen values
        ranked = ranked[counts[ranked] > 1]
    keys, ids = np.full(size, EMPTY), np.zeros(size, "int64")
    keys[: len(ranked)], ids[: len(ranked)] = distinct[np.sort(ranked)], np.argsort(ranked) + 1
    return keys, ids
