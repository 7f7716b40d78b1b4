"""Converts a Keras model with tf2onnx, and adds the parts that are written by hand."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import onnx
from tf2onnx import graph as converted
from tf2onnx import optimizer

from fastak.backend import keras_internals
from fastak.layers import single
from fastak.serving.export.onnx._columns import Columns
from fastak.serving.export.onnx._graph import Graph
from fastak.serving.export.onnx._trees import add_walks, without_walks


def write(
    model: keras.Model, path: Path, names: Sequence[str], columns: Columns | None = None
) -> None:
    """Write a model, whose outputs get these names or else numbered ones."""
    names = names or [f"output_{number}" for number in range(len(model.outputs))]
    inputs, outputs, features, forests = without_walks(
        columns.taking_parts(model) if columns else model
    )
    model = keras.Model(single(inputs), dict(zip(names, outputs, strict=True)) | features)
    keras_internals.mark_as_called(model)
    with _mending_tf2onnx():
        model.export(str(path), "onnx", verbose=False, opset_version=18)
    graph = Graph(onnx.load(path))
    add_walks(graph, forests)
    if columns:
        columns.add_to(graph, names)
    onnx.save(graph.finish(names), path)


@contextlib.contextmanager
def _mending_tf2onnx() -> Iterator[None]:
    """Change two things in tf2onnx.

    It would write `where` as products, through which the other side's NaN leaks. And it would copy
    all the weights for each of dozens of optimisations, which runtimes make when they load a file.
    """
    read = converted.Node.get_attr_value

    def answer(self: Any, name: str, default: Any = None) -> Any:
        return name == "handles_nan" or read(self, name, default)

    with (
        mock.patch.object(converted.Node, "get_attr_value", answer),
        mock.patch.object(optimizer, "_get_optimizers", dict),
    ):
        yield
