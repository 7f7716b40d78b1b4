"""The first candidate of a graph that merges photos or texts with other inputs.

On few rows, a network after the merge memorises a useless input before it learns the useful one. So
the search starts with one linear model of all the inputs, whose penalty is validated.
A user who sets `optimizer`, `learning_rate` or `models` gets no such candidate.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from keras import KerasTensor
from keras_tuner import HyperParameters
from keras_tuner.engine.hyperparameters import HyperParameter

from fastak._provenance import is_fastak
from fastak.blocks.basic._dense import DenseBlock
from fastak.blocks.basic._merge import Merge
from fastak.blocks.basic._normalization import Normalization
from fastak.blocks.core._block import choose
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import concatenate
from fastak.blocks.core._pixels import Pixels
from fastak.blocks.core._presets import FAMILY
from fastak.blocks.graph._topology import Topology
from fastak.blocks.heads._base import LogitsBuilder
from fastak.blocks.image._backbones import DefaultBackbone
from fastak.blocks.image._block import ImageBlock
from fastak.blocks.pretrained._families import FROZEN
from fastak.blocks.tabular._block import StructuredDataBlock
from fastak.blocks.tabular._encoders import encoded, gains_from_encoders
from fastak.blocks.tabular._linear import linear_model
from fastak.blocks.tabular._tensors import TableTensors
from fastak.blocks.text._block import TextBlock
from fastak.blocks.text._pretrained import text_vectors
from fastak.blocks.text._tensors import TextTensors


@dataclasses.dataclass(frozen=True)
class _Branch:
    """An input, and the last block between it and the merge, if there is one."""

    x: Any
    block: Any

    @property
    def pretrained(self) -> Any:
        return getattr(self.block, "pretrained", False)

    @property
    def has_vectors(self) -> bool:
        if self.pretrained is False or isinstance(self.pretrained, HyperParameter):
            return False
        if isinstance(self.x, TableTensors):
            return bool(self.pretrained) or gains_from_encoders(self.x)
        if isinstance(self.x, TextTensors):
            return bool(self.pretrained or self.x.extent.language)
        return bool((pixels := Pixels.of(self.x)) and pixels.natural)

    @property
    def is_linear(self) -> bool:
        """Whether a linear model can replace the blocks between this input and the merge."""
        if isinstance(self.x, TableTensors | TextTensors):
            return not isinstance(self.pretrained, HyperParameter)
        return self.has_vectors or len(self.x.shape) == 2


def joint_linear_model(
    hp: HyperParameters, topology: Topology, inputs: Sequence[Any]
) -> LogitsBuilder | None:
    """Build the joint linear model if the graph allows it and `hp` chooses it, or return None."""
    merge, branches = _merged(topology, inputs)
    tables = [branch.x for branch in branches if isinstance(branch.x, TableTensors)]
    is_possible = all(branch.is_linear for branch in branches) and len(tables) <= 1
    with build_context() as context:
        is_wanted = set(context.models or [FROZEN]) == {FROZEN}
        if not (is_possible and is_wanted and any(branch.has_vectors for branch in branches)):
            return None
        with hp.name_scope(merge.name):
            switches = {FAMILY + "joint": True, FAMILY + "network": False}
            if not choose(hp, "linear", None, [True, False], **switches):
                return None
        context.families.add(FROZEN)
        context.chosen.append("joint")

    table, texts = TableTensors(None), list[TextTensors]()
    numbers, vectors = list[KerasTensor](), list[KerasTensor]()
    for branch in branches:
        x, pretrained = branch.x, branch.pretrained
        if branch.has_vectors:
            with hp.name_scope(branch.block.name), hp.name_scope(FROZEN):
                if isinstance(x, TableTensors):
                    table, own = encoded(hp, x, FROZEN, pretrained, always=bool(pretrained))
                    vectors += own
                elif isinstance(x, TextTensors):
                    vectors.append(text_vectors(hp, x, FROZEN, pretrained))
                else:
                    vectors.append(DefaultBackbone(pretrained=pretrained)._features(hp, x, FROZEN))
        elif isinstance(x, TableTensors):
            table = x
        else:
            (texts if isinstance(x, TextTensors) else numbers).append(x)
    numbers = [x for x in (table.numbers, *numbers) if x is not None]
    table = dataclasses.replace(
        table, numbers=concatenate(numbers) if numbers else None, texts=[*table.texts, *texts]
    )
    with hp.name_scope(merge.name):
        return linear_model(hp, table, table.filled(), vectors)


def _merged(topology: Topology, inputs: Sequence[Any]) -> tuple[Any, list[_Branch]]:
    """Find the merge that feeds every head, and a `_Branch` for each input.

    The list is empty unless every block before the merge leaves its model to the search.
    """
    steps = dict(enumerate(topology.steps, len(inputs)))
    fed, *others = {source for head in topology.outputs for source in steps[head][1]}
    merge, sources = steps.get(fed, (None, ()))
    is_plain = all(is_fastak(head.build) for head in topology.heads)
    if others or type(merge) is not Merge or merge.merge_type == "add" or not is_plain:
        return None, []
    branches = []
    for source in sources:
        chain = []
        while source in steps and len(steps[source][1]) == 1:
            chain.append(steps[source][0])
            (source,) = steps[source][1]
        if source in steps or not _is_open(chain, inputs[source]):
            return None, []
        branches.append(_Branch(inputs[source], next(iter(chain), None)))
    return merge, branches if len(branches) == len(inputs) > 1 else []


def _is_open(chain: Sequence[Any], x: Any) -> bool:
    """Check whether the blocks in `chain`, last first, leave the kind of model to the search."""
    if isinstance(x, KerasTensor) and len(x.shape) == 2:
        return all(
            type(block) is Normalization
            or (type(block) is DenseBlock and vars(block) == vars(DenseBlock(name=block.name)))
            for block in chain
        )
    kinds = {TableTensors: StructuredDataBlock, TextTensors: TextBlock, KerasTensor: ImageBlock}
    return [type(block) for block in chain] == [kinds.get(type(x))] and not chain[0].block_type
