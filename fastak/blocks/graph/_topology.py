"""From the nodes and blocks that a user connected to a checked, ordered, named list of steps."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras

from fastak.blocks.basic._input import Input
from fastak.blocks.basic._merge import Merge
from fastak.blocks.core._block import Block, GraphError, Node
from fastak.blocks.core._context import next_name
from fastak.blocks.heads._base import Head


@dataclass(frozen=True)
class Topology:
    """A sorted graph. Its tensors are numbered: the inputs first, then each step's output.

    Attributes:
        steps: Each block, with the numbers of the tensors that it takes.
        outputs: The numbers of the heads' tensors.
    """

    inputs: Sequence[Input]
    steps: Sequence[tuple[Block, Sequence[int]]]
    outputs: Sequence[int]

    @property
    def heads(self) -> list[Any]:
        return [self.steps[number - len(self.inputs)][0] for number in self.outputs]


def sort_graph(inputs: Any, outputs: Any) -> Topology:
    """Check, order and name a graph's blocks. It copies them, so the user's are not changed."""
    inputs, outputs = keras.tree.flatten(inputs), keras.tree.flatten(outputs)
    if not inputs or not all(isinstance(node, Input) for node in inputs):
        raise TypeError(f"inputs must be one or more inputs such as ImageInput(), not {inputs!r}.")
    if outputs and all(isinstance(head, Head) for head in outputs):
        outputs = _assemble(inputs, outputs)
    if not outputs or not all(isinstance(getattr(n, "_block", None), Head) for n in outputs):
        raise GraphError(
            "outputs must be all heads, such as ClassificationHead(), or all the results of "
            f"calling a head, but its types are {[type(o).__name__ for o in outputs]}."
        )
    for name, nodes in (("inputs", inputs), ("outputs", outputs)):
        if len(set(nodes)) < len(nodes):
            raise GraphError(f"{name} lists the same node twice.")

    numbers: dict[Node, int] = {node: i for i, node in enumerate(inputs)}
    steps: list[tuple[Block, Sequence[int]]] = []

    def visit(node: Node, downstream: list[Block]) -> int:
        block = node._block
        if block is None:
            if node not in numbers:
                raise GraphError(f"The {_title(node)} in the graph is not among its inputs.")
        elif any(block is other for other in downstream):
            raise GraphError(f"The graph has a cycle: the {_title(block)} feeds into itself.")
        elif isinstance(block, Head) and downstream:
            raise GraphError(f"The {_title(block)} ends a graph, and cannot feed another block.")
        elif node not in numbers:
            sources = [visit(source, [*downstream, block]) for source in node._sources]
            if any(block is other for other, _ in steps):
                raise GraphError(
                    f"The same {_title(block)} is used twice. Make one for each place."
                )
            numbers[node] = len(inputs) + len(steps)
            steps.append((block, sources))
        return numbers[node]

    ends = [visit(node, []) for node in outputs]
    used = {number for _, sources in steps for number in sources}
    for number, node in enumerate(inputs):
        if number not in used:
            raise GraphError(f"Input {number} ({_title(node)}) is not connected to any output.")
    named = _named([*inputs, *(block for block, _ in steps)])
    blocks = named[len(inputs) :]
    return Topology(
        named[: len(inputs)], [(b, s) for b, (_, s) in zip(blocks, steps, strict=True)], ends
    )


def _assemble(inputs: Sequence[Input], heads: Sequence[Head]) -> list[Node]:
    branches: list[Node] = []
    for node in inputs:
        branch: list[Node] = [node]
        for block in node._default_blocks():
            branch = block(branch)
        branches += branch
    trunk = Merge()(branches) if len(branches) > 1 else branches
    return [head(trunk)[0] for head in heads]


def _named(parts: Sequence[Any]) -> list[Any]:
    given = Counter(part.name for part in parts if part.name is not None)
    for name, count in given.items():
        if count > 1 or not isinstance(name, str) or not name or "/" in name:
            raise GraphError(f"Names must be distinct strings without '/', but one is {name!r}.")
    used: Counter[str] = Counter()
    copies = [copy.copy(part) for part in parts]
    for part in copies:
        while part.name is None:
            name = next_name(part, used)
            part.name = None if name in given else name
    return copies


def _title(part: Any) -> str:
    name = getattr(part, "name", None)
    return type(part).__name__ + (f" named {name!r}" if name else "")
