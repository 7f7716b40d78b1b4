"""A pretrained transformer of BERT's kind, which makes one vector of a text's pieces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import register
from fastak.layers._text._tokens import unit_rows
from fastak.layers._transformer import Block, PretrainedTransformer


@register
class TextEncoder(PretrainedTransformer):
    """A unit vector for each row of ids, which are negative after the text's end.

    A long text is read in windows, and its vector is the mean of all its pieces' outputs. A batch
    costs as much as its longest text.

    Args:
        vocabulary: The number of ids. Their embeddings are never trained.
        window: The most ids that attend to each other, `opening` and `closing` included.
        opening: The ids before each window's pieces. `closing` is the one after them.
        relative: Attention has a bias for each pair of places, as in MPNet.
        pooling: "mean", or "first" for the output of each window's first id.
        typical: The number of pieces in a typical text. Only the estimate of the cost uses it.
    """

    _fixed = ("pieces", "offsets")

    def __init__(
        self,
        vocabulary: int,
        width: int,
        depth: int,
        heads: int,
        hidden: int,
        epsilon: float,
        window: int,
        opening: Sequence[int],
        closing: int,
        relative: bool = False,
        pooling: str = "mean",
        typical: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(width, depth, heads, hidden, epsilon, **kwargs)
        self.vocabulary, self.window = vocabulary, window
        self.opening, self.closing = tuple(opening), closing
        self.relative, self.pooling, self.typical = relative, pooling, typical

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            "pieces": (self.vocabulary, self.width),
            "positions": (self.window, self.width),
            "norm": (2, self.width),
            **({"offsets": (self.heads, self.window, self.window)} if self.relative else {}),
            **super().shapes,
        }

    @property
    def row_flops(self) -> float:
        """The flops for a typical text."""
        return self._flops(self.typical + len(self.opening) + 1, self.window)

    def compute_output_spec(self, ids: Any) -> Any:
        return keras.KerasTensor((ids.shape[0], self.width), "float32")

    def call(self, ids: Any) -> Any:
        ids = ops.cast(ids, "int32")
        longest = ops.maximum(ops.max(ops.sum(ops.cast(ids >= 0, "int32"), axis=1)), 1)
        return framework.on_first_columns(self._encode, ids, longest)

    def _encode(self, ids: Any) -> Any:
        rows = ops.shape(ids)[0]
        ids, present, counted = self._windows(ids)
        steps, get = ops.shape(ids)[1], ops.convert_to_tensor
        x = framework.gather(get(self.pieces), ids) + get(self.positions)[:steps]
        bias = ops.reshape(ops.where(present, 0.0, -1e9), (-1, 1, 1, steps))
        bias = bias + get(self.offsets)[:, :steps, :steps] if self.relative else bias

        def block(x: Any, own: Block) -> Any:
            x = self._normalise(x + self._mixed(x, own, steps, bias), own["mixing_norm"])
            return self._normalise(x + self._narrowed(x, own), own["narrowing_norm"])

        x = self._normalise(ops.reshape(x, (-1, self.width)), get(self.norm))
        x = self._through_blocks(block, x)
        x = x * ops.cast(ops.reshape(counted, (-1, 1)), "float32")
        return unit_rows(ops.sum(ops.reshape(x, (rows, -1, self.width)), axis=1))

    def _windows(self, ids: Any) -> tuple[Any, Any, Any]:
        """Split ids into windows, one a row. Return their ids, presence mask and pooling mask."""
        (rows, length), opened = ops.shape(ids), len(self.opening)
        most = self.window - opened - 1
        size = min(length, most) if isinstance(length, int) else ops.minimum(length, most)
        count = (length + size - 1) // size
        ids = ops.pad(ids, ((0, 0), (0, most)), constant_values=-1)[:, : count * size]
        ids = ops.pad(ops.reshape(ids, (-1, size)), ((0, 0), (opened, 1)), constant_values=-1)
        pieces = ops.sum(ops.cast(ids >= 0, "int32"), axis=1, keepdims=True)
        places = ops.convert_to_tensor(np.arange(self.window, dtype="int32"))[: size + opened + 1]
        opening = np.pad(np.array(self.opening, "int32"), (0, self.window - opened))
        marks = ops.convert_to_tensor(opening)[: size + opened + 1]
        marks = ops.where(ops.equal(places, pieces + opened), self.closing, marks)
        present = places <= pieces + opened
        is_first = ops.equal(ops.arange(rows * count, dtype="int32") % count, 0)[:, None]
        counted = (present if self.pooling == "mean" else places < 1) & (is_first | (pieces > 0))
        return ops.where(ids >= 0, ids, marks), present, counted
