"""A search space of whole models, and the candidates that it builds."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
from keras_tuner import HyperParameters

from fastak import _checks
from fastak._provenance import is_fastak
from fastak._records import HyperparameterValues
from fastak.backend import keras_internals
from fastak.blocks.core._block import GraphError
from fastak.blocks.core._context import BuildContext, build_context
from fastak.blocks.core._dependencies import Dependency
from fastak.blocks.core._frozen import FrozenBackbone, inputs_behind
from fastak.blocks.core._numbers import TracedNumbers
from fastak.blocks.core._structured import StructuredInput
from fastak.blocks.core._tensor_info import info_of
from fastak.blocks.graph._joint import joint_linear_model
from fastak.blocks.graph._recipe import Recipe, RecipeSpace
from fastak.blocks.graph._topology import sort_graph
from fastak.blocks.heads._base import Head, HeadOutput, LogitsBuilder
from fastak.blocks.heads._losses import over_known
from fastak.blocks.pretrained._base import PretrainedModel
from fastak.blocks.text._tensors import TextTensors
from fastak.data import Specs, inputs_of
from fastak.layers import seeded, single

BASELINE = "fastak/baseline"  # a baseline's only hyperparameter, which holds its name


@dataclass(frozen=True)
class Candidate:
    """The model that one set of hyperparameter values builds.

    Attributes:
        model: Maps `columns` to probabilities or values. The user gets it, if `frozen` is empty.
        train_model: The same layers, giving every head's logits and then every head's output.
        columns: The names of its inputs: some of the source's, and those of `frozen`.
        losses: For each head, a function from `(targets, logits, output)` to one loss a row.
        recipe: None if there is nothing to learn by gradients.
        estimator_layers: Pairs of a head's index and a layer with `fit_targets`.
        presets: For each preset, the values that it gives to hyperparameters.
        requirements: The pretrained weights and libraries that it needs.
        frozen: The backbones that it leaves out, and whose outputs it takes as inputs.
        tuned: Pairs of a pretrained model and the part of `model` that starts from its weights.
        numbers: The hyperparameters that its layers read, or could read, while it trains.
    """

    model: keras.Model
    train_model: keras.Model
    columns: Sequence[str]
    losses: Sequence[Callable[[Any, Any, Any], Any]] = ()
    recipe: Recipe | None = None
    estimator_layers: Sequence[tuple[int, Any]] = ()
    family: str = ""
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    requirements: Sequence[Dependency] = ()
    frozen: Sequence[FrozenBackbone] = ()
    tuned: Sequence[tuple[PretrainedModel, keras.Model]] = ()
    numbers: TracedNumbers = field(default_factory=TracedNumbers)

    @functools.cached_property
    def weight_order(self) -> list[int]:
        """The indices into `model.weights`, in an order that weightless layers cannot change.

        Keras lists weights by the depth of their layers, so a dropout on one path moves them.
        """
        places = {id(weight): place for place, weight in enumerate(self.model.weights)}
        found = (*keras_internals.weights_from_outputs(self.model), *self.model.weights)
        return [places.pop(id(weight)) for weight in found if id(weight) in places]


class Graph:
    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        *,
        models: Sequence[str] | None = None,
        optimizer: Any = None,
        learning_rate: float | None = None,
    ) -> None:
        self.topology = sort_graph(inputs, outputs)
        if len(self.heads) == 1 and self.heads[0].loss_weight != 1:
            raise ValueError("loss_weight weighs heads against each other, and there is only one.")
        self.recipes = RecipeSpace(optimizer, learning_rate)
        self.dependencies: dict[tuple[Any, ...], Dependency] = {}
        self.models = [models] if isinstance(models, str) else models
        if self.models is not None and not self.models:
            raise ValueError("models is empty. Name a family, or leave it unset to search all.")

    @property
    def heads(self) -> list[Head]:
        return self.topology.heads

    @property
    def baselines(self) -> dict[str, HyperparameterValues]:
        return {name: {BASELINE: name} for name in self.heads[0]._baselines}

    @property
    def users_blocks(self) -> list[str | None]:
        """The names of the blocks whose classes are not fastak's."""
        blocks = [block for block, _ in self.topology.steps]
        return [block.name for block in blocks if not is_fastak(type(block))]

    def raw_inputs(self, specs: Specs) -> dict[str, keras.KerasTensor]:
        """Create the inputs of the delivered model, keyed by the names of their columns."""
        layouts = (layout for spec in specs.inputs for layout in spec.parts.values())
        named = zip(layouts, input_names(self.topology.inputs, specs), strict=True)
        made = [keras.Input(shape, dtype=dtype, name=name) for (shape, dtype), name in named]
        for x, column in zip(made, inputs_of(specs), strict=True):
            info_of(x).column = column
        return dict(zip(inputs_of(specs), made, strict=True))

    def build(
        self, hp: HyperParameters, specs: Specs, seed: int, numbers: TracedNumbers | None = None
    ) -> Candidate:
        """Build the candidate that `hp` describes. The same arguments give the same weights.

        `hp` collects the hyperparameters that blocks ask for, even if one of them then fails.
        """
        nodes = list(zip(self.topology.inputs, specs.inputs, strict=True))
        raw = self.raw_inputs(specs)
        waiting = iter(raw.values())
        parts = [{part: next(waiting) for part in spec.parts} for spec in specs.inputs]
        heads = dict(zip(self.topology.outputs, self._bound_heads(specs), strict=True))
        if BASELINE in hp.values:
            with seeded(seed):
                name = hp.values[BASELINE]
                built = [head._baseline(name, parts, specs.inputs) for head in heads.values()]
            model = _model(raw, [output for output, _ in built])
            estimator_layers = list(enumerate(layer for _, layer in built))
            return Candidate(model, model, list(raw), estimator_layers=estimator_layers)

        endings: dict[int, HeadOutput] = {}
        context = BuildContext(
            self.models, dependencies=self.dependencies, numbers=numbers or TracedNumbers()
        )
        with seeded(seed), build_context(context):
            tensors = [node._prepare(x, spec) for (node, spec), x in zip(nodes, parts, strict=True)]
            context.targets = [head._spec for head in heads.values()]
            wants_steps = self.recipes != RecipeSpace()
            joint = None if wants_steps else joint_linear_model(hp, self.topology, tensors)
            for block, sources in self.topology.steps:
                number = len(tensors)
                if joint and number not in heads:
                    tensors.append(joint)
                    continue
                block = heads.get(number, block)
                context.targets = self._targets_fed(number, block, heads)
                taken = [_as_taken(block, tensors[i]) for i in sources]
                tensors.append(_tensor(block, block.build(hp, taken)))
                if number in heads:
                    with hp.name_scope(block.name):
                        endings[number] = heads[number]._end(hp, tensors[-1])
            ends = [endings[number] for number in heads]
            outputs = [end.output for end in ends]
            if context.frozen:
                used = set(map(id, inputs_behind(outputs)))
                raw |= {name: part.placeholder for name, part in context.frozen.items()}
                raw = {name: x for name, x in raw.items() if id(x) in used}
            model = _model(raw, outputs)
            recipe = self.recipes.build(hp) if model.trainable_weights else None
        self._check_families(context.families)
        return Candidate(
            model=model,
            train_model=_model(raw, [end.logits for end in ends] + outputs),
            columns=list(raw),
            losses=[
                over_known(end.loss, float(head.loss_weight)) if len(ends) > 1 else end.loss
                for end, head in zip(ends, heads.values(), strict=True)
            ],
            recipe=recipe,
            estimator_layers=[
                (head, layer) for head, end in enumerate(ends) for layer in end.estimator_layers
            ],
            family="+".join(context.chosen),
            presets=dict(context.presets),
            requirements=context.requirements,
            frozen=[part for name, part in context.frozen.items() if name in raw],
            tuned=context.tuned,
            numbers=context.numbers,
        )

    def check_builds_afresh(
        self, first: Candidate, values: HyperparameterValues, specs: Specs
    ) -> None:
        """Refuse a layer that outlives `build`: it would carry one trial's weights to the next."""
        if not self.users_blocks:
            return
        earlier = {id(weight) for weight in first.model.trainable_weights}
        for weight in self.build(fixed_hyperparameters(values), specs, 0).model.trainable_weights:
            if id(weight) in earlier:
                raise GraphError(
                    f"Every model would share the trainable weight {weight.path!r}. Create its "
                    "layer inside the block's build, or set the layer's trainable to False."
                )

    def _targets_fed(self, number: int, block: Any, heads: Mapping[int, Head]) -> list[Any]:
        """List the specs of the heads that `block` feeds.

        The list is empty if it also feeds another block, or if it or a head is the user's code.
        """
        steps = enumerate(self.topology.steps, len(self.topology.inputs))
        fed = [heads.get(later) for later, (_, sources) in steps if number in sources]
        if all(part is not None and is_fastak(part.build) for part in (block, *fed)):
            return [head._spec for head in fed if head]
        return []

    def _bound_heads(self, specs: Specs) -> Iterator[Head]:
        for head, spec in zip(map(copy.copy, self.heads), specs.targets, strict=True):
            head._spec = spec
            yield head

    def _check_families(self, offered: set[str]) -> None:
        for family in self.models or ():
            if family not in offered:
                hint = _checks.suggestion(family, sorted(offered)) if offered else "Leave it unset."
                raise GraphError(f"models names {family!r}, which no block here offers. {hint}")


