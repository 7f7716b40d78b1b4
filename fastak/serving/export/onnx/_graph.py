"""Adds nodes to a converted ONNX model."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, helper, numpy_helper

# tf2onnx writes opset 18. The operators that it uses mean the same in 20, which adds strings'.
_STRINGS_OPSET = 20
_DOMAINS = {
    "LabelEncoder": ("ai.onnx.ml", 2),
    "TreeEnsembleRegressor": ("ai.onnx.ml", 2),
    "Tokenizer": ("com.microsoft", 1),
    "RegexFullMatch": ("", _STRINGS_OPSET),
    "StringConcat": ("", _STRINGS_OPSET),
}


class Graph:
    """A model under construction. A value is the name of a tensor."""

    def __init__(self, model: ModelProto) -> None:
        self._model, self._graph, self._numbers = model, model.graph, itertools.count()
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node with one output. An input that is no value becomes a constant."""
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        domain, version = _DOMAINS.get(kind, ("", 0))
        self._opsets[domain] = max(self._opsets.get(domain, 0), version)
        given = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        made = [self._new_name() for _ in range(count)]
        self._graph.node.append(helper.make_node(kind, given, made, domain=domain, **attributes))
        return made

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(object) if array.dtype.kind == "U" else array
        self._graph.initializer.append(numpy_helper.from_array(array, name := self._new_name()))
        return name

    def add_input(self, name: str, dtype: str, shape: Sequence[int | None]) -> str:
        self._graph.input.append(_described(name, dtype, shape))
        return name

    def add_output(self, name: str, value: str, dtype: str, shape: Sequence[int | None]) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_described(name, dtype, shape))

    def feed(self, name: str, value: str) -> None:
        """Compute what has been an input."""
        self._graph.input.remove(next(x for x in self._graph.input if x.name == name))
        self._graph.node.append(helper.make_node("Identity", [value], [name]))

    def take(self, name: str) -> str:
        """Keep inside what has been an output."""
        self._graph.output.remove(next(x for x in self._graph.output if x.name == name))
        return name

    def finish(self, first_outputs: Sequence[str]) -> ModelProto:
        """Put the nodes in an order in which they can run, as the format demands."""
        nodes = list(self._graph.node)
        makers = {name: number for number, node in enumerate(nodes) for name in node.output}
        needs = {n: [makers[x] for x in _read(node) if x in makers] for n, node in enumerate(nodes)}
        places = {
            id(nodes[n]): k for k, n in enumerate(graphlib.TopologicalSorter(needs).static_order())
        }
        self._graph.node.sort(key=lambda node: places[id(node)])
        ranks = {name: number for number, name in enumerate(first_outputs)}
        self._graph.output.sort(key=lambda output: ranks.get(output.name, len(ranks)))
        del self._model.opset_import[:]
        self._model.opset_import.extend(
            itertools.starmap(helper.make_opsetid, self._opsets.items())
        )
        needed = helper.find_min_ir_version_for(self._model.opset_import, ignore_unknown=True)
        self._model.ir_version = max(self._model.ir_version, needed)
        return self._model

    def _new_name(self) -> str:
        return f"fastak::{next(self._numbers)}"


def _described(name: str, dtype: str, shape: Sequence[int | None]) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(object if dtype == "string" else dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *shape])


def _read(node: NodeProto) -> Iterator[str]:
    """Yield the values that a node reads, also within a loop's body."""
    yield from node.input
    for attribute in (x for x in node.attribute if x.type == AttributeProto.GRAPH):
        for inner in attribute.g.node:
            yield from _read(inner)
