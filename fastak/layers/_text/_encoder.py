"""A pretrained transformer of BERT's kind, which makes one vector of a text's pieces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import framework
from fastak.layers._base import Layer, Shape, register
from fastak.layers._text._tokens import unit_rows

_SUBLAYERS = ("attention", "mixing", "widening", "narrowing")


@register
class TextEncoder(Layer):
    """A unit vector for each row of ids, which are negative after the text's end.

    A long text is read in windows, and its vector is the mean of all its pieces' outputs. A batch
    costs as much as its longest text. Each weight of the blocks has them on its first axis.

    Args:
        vocabulary: The number of ids. Their embeddings are never trained.
        hidden: The width inside a block's two dense layers.
        window: The most ids that attend to each other, `opening` and `closing` included.
        opening: The ids before each window's pieces. `closing` is the one after them.
        relative: Attention has a bias for each pair of places, as in MPNet.
        pooling: "mean", or "first" for the output of each window's first id.
        typical: The pieces of a typical text, which only the estimate of its cost uses.
    """

    scales_inputs = avoids_xla = True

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
        super().__init__(**{"autocast": False, **kwargs})
        self.vocabulary, self.width, self.depth, self.heads = vocabulary, width, depth, heads
        self.hidden, self.epsilon, self.window = hidden, epsilon, window
        self.opening, self.closing = tuple(opening), closing
        self.relative, self.pooling, self.typical = relative, pooling, typical
        self.supports_jit = not framework.RUNS_WITHOUT_XLA

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the weights, by their names. Each `norm` is a scale and then an offset."""
        depth, width, hidden = self.depth, self.width, self.hidden
        sizes = (width, 3 * width), (width, width), (width, hidden), (hidden, width)
        shapes: dict[str, tuple[int, ...]] = {
            "pieces": (self.vocabulary, width),
            "positions": (self.window, width),
            "norm": (2, width),
        }
        shapes |= {"offsets": (self.heads, self.window, self.window)} if self.relative else {}
        for name, size in zip(_SUBLAYERS, sizes, strict=True):
            shapes |= {f"{name}_kernel": (depth, *size), f"{name}_bias": (depth, size[1])}
        return shapes | dict.fromkeys(("mixing_norm", "narrowing_norm"), (depth, 2, width))

    @property
    def row_flops(self) -> float:
        """Of a typical text: forward, and if it trains also twice backward."""
        pieces = self.typical + len(self.opening) + 1
        each = self.width * (4 * self.width + 2 * self.hidden + 2 * min(pieces, self.window))
        return (6.0 if self.trainable else 2.0) * self.depth * pieces * each

    def build(self, input_shape: Shape) -> None:
        for name, shape in self.shapes.items():
            trains = name not in ("pieces", "offsets")
            setattr(self, name, self.add_weight(shape, "zeros", trainable=trains, name=name))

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

        def block(x: Any, own: dict[str, Any]) -> Any:
            def dense(x: Any, name: str) -> Any:
                return ops.matmul(x, own[f"{name}_kernel"]) + own[f"{name}_bias"]

            mixed = dense(self._attend(dense(x, "attention"), bias, steps), "mixing")
            x = self._normalise(x + mixed, own["mixing_norm"])
            narrowed = dense(_gelu(dense(x, "widening")), "narrowing")
            return self._normalise(x + narrowed, own["narrowing_norm"])

        blocks = {n: get(getattr(self, n)) for n in self.shapes if n.startswith(_SUBLAYERS)}
        x = self._normalise(ops.reshape(x, (-1, self.width)), get(self.norm))
        x = framework.in_turn(block, x, blocks)
        x = x * ops.cast(ops.reshape(counted, (-1, 1)), "float32")
        return unit_rows(ops.sum(ops.reshape(x, (rows, -1, self.width)), axis=1))

    def _windows(self, ids: Any) -> tuple[Any, Any, Any]:
        """A row for each window: its ids, which of those are there, and which count in the mean."""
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

    def _attend(self, projected: Any, bias: Any, steps: Any) -> Any:
        size = self.width // self.heads
        query, key, value = (
            ops.transpose(ops.reshape(part, (-1, steps, self.heads, size)), (0, 2, 1, 3))
            for part in ops.split(projected, 3, axis=1)
        )
        scores = ops.matmul(query * size**-0.5, ops.transpose(key, (0, 1, 3, 2))) + bias
        mixed = ops.transpose(ops.matmul(ops.softmax(scores), value), (0, 2, 1, 3))
        return ops.reshape(mixed, (-1, self.width))

    def _normalise(self, x: Any, norm: Any) -> Any:
        x = x - ops.mean(x, axis=1, keepdims=True)
        spread = ops.mean(x * x, axis=1, keepdims=True) + self.epsilon
        return x * ops.rsqrt(spread) * norm[0] + norm[1]


def _gelu(x: Any) -> Any:
    """In the one form that both converters take: ONNX lacks the `erfc` of TensorFlow's own."""
    return (x * 0.5) * (ops.erf(x * 0.5**0.5) + 1.0)
