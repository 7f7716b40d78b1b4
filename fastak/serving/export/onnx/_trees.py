"""Writes forests as ONNX's own operator, which needs far less time and memory than their walk."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from fastak.backend import reapply
from fastak.layers import Forest
from fastak.serving.export.onnx._graph import Graph

FEATURES, SUMS = "fastak_features_{}", "fastak_sums_{}"


class _Calling(keras.Layer):
    def __init__(self, method: Callable[[Any], Any]) -> None:
        super().__init__(dtype="float32")
        self._method = method

    def call(self, inputs: Any) -> Any:
        return self._method(inputs)


def without_walks(model: keras.Model) -> tuple[list[Any], list[Any], dict[str, Any], list[Forest]]:
    """Cut out each forest's walk, so that its features are an output and its sums an input.

    Returns the new inputs, the outputs, the features by name, and the forests.
    """
    inputs, features, forests = list(model.inputs), {}, list[Forest]()

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if type(layer) is not Forest:
            return layer(*args, **kwargs)
        features[FEATURES.format(len(forests))] = _Calling(layer.features)(*args)
        inputs.append(
            keras.Input((layer.outputs,), dtype="float32", name=SUMS.format(len(forests)))
        )
        forests.append(layer)
        return _Calling(layer.from_sums)(inputs[-1])

    outputs = reapply(model, model.inputs, call)
    return inputs, outputs, features, forests


def add_walks(graph: Graph, forests: list[Forest]) -> None:
    for number, forest in enumerate(forests):
        features = graph.take(FEATURES.format(number))
        graph.feed(SUMS.format(number), graph("TreeEnsembleRegressor", features, **_nodes(forest)))


def _nodes(forest: Forest) -> dict[str, Any]:
    """Describe a forest's nodes. A tree's lie together, from its root to the next one."""
    roots, feature, child, threshold, value = (
        getattr(forest, name).numpy()
        for name in ("roots", "feature", "child", "threshold", "value")
    )
    starts, places = np.unique(np.r_[0, roots.ravel()], return_index=True)
    numbers = np.arange(len(child))
    trees = np.searchsorted(starts, numbers, "right") - 1
    is_leaf, first = child == numbers, starts[trees]
    modes = np.where(feature < forest.first_category, "BRANCH_GT", "BRANCH_EQ")
    arrays = {
        "nodes_treeids": trees,
        "nodes_nodeids": numbers - first,
        "nodes_modes": np.where(is_leaf, "LEAF", modes),
        "nodes_featureids": feature,
        "nodes_values": np.where(is_leaf, 0, threshold),
        "nodes_truenodeids": np.where(is_leaf, 0, child + 1 - first),
        "nodes_falsenodeids": np.where(is_leaf, 0, child - first),
        "target_treeids": trees[is_leaf],
        "target_nodeids": (numbers - first)[is_leaf],
        "target_ids": ((places - 1).clip(0) // roots.shape[1])[trees[is_leaf]],
        "target_weights": value[is_leaf],
    }
    return {name: array.tolist() for name, array in arrays.items()} | {"n_targets": len(roots)}
