"""Puts trained weights back into one Keras model."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from fastak._records import Member
from fastak.backend import reapply, set_weights
from fastak.blocks import Graph, fixed_hyperparameters
from fastak.data import Specs, inputs_of
from fastak.layers import Layer, WeightedMean, single


def assemble(
    graph: Graph, specs: Specs, members: Sequence[Member], calibration: Sequence[Any] = ()
) -> keras.Model:
    """Build the model to deliver.

    `calibration` holds, for each head, a `temperature` or the result of the head's `_calibration`.
    """
    found = [dict(own or {}) for own in calibration or [None] * len(graph.heads)]
    model = _blend(graph, specs, members, [own.pop("temperature", 1.0) for own in found])
    if not any(found):
        return model
    heads = zip(graph.heads, specs.targets, model.outputs, found, strict=True)
    raw = dict(zip(inputs_of(specs), model.inputs, strict=True))
    outputs = [head._calibrated(spec, x, own, raw) if own else x for head, spec, x, own in heads]
    return keras.Model(model.input, single(outputs))


def _blend(
    graph: Graph, specs: Specs, members: Sequence[Member], temperatures: Sequence[float]
) -> keras.Model:
    """Build the members' weighted mean. Work that they share, such as features, is done once."""
    built, shares = [], list[float]()
    for member in members:
        for weights in member.fold_weights:
            built.append(graph.build(fixed_hyperparameters(member.values), specs, seed=len(shares)))
            set_weights(built[-1].model, weights)
            shares.append(member.weight / len(member.fold_weights))
    is_plain = len(built) == 1 and set(temperatures) == {1}
    if is_plain and not built[0].frozen:
        return built[0].model

    tensors = graph.raw_inputs(specs)
    raw, shared, answers = list(tensors.values()), _Shared(), []
    for number, candidate in enumerate(built, 1):
        for part in candidate.frozen:
            if part.name not in tensors:
                tensors[part.name] = part.apply(*(tensors[name] for name in part.columns))
        for step in candidate.model.operations if not is_plain else ():
            step.name = f"member_{number}_{step.name}"
        answers.append(reapply(candidate.model, [tensors[c] for c in candidate.columns], shared))
    if is_plain:
        return keras.Model(single(raw), single(answers[0]))
    outputs = [
        WeightedMean(shares, temperature, name=head._layer_name)(own)
        for head, temperature, *own in zip(graph.heads, temperatures, *answers, strict=True)
    ]
    return keras.Model(single(raw), single(outputs))


class _Shared:
    """Calls layers, reusing the result of an identical fastak layer on the same tensors."""

    def __init__(self) -> None:
        self._results: dict[tuple[Any, ...], Any] = {}

    def __call__(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(layer, Layer) or layer.trainable_weights:
            return layer(*args, **kwargs)
        settings = json.dumps({**layer.get_config(), "name": ""}, sort_keys=True, default=repr)
        arrays = map(ops.convert_to_numpy, layer.weights)
        weights = tuple(hashlib.blake2b(array.tobytes()).digest() for array in arrays)
        given = keras.tree.flatten((args, kwargs))
        taken = tuple(id(x) if isinstance(x, KerasTensor) else repr(x) for x in given)
        key = type(layer), settings, weights, taken
        if key not in self._results:
            self._results[key] = layer(*args, **kwargs)
        return self._results[key]
