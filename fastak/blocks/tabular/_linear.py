"""One linear model of a table's columns, and of the vectors of pretrained networks beside them."""

from __future__ import annotations

from collections.abc import Sequence

from keras import KerasTensor, layers
from keras_tuner import HyperParameters

from fastak.blocks.core._block import choose
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import concatenate, flatten
from fastak.blocks.heads._base import LogitsBuilder
from fastak.blocks.tabular._tensors import TableTensors
from fastak.blocks.text._tensors import contrasts
from fastak.data import ValueSpec
from fastak.layers import Bins, Linear, Standardize

# Untuned. The standard deviation of each number in a pretrained vector, where a table's column has
# 1. All share one penalty, so this sets how far vectors are trusted over columns. At 0.5, hundreds
# of numbers drown a column of noise; at 0.02 they hardly count.
_SPREADS = (0.5, 0.1, 0.02)


def linear_model(
    hp: HyperParameters,
    table: TableTensors,
    filled: Sequence[KerasTensor],
    vectors: Sequence[KerasTensor] = (),
) -> LogitsBuilder:
    """Build the linear model. `filled` holds the table's numbers, and the flags of their gaps."""
    dense = [*filled, *table.colours()]
    if filled and (bins := choose(hp, "bins", None, [0, 4, 8, 16], deep=0 if vectors else 8)):
        dense.append(flatten(Bins(bins)(filled[0])))
    is_alone = len(vectors) == 1 and not (dense or table.sizes or table.texts)
    for number, x in enumerate(vectors, 1):
        less = {"shallow": _SPREADS[1]} if len(vectors) == 1 else {}
        spread = 1.0 if is_alone else choose(hp, f"spread_{number}", None, _SPREADS, **less)
        dense.append(layers.Rescaling(spread)(Standardize(axis=None)(x)))
    found = present(dense=concatenate(dense) if dense else None, ids=table.ids)
    for number, text in enumerate(table.texts):
        found |= {f"{kind}_{number}": bag for kind, bag in text.bags().items()}
    contrast = bool(table.texts) and choose(hp, "contrast", None, contrasts(), shallow=False)
    return LogitsBuilder(
        lambda units, task: Linear(units, task, table.sizes, contrast)(found),
        log_link=not vectors and log_link(hp),
    )


def log_link(hp: HyperParameters) -> bool:
    """Choose whether to model the logarithm of the targets' mean, if any head is a regression."""
    with build_context() as context:
        has_values = any(isinstance(spec, ValueSpec) for spec in context.targets)
    return has_values and choose(hp, "log_link", None, [False, True])


def present(**tensors: KerasTensor | None) -> dict[str, KerasTensor]:
    return {name: x for name, x in tensors.items() if x is not None}
