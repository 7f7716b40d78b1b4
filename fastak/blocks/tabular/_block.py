"""Blocks for tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, layers, ops
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.backend import keep_float32
from fastak.blocks.basic._reductions import reduce
from fastak.blocks.core._block import Block, GraphError, check_arguments
from fastak.blocks.core._context import build_context
from fastak.blocks.core._dependencies import LightGBM
from fastak.blocks.core._helpers import Bool, Str, concatenate, dense, drop, flatten
from fastak.blocks.heads._base import LogitsBuilder
from fastak.blocks.image._block import ImageBlock
from fastak.blocks.pretrained._families import (
    FROZEN,
    TUNED,
    Pretrained,
    check_pretrained,
    is_asked,
    offers_pretrained,
)
from fastak.blocks.tabular._encoders import encoded, gains_from_encoders
from fastak.blocks.tabular._linear import linear_model, log_link, present
from fastak.blocks.tabular._portfolio import offer_portfolio
from fastak.blocks.tabular._realmlp import realmlp
from fastak.blocks.tabular._tensors import TableTensors
from fastak.layers import (
    Bins,
    CastToFloat32,
    ColumnPairs,
    Forest,
    GroupMeans,
    Kernel,
    Members,
    Standardize,
)

_FAMILIES = ("trees", "linear", "mlp", "kernel", "realmlp")
_MAX_OUTPUTS_FOR_TREES = 100  # Untuned. Each output needs separate trees.
# A kernel model's time grows with the cube of its width, and cannot be cut short.
_MAX_KERNEL_WIDTH = 1600
_MAX_EMBEDDED_NUMBERS = 200  # Untuned. Each embedded number widens the first layer.
_GROUPINGS, _GROUPED_NUMBERS = 3, 4  # Untuned. Each combination adds two columns.
_MAX_PAIRS, _MAX_PAIRED_NUMBERS = 8, 200  # Untuned. Each pair gives the trees two more columns.


class _TableBlock(Block):
    _takes = TableTensors

    def _table(self, inputs: Any) -> TableTensors:
        """Return the input as a table. A plain tensor counts as a table of numbers."""
        return TableTensors.origin(inputs) or TableTensors(flatten(self._only(inputs)))


class CategoricalToNumerical(_TableBlock):
    """Makes one vector of a table's row: scaled numbers, flags for gaps, and learned embeddings.

    It is what any other block gets when it is called on a `StructuredDataInput`.
    """

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        return self._table(inputs).tensor()


class StructuredDataBlock(_TableBlock):
    """Everything between a table and a head.

    Args:
        normalize: Scale the numbers for "linear" and the networks. None means True.
        block_type: "trees", "linear", "kernel", "mlp", "realmlp", "pretrained" or "fine_tuned";
            None means searched. The first three learn from the targets without gradients, so they
            need the block to feed heads and nothing else. The last two read text and image columns
            with pretrained networks.
        categorical_encoding: False says that there are no categories, and is an error if there are.
        pretrained: As in `TextBlock` and `ImageBlock`, for the columns of text and of images.
    """

    @_checks.strict
    def __init__(
        self,
        normalize: Bool = None,
        *,
        block_type: Str = None,
        categorical_encoding: bool = True,
        pretrained: Pretrained = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        kinds = (*_FAMILIES, FROZEN, TUNED)
        check_arguments(normalize=(normalize, bool), block_type=(block_type, kinds))
        check_pretrained(pretrained)
        _checks.flag("categorical_encoding", categorical_encoding)
        self.normalize = normalize
        self.block_type = block_type
        self.categorical_encoding = categorical_encoding
        self.pretrained = pretrained

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> Any:
        table = self._table(inputs)
        if table.sizes and not self.categorical_encoding:
            raise GraphError(
                f"categorical_encoding is False, but the table has {len(table.sizes)} categorical "
                "column(s), which cannot be read without it. Leave it unset."
            )
        with build_context() as context:
            outputs = sum(spec.width for spec in context.targets)
        possible = {"trees": 0 < outputs <= _MAX_OUTPUTS_FOR_TREES, "linear": outputs > 0}
        is_plain = not (table.texts or table.photos) and table.one_hot_width <= _MAX_KERNEL_WIDTH
        possible["kernel"] = possible["trees"] and is_plain
        numbers = 0 if table.numbers is None else table.numbers.shape[1]
        possible["realmlp"] = not (table.texts or table.photos) and numbers <= _MAX_EMBEDDED_NUMBERS
        new = [name for name in _FAMILIES if possible.get(name, True)]
        family = self._family(hp, self._offered(hp, table, new))
        if outputs:
            searched = [name for name in new if name in (context.models or new)]
            offer_portfolio(hp, searched if self.block_type is None else [family])
        with hp.name_scope(family):
            if family == "trees":
                return self._trees(hp, table)
            if family == "kernel":
                return self._kernel(hp, table)
            vectors: list[KerasTensor] = []
            if family in (FROZEN, TUNED):
                table, vectors = encoded(hp, table, family, self.pretrained, always=is_asked(self))
            filled = table.filled(self._choose(hp, "normalize", [True]))
            if family in ("linear", FROZEN) and outputs:
                return linear_model(hp, table, filled, vectors)
            if family == "realmlp":
                return realmlp(hp, table, filled)
            vectors = [Standardize()(x) if family == FROZEN else x for x in vectors]
            return self._network(hp, table, filled, vectors, for_heads=outputs > 0 and not vectors)

    def _offered(self, hp: HyperParameters, table: TableTensors, new: list[str]) -> list[str]:
        """List the families, in the order in which to try them."""
        use = offers_pretrained(self, hp, _FAMILIES, has_cause=gains_from_encoders(table))
        if not (table.texts or table.photos):
            if use != "only" and self.block_type not in (FROZEN, TUNED):
                return new  # `models` may be meant for another block
            raise GraphError(
                "Pretrained networks read columns of text or images, and the table has none. Leave "
                'pretrained unset, or give a column "text" or "image" in column_types.'
            )
        if use != "beside":
            return [FROZEN, TUNED] if use else new
        return [FROZEN, *new, TUNED] if table.photos else [*new[:-1], FROZEN, new[-1], TUNED]

    def _trees(self, hp: HyperParameters, table: TableTensors) -> LogitsBuilder:
        with build_context() as context:
            context.require(LightGBM)
        # The first options are untuned. The portfolio holds the learned values.
        depth = self._choose(hp, "max_depth", [6, 2, 3, 4, 8, 10], tiny=3)
        settings: dict[str, Any] = {
            "max_depth": depth,
            "num_leaves": min(2**depth, 8 * depth),
            "learning_rate": self._choose(hp, "shrinkage", [0.08, 0.02, 0.04]),
            "feature_fraction": self._choose(hp, "column_share", [0.6, 0.3, 0.45, 0.8, 1.0]),
            "bagging_fraction": self._choose(hp, "row_share", [0.9, 0.5, 0.7, 1.0]),
            "min_data_in_leaf": self._choose(hp, "leaf_rows", [10, 2, 5, 20, 50]),
            "lambda_l2": self._choose(hp, "leaf_penalty", [1.0, 0.1, 10.0]),
            "extra_trees": self._choose(hp, "random_splits", [False, True]),
            "max_bin": 511,
        }
        numbers = [text.vector(200, 1) for text in table.texts] + table.colours()
        width, directions = (
            0 if table.numbers is None else table.numbers.shape[1],
            self._directions(table),
        )
        # What is computed from a constrained column could move against its direction.
        free = [place for place in range(width) if place not in directions]
        own = ops.take(table.numbers, free, axis=1) if directions and free else table.numbers
        if 1 < len(free) <= _MAX_PAIRED_NUMBERS and self._choose(hp, "pairs", [False, True]):
            numbers.append(ColumnPairs(min(math.comb(len(free), 2), _MAX_PAIRS))(own))
        if free and table.sizes and self._choose(hp, "group_means", [False, True]):
            numbers.append(_group_means(table, own))
        inexact = sum(vector.shape[1] for vector in numbers)
        if directions:
            settings["monotone_constraints"] = [
                directions.get(n - inexact, 0) for n in range(inexact + width)
            ]
        numbers += [] if table.numbers is None else [table.numbers]
        found = present(numbers=concatenate(numbers) if numbers else None, ids=table.ids)
        return LogitsBuilder(
            lambda units, task: Forest(units, task, table.sizes, settings, inexact=inexact)(found),
            log_link=log_link(hp),
        )

    def _directions(self, table: TableTensors) -> dict[int, int]:
        """Return the direction that the trees have to keep, by the column's place in `numbers`."""
        return {}

    def _kernel(self, hp: HyperParameters, table: TableTensors) -> LogitsBuilder:
        distance = self._choose(hp, "distance", [1.0, 0.25, 0.5, 2.0])
        relevance = self._choose(hp, "relevance", [0.5, 0.0, 1.0])
        found = {"dense": table.one_hot()}
        return LogitsBuilder(
            lambda units, task: Kernel(units, task, distance, relevance)(found),
            log_link=log_link(hp),
        )

    def _network(
        self,
        hp: HyperParameters,
        table: TableTensors,
        filled: list[KerasTensor],
        vectors: list[KerasTensor],
        *,
        for_heads: bool,
    ) -> Any:
        if filled and filled[0].shape[1] <= _MAX_EMBEDDED_NUMBERS:
            count = filled[0].shape[1]
            if bins := self._choose(hp, "bins", [32, 0, 8, 16, 64], tiny=0):
                each = layers.EinsumDense("bnk,nkd->bnd", (count, 8 if count <= 50 else 2))
                filled = [*filled, flatten(each(Bins(bins)(filled[0])))]
        maps = (ImageBlock("cnn").build(hp, [x]) for x in table.photos)
        x = concatenate([*filled, *table.embedded(), *vectors, *(reduce(hp, x) for x in maps)])
        branches = (
            self._choose(hp, "members", [1, 4, 8, 16], medium=4, large=8, huge=16)
            if for_heads
            else 1
        )
        depth = self._choose(
            hp, "num_layers", [2, 1, 3], tiny=1, small=3, medium=3, large=3, huge=3
        )
        units = self._choose(hp, "num_units", [128, 16, 64, 256], tiny=16, large=256, huge=256)
        dropout = self._number(hp, "dropout", [0.1, 0.0, 0.25])
        x = Members(branches)(x) if branches > 1 else x
        for _ in range(depth):
            x = drop(dense(x, units, batchnorm=False), dropout)
        if branches == 1:
            return x

        def own_heads(units: int, task: str) -> KerasTensor:
            last = layers.EinsumDense("bmd,mdu->bmu", (branches, units), bias_axes="mu")
            return keep_float32(last)(x)

        return LogitsBuilder(own_heads)


def _group_means(table: TableTensors, numbers: KerasTensor) -> KerasTensor:
    """Compare some numbers with their group means, in the columns with the most categories."""
    finest = sorted(range(len(table.sizes)), key=lambda n: -table.sizes[n])[:_GROUPINGS]
    ids = CastToFloat32()(ops.take(table.ids, finest, axis=1))
    count = min(numbers.shape[1], _GROUPED_NUMBERS)
    return GroupMeans([table.sizes[n] for n in finest], count)(concatenate([numbers, ids]))
