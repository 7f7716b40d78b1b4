"""The network of RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024)."""

from __future__ import annotations

from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak.blocks.core._block import choose, choose_number
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import concatenate, drop, set_lr_multiplier
from fastak.blocks.tabular._tensors import TableTensors
from fastak.data import ValueSpec
from fastak.layers import LearnedScale, PeriodicEmbedding

_FREQUENCIES, _EMBEDDING_WIDTH, _LAYERS = 16, 3, 3  # as in the paper
# The learning rate of the scales, relative to that of the dense layers. On eight of the tables used
# for tuning, 10 and 40 did alike.
_SCALE_RATE = 20


def realmlp(hp: HyperParameters, table: TableTensors, filled: list[KerasTensor]) -> KerasTensor:
    """Build the hidden layers. `filled` are the table's numbers, and the flags of their gaps."""
    parts = [*filled, *table.embedded()]
    if filled:
        spread = choose_number(hp, "frequency", None, [0.1, 0.02, 0.5, 2.0, 10.0])
        embedding = PeriodicEmbedding(_FREQUENCIES, _EMBEDDING_WIDTH)
        parts.append(embedding([filled[0], _scaled(filled[0], spread)]))
    x = (scale := LearnedScale())(concatenate(parts))
    set_lr_multiplier(scale, _SCALE_RATE)
    with build_context() as context:
        has_values = any(isinstance(spec, ValueSpec) for spec in context.targets)
    units = choose(hp, "num_units", None, [128, 16, 64, 256], tiny=16, medium=256)
    dropout = choose_number(hp, "dropout", None, [0.15, 0.05, 0.3])
    for _ in range(_LAYERS):
        x = layers.Dense(units, kernel_initializer="lecun_normal")(x)
        bent = layers.Activation("mish" if has_values else "selu")(x)
        x = drop(x + LearnedScale()(bent - x), dropout)  # each unit learns how much to bend
    return x


def _scaled(x: KerasTensor, factor: float) -> KerasTensor:
    with build_context() as context:
        if context.numbers.traces(x, factor):
            read = context.numbers.reader(factor)
            return layers.Lambda(lambda x: x * read(), output_shape=x.shape[1:])(x)
    return layers.Rescaling(float(factor))(x)
