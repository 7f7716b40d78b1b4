"""Gives an ONNX model a table's own columns as inputs, and labels as an output."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from onnx import TensorProto

from fastak.backend import reapply
from fastak.data import LabelSpec
from fastak.layers import CATEGORY_BYTES, ISO_DATE, NOT_ISO_DATE, Narrow, from_iso_bytes, single
from fastak.serving._decoder import OutputDecoder
from fastak.serving._signature import InputSignature
from fastak.serving._strings import rules_of
from fastak.serving.export._description import labels_layout, plain_labels
from fastak.serving.export.onnx import _strings
from fastak.serving.export.onnx._graph import Graph

_PART = "fastak_part_{}"


@dataclass(frozen=True)
class Columns:
    """The inputs and the labels of an export with strings.

    Attributes:
        inputs: Those of `with_strings`, by the name that each gets here.
        labels: The name of the output for each head that has labels, by the head's number.
    """

    signatures: Sequence[InputSignature]
    inputs: Mapping[str, Any]
    decoder: OutputDecoder
    labels: Mapping[int, str]

    def taking_parts(self, model: keras.Model) -> keras.Model:
        """Return the model with the inputs that `add_to` makes: float64, and dates as bytes."""
        inputs, parts = [], []
        for number, (signature, x) in enumerate(zip(self.signatures, model.inputs, strict=True)):
            shape, dtype, layer = x.shape[1:], x.dtype, None
            if signature.holds == "dates":
                layer = keras.layers.Lambda(from_iso_bytes, shape, dtype="float32")
                shape, dtype = (*shape[:-1], None), "uint8"
            elif signature.holds.endswith("numbers"):
                is_wide = signature.holds == "wide_numbers"
                layer = Narrow(signature.cells.markers[1] if signature.cells else (), is_wide)
                shape, dtype = shape[:-1] if is_wide else shape, "float64"
            inputs.append(keras.Input(shape, dtype=dtype, name=_PART.format(number)))
            parts.append(layer(inputs[-1]) if layer else inputs[-1])
        return keras.Model(single(inputs), single(reapply(model, parts)))

    def add_to(self, graph: Graph, outputs: Sequence[str]) -> None:
        inputs = iter([graph.add_input(n, x.dtype, x.shape[1:]) for n, x in self.inputs.items()])
        for number, signature in enumerate(self.signatures):
            cells = [next(inputs) for _ in range(len(signature.columns) or 1)]
            graph.feed(_PART.format(number), _part(graph, signature, cells))
        for head, name in self.labels.items():
            spec: Any = self.decoder.specs[head]
            labels = _labels(
                graph, outputs[head], spec, self.decoder.threshold, self.decoder.positives[head]
            )
            graph.add_output(name, labels, *labels_layout(spec))


def _labels(
    graph: Graph, probabilities: str, spec: LabelSpec, threshold: float, positive: int
) -> str:
    """Choose as `LabelSpec.decide` does."""
    is_above = graph("Greater", probabilities, np.float32(threshold))
    flags = graph("Cast", is_above, to=TensorProto.INT64)
    if spec.form == "multi_label":
        return flags
    if spec.is_binary:
        pair = plain_labels(spec)[[1 - positive, positive]]
        return graph("Gather", pair, graph("Gather", flags, positive, axis=1))
    return graph("Gather", plain_labels(spec), graph("ArgMax", probabilities, axis=1, keepdims=0))


def _part(graph: Graph, signature: InputSignature, cells: list[str]) -> str:
    if signature.holds in ("pixels", "array"):
        return cells[0]
    if signature.holds.endswith("numbers"):
        return _stacked(graph, cells)
    is_date = signature.holds == "dates"

    def encoded(strings: str) -> str:
        strings = (
            _strings.checked(graph, ISO_DATE, f"{NOT_ISO_DATE}, in {', '.join(cells)}", strings)
            if is_date
            else strings
        )
        return _strings.as_bytes(graph, signature.characters or CATEGORY_BYTES, is_date, strings)

    by_rules: dict[Any, list[int]] = {}  # columns with the same rules share their nodes
    for place, column in enumerate(signature.columns or [None]):
        by_rules.setdefault(tuple(rules_of(signature, column)), []).append(place)
    tidied = [
        _strings.by_distinct(
            graph,
            _stacked(graph, [cells[place] for place in places]),
            functools.partial(_strings.rewritten, graph, list(rules)),
        )
        for rules, places in by_rules.items()
    ]
    order = np.argsort(np.concatenate(list(by_rules.values())))
    joined = graph("Concat", *tidied, axis=-1)
    joined = graph("Gather", joined, order if signature.is_stacked else 0, axis=-1)
    return _strings.by_distinct(graph, joined, encoded)


def _stacked(graph: Graph, cells: Sequence[str]) -> str:
    return graph("Concat", *(graph("Unsqueeze", cell, [-1]) for cell in cells), axis=-1)
