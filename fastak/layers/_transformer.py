"""The arithmetic that all transformers share, and the base class of the pretrained ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from keras import ops

from fastak.backend import framework
from fastak.layers._base import Layer, Shape

_DENSE = ("attention", "mixing", "widening", "narrowing")
Block = Mapping[str, Any]  # one block's weights, by their names


def heads_of(projected: Any, steps: Any, heads: int) -> list[Any]:
    """Split side-by-side queries, keys and values, each into (rows, heads, steps, size)."""
    size = projected.shape[-1] // 3 // heads
    return [
        ops.transpose(ops.reshape(part, (-1, steps, heads, size)), (0, 2, 1, 3))
        for part in ops.split(projected, 3, axis=-1)
    ]


def attend(query: Any, key: Any, value: Any, bias: Any = None) -> Any:
    """Compute attention as (rows times steps, width), from queries that are already scaled.

    It uses two matrix products, because Keras's attention may call cuDNN and cannot fall back.
    """
    scores = ops.matmul(query, ops.transpose(key, (0, 1, 3, 2)))
    mixed = ops.matmul(ops.softmax(scores if bias is None else scores + bias), value)
    return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, value.shape[1] * value.shape[3]))


def self_attention(projected: Any, steps: Any, heads: int, bias: Any = None) -> Any:
    query, key, value = heads_of(projected, steps, heads)
    return attend(query * query.shape[-1] ** -0.5, key, value, bias)


class PretrainedTransformer(Layer):
    """Blocks of attention and two dense layers, whose weights have the blocks on their first axis.

    Args:
        hidden: The width inside a block's two dense layers.
    """

    scales_inputs = avoids_xla = True
    _fixed: tuple[str, ...] = ()  # the weights that never train

    def __init__(
        self, width: int, depth: int, heads: int, hidden: int, epsilon: float, **kwargs: Any
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.width, self.depth, self.heads = width, depth, heads
        self.hidden, self.epsilon = hidden, epsilon
        self.supports_jit = not framework.RUNS_WITHOUT_XLA

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the weights, by name. Each `norm` is a scale and then an offset."""
        depth, width, hidden = self.depth, self.width, self.hidden
        sizes = (width, 3 * width), (width, width), (width, hidden), (hidden, width)
        shapes: dict[str, tuple[int, ...]] = {}
        for name, size in zip(_DENSE, sizes, strict=True):
            shapes |= {f"{name}_kernel": (depth, *size), f"{name}_bias": (depth, size[1])}
        return shapes | dict.fromkeys(("mixing_norm", "narrowing_norm"), (depth, 2, width))

    def build(self, input_shape: Shape) -> None:
        for name, shape in self.shapes.items():
            trains = name not in self._fixed
            setattr(self, name, self.add_weight(shape, "zeros", trainable=trains, name=name))

    def _flops(self, steps: int, window: int) -> float:
        """Estimate the flops of a row of `steps` steps, tripled for the gradients if it trains."""
        each = self.width * (4 * self.width + 2 * self.hidden + 2 * min(steps, window))
        return (6.0 if self.trainable else 2.0) * self.depth * steps * each

    def _through_blocks(self, block: Callable[[Any, Block], Any], x: Any) -> Any:
        names = (name for name in self.shapes if name.startswith(_DENSE))
        stacked = {name: ops.convert_to_tensor(getattr(self, name)) for name in names}
        return framework.in_turn(block, x, stacked)

    def _mixed(self, x: Any, own: Block, steps: Any, bias: Any = None) -> Any:
        attended = self_attention(_dense(x, own, "attention"), steps, self.heads, bias)
        return _dense(attended, own, "mixing")

    def _narrowed(self, x: Any, own: Block) -> Any:
        return _dense(_gelu(_dense(x, own, "widening")), own, "narrowing")

    def _normalise(self, x: Any, norm: Any) -> Any:
        x = x - ops.mean(x, axis=1, keepdims=True)
        spread = ops.mean(x * x, axis=1, keepdims=True) + self.epsilon
        return x * ops.rsqrt(spread) * norm[0] + norm[1]


def _dense(x: Any, own: Block, name: str) -> Any:
    return ops.matmul(x, own[f"{name}_kernel"]) + own[f"{name}_bias"]


def _gelu(x: Any) -> Any:
    """Compute GELU in the form that both converters take: ONNX lacks TensorFlow's `erfc`."""
    return (x * 0.5) * (ops.erf(x * 0.5**0.5) + 1.0)