def input_names(nodes: Sequence[Any], specs: Specs) -> list[str]:
    pairs = zip(nodes, specs.inputs, strict=True)
    return [f"{n.name}_{part}" if part else n.name for n, spec in pairs for part in spec.parts]


def fixed_hyperparameters(values: HyperparameterValues) -> HyperParameters:
    """Return `HyperParameters` that make `Graph.build` use `values`."""
    hp = HyperParameters()
    hp.values = dict(values)
    return hp


def _model(inputs: Mapping[str, Any], outputs: Sequence[Any]) -> keras.Model:
    return keras.Model(single(list(inputs.values())), single(outputs))


def _as_taken(block: Any, source: Any) -> Any:
    if not isinstance(source, StructuredInput) or (
        type(source) is block._takes and is_fastak(block.build)
    ):
        return source
    # Word ids are not quantities, so fastak's blocks get embeddings. A user's block gets the ids.
    return (
        source.vectors()
        if isinstance(source, TextTensors) and is_fastak(block.build)
        else source.tensor()
    )


def _tensor(block: Any, built: Any) -> Any:
    tensors = keras.tree.flatten(built)
    if len(tensors) != 1 or not isinstance(tensors[0], keras.KerasTensor | LogitsBuilder):
        raise GraphError(f"{type(block).__name__}.build must return one tensor, not {built!r}.")
    return tensors[0]
