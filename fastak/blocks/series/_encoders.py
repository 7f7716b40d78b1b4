"""Networks that encode a window of shape (rows, steps, features) as one vector per row."""

from __future__ import annotations

import math

from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak.blocks.basic._rnn import RNNBlock
from fastak.blocks.core._block import choose, choose_number
from fastak.blocks.core._helpers import LAST, drop, flatten

_MAX_STEPS = 32  # Untuned. Longer windows are read in patches of several steps, for speed.


def encode(hp: HyperParameters, family: str, x: KerasTensor) -> KerasTensor:
    if family == "mlp":
        return residual_mlp(hp, flatten(x))
    x = _patches(x)
    return RNNBlock().build(hp, [x]) if family == "rnn" else _convolve(hp, x)


def residual_mlp(hp: HyperParameters, x: KerasTensor) -> KerasTensor:
    """Apply a residual MLP along the last axis."""
    sizes = {"tiny": 16, "small": 256, "medium": 256, "large": 512, "huge": 1024}
    units = choose(hp, "num_units", None, [128, 16, 64, 256, 512, 1024], **sizes)
    depth = choose(hp, "num_layers", None, [2, 1, 3, 4], tiny=1, medium=3, large=4, huge=4)
    dropout = choose_number(hp, "dropout", None, [0.1, 0.0, 0.3])
    x = layers.Dense(units, activation="relu")(x)
    for _ in range(depth - 1):
        x = layers.Add()([x, drop(layers.Dense(units, activation="relu")(x), dropout)])
    return drop(x, dropout)


def last(x: KerasTensor, steps: int) -> KerasTensor:
    return x if steps >= x.shape[1] else layers.Cropping1D((x.shape[1] - steps, 0))(x)


def lookback(hp: HyperParameters, window: int, fixed: bool, enough: float = math.inf) -> int:
    """Choose how many steps to read: at first the fewest that are `enough`, or else all."""
    options = [max(window // part, 1) for part in ((1,) if fixed else (1, 2, 4, 8))]
    presets = {"shallow": options[len(options) // 4], "tiny": options[-1]}
    first = min((n for n in options if n >= enough), default=window)
    return min(choose(hp, "lookback", None, [first, *options], **presets), window)


def _patches(x: KerasTensor) -> KerasTensor:
    size = math.ceil(x.shape[1] / _MAX_STEPS)
    if size == 1:
        return x
    return layers.Reshape((-1, size * x.shape[2]))(last(x, x.shape[1] // size * size))


def _convolve(hp: HyperParameters, x: KerasTensor) -> KerasTensor:
    """Apply causal convolutions, dilated until the last step sees the whole window."""
    filters = choose(hp, "filters", None, [32, 8, 64, 128], tiny=8, medium=64, large=64, huge=128)
    dropout = choose_number(hp, "dropout", None, [0.1, 0.0, 0.3])
    x = layers.Dense(filters)(x)
    for level in range(max(math.ceil(math.log(x.shape[1], 3)), 1)):
        settings = {"padding": "causal", "dilation_rate": 3**level, "activation": "relu"}
        x = layers.Add()([x, drop(layers.Conv1D(filters, 3, **settings, **LAST)(x), dropout)])
    return layers.Concatenate()([flatten(last(x, 4)), layers.GlobalAveragePooling1D(**LAST)(x)])
