"""Puts trained weights back into one Keras model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import keras

from fastak.blocks._graph import Graph, Values, preset, single
from fastak.data import Specs
from fastak.layers._outputs import WeightedMean
from fastak.training import Weights, set_weights


@dataclass(frozen=True)
class Member:
    """One configuration in the delivered model.

    Attributes:
        share: Of the answer. The members' shares add up to 1.
        epochs: How long it took to get these weights, counting the trials that it started from.
        weights: One set a fold; the folds' models are averaged.
    """

    values: Values
    share: float
    epochs: float
    weights: Sequence[Weights] = ()


def assemble(graph: Graph, specs: Specs, members: Sequence[Member]) -> keras.Model:
    models: list[keras.Model] = []
    shares = []
    for member in members:
        for weights in member.weights:
            model = graph.build(preset(member.values), specs, seed=len(models)).model
            set_weights(model, weights)
            models.append(model)
            shares.append(member.share / len(member.weights))
    if len(models) == 1:
        return models[0]

    raw = single([keras.Input(x.shape[1:], dtype=x.dtype, name=x.name) for x in models[0].inputs])
    for number, model in enumerate(models, 1):
        model.name = f"member_{number}"
    by_head = zip(*(keras.tree.flatten(model(raw)) for model in models), strict=True)
    outputs = [
        WeightedMean(shares, name=head.name)(list(answers))
        for head, answers in zip(graph.heads, by_head, strict=True)
    ]
    return keras.Model(raw, single(outputs))
