"""The transformer block."""

from __future__ import annotations

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import check_arguments
from fastak.blocks.core._helpers import Float, Int, drop, mask_of
from fastak.blocks.text._tensors import TextTensors
from fastak.blocks.text._tokens import TextReader, check_pretraining
from fastak.layers import Positions, Residual, SelfAttention


class Transformer(TextReader):
    """A small transformer encoder, which gives a vector a step. None means searched.

    It takes a text, ids below `max_features`, or a sequence of vectors.

    Args:
        pretraining: As in `Embedding`.
        dense_dim: The width of the feed-forward layers.
    """

    @_checks.strict
    def __init__(
        self,
        max_features: Int = 20001,
        pretraining: str | None = None,
        embedding_dim: Int = None,
        num_heads: Int = None,
        dense_dim: Int = None,
        dropout: Float = None,
        *,
        num_layers: Int = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        check_arguments(
            max_features=(max_features, int),
            embedding_dim=(embedding_dim, int),
            num_heads=(num_heads, int),
            dense_dim=(dense_dim, int),
            dropout=(dropout, float),
            num_layers=(num_layers, int),
        )
        check_pretraining(pretraining)
        self.max_features = max_features
        self.pretraining = pretraining
        self.embedding_dim = embedding_dim
        self.num_heads = num_heads
        self.dense_dim = dense_dim
        self.dropout = dropout
        self.num_layers = num_layers

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        width = self._choose(hp, "embedding_dim", [32, 16, 64, 128], tiny=16, large=64, huge=128)
        heads = self._choose(hp, "num_heads", [2, 4, 8], large=4, huge=4)
        hidden = self._choose(hp, "dense_dim", [64, 32, 128, 256], tiny=32, large=128, huge=256)
        depth = self._choose(hp, "num_layers", [1, 2, 3], medium=2, large=2, huge=3)
        dropout = self._number(hp, "dropout", [0.1, 0.0, 0.25])
        if TextTensors.origin(inputs) or len(keras.tree.flatten(inputs)[0].shape) == 2:
            x = self._embed(inputs, self._choose(hp, "max_features", [20001]), width)
        else:
            x = layers.Dense(width)(self._only(inputs, 3))
        present = mask_of(x)
        x = drop(Positions()(x), dropout)
        for _ in range(depth):
            projected = layers.Dense(3 * heads * -(-width // heads))(layers.LayerNormalization()(x))
            mixed = layers.Dense(width)(SelfAttention(heads)(projected, present))
            x = Residual()([x, drop(mixed, dropout)])
            inner = layers.Dense(hidden, activation="relu")(layers.LayerNormalization()(x))
            x = Residual()([x, drop(layers.Dense(width)(inner), dropout)])
        return layers.LayerNormalization()(x)
