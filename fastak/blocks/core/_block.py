"""The base classes of a graph."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import KerasTensor
from keras_tuner import HyperParameters
from keras_tuner.engine.hyperparameters import HyperParameter

from fastak import _checks
from fastak._pickling import PickledByName
from fastak.blocks.core._context import build_context, next_name
from fastak.blocks.core._numbers import Number
from fastak.blocks.core._presets import FAMILY, PRESETS
from fastak.blocks.core._tensor_info import info_of


class GraphError(ValueError):
    """A fault in how the graph is wired, which no choice of hyperparameters can mend."""


class Node(PickledByName):
    """A place in a graph that will hold a tensor: an input, or the result of calling a block."""

    _block: Block | None = None
    _sources: tuple[Node, ...] = ()


class Block(PickledByName):
    """A search space of layers. Subclass it, and write `build`.

    Args:
        name: Prefixes the block's hyperparameters. Unset, it follows from its place in the graph.
    """

    name: str | None = None
    _takes: type | None = None  # the kind of `StructuredInput` that `build` takes as it is

    @_checks.strict
    def __init__(self, *, name: str | None = None) -> None:
        self.name = name

    def __init_subclass__(cls) -> None:
        if "build" in vars(cls):
            cls.build = _in_name_scope(cls.build)  # type: ignore[method-assign]

    def __call__(self, inputs: Node | Sequence[Node]) -> list[Node]:
        """Connect the block to a node or to several, and return its output in a list."""
        sources = keras.tree.flatten(inputs)
        if not sources or not all(isinstance(source, Node) for source in sources):
            raise TypeError(
                f"{type(self).__name__} must be called on an input or on what another block "
                f"returned, but got {inputs!r}. On tensors, call its build(hp, inputs)."
            )
        node = Node()
        node._block, node._sources = self, tuple(sources)
        return [node]

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        """Apply Keras layers to the list `inputs`, taking each choice from `hp`."""
        raise NotImplementedError(f"{type(self).__name__} must define build(self, hp, inputs).")

    def _choose(
        self, hp: HyperParameters, name: str, options: Sequence[Any], **presets: Any
    ) -> Any:
        """Return the block's argument `name`, or choose from `options` if it is unset or absent."""
        return choose(hp, name, getattr(self, name, None), options, **presets)

    def _number(
        self, hp: HyperParameters, name: str, options: Sequence[Any], **presets: Any
    ) -> float:
        """Choose like `_choose`, for a number that layers read only through `TracedNumbers`."""
        return choose_number(hp, name, getattr(self, name, None), options, **presets)

    def _family(
        self,
        hp: HyperParameters,
        offered: Sequence[str],
        also: Sequence[str] = (),
        name: str = "block_type",
    ) -> str:
        """Choose a model family: the argument `name`, or else each of `offered` in turn."""
        with build_context() as context:
            context.families.update(offered)
            allowed = [kind for kind in offered if kind in (context.models or offered)]
            presets = {FAMILY + kind: kind for kind in offered}
            family = self._choose(hp, name, allowed or offered, **presets)
            context.chosen.append(family)
        if family not in (*offered, *also):
            raise GraphError(
                f"{type(self).__name__} offers only {list(offered)} here, and not {family!r}, "
                "which has to feed heads and nothing else. Trees also take at most 100 outputs."
            )
        return family

    def _only(self, inputs: Any, *ranks: int, ids: bool = False) -> KerasTensor:
        """Return the block's only input, checking that its rank (with batch axis) is in `ranks`."""
        tensors = keras.tree.flatten(inputs)
        title = f"{type(self).__name__}{f' {self.name!r}' if self.name else ''}"
        if len(tensors) != 1:
            raise GraphError(f"{title} takes one input, but got {len(tensors)}. Merge them first.")
        if ranks and len(tensors[0].shape) not in ranks:
            raise GraphError(
                f"{title} takes a tensor of rank {' or '.join(map(str, ranks))}, counting the "
                f"batch axis, but got shape {tuple(tensors[0].shape)}."
            )
        if not ids:
            refuse_ids(tensors, title)
        return tensors[0]


def refuse_ids(tensors: Sequence[KerasTensor], title: str) -> None:
    if any(info_of(x).tokens for x in tensors):
        raise GraphError(
            f"{title} takes numbers, but got a text's word ids. Put a TextBlock, an Embedding or a "
            "TextToNgramVector before it."
        )


def choose(
    hp: HyperParameters, name: str, given: Any, options: Sequence[Any], **presets: Any
) -> Any:
    """Return `given` if it is a fixed value, and otherwise the value that the search picks.

    The first trial uses the first option. Each keyword gives the value in the preset of that name;
    `_presets.py` lists the presets.
    """
    if isinstance(given, HyperParameter):
        config = {k: v for k, v in given.get_config().items() if k != "conditions"}
        return getattr(hp, type(given).__name__)(**{**config, "name": name})
    if given is not None:
        return given
    with build_context() as context:
        advice = context.advice.get(name, {})
        options = list(dict.fromkeys([*options, *advice.values()]))
        if len(options) == 1:
            return options[0]
        for preset, value in (presets | advice).items():
            if not preset.startswith(FAMILY):
                _checks.one_of("A preset", preset, PRESETS)
            if value in options:
                context.presets[preset][hp._get_name(name)] = value
    if isinstance(options[0], bool):
        return hp.Boolean(name, default=options[0])
    return hp.Choice(name, sorted(options), default=options[0])


def choose_number(
    hp: HyperParameters, name: str, given: Any, options: Sequence[Any], **presets: Any
) -> float:
    """Choose like `choose`, but return a searched value as a `Number`."""
    value = choose(hp, name, given, options, **presets)
    if given is not None and not isinstance(given, HyperParameter):
        return value
    with build_context() as context:
        context.numbers.values[hp._get_name(name)] = float(value)
    return Number.named(hp._get_name(name), value)


def extremes(hp: HyperParameter) -> list[Any]:
    """Return the ends of a range, or all the values of any other hyperparameter."""
    return [hp.min_value, hp.max_value] if hasattr(hp, "min_value") else list(hp.values)


def check_arguments(**arguments: tuple[Any, Any]) -> None:
    """Check each `name=(value, rule)`. A rule is int, bool, float or the options."""
    for name, (value, rule) in arguments.items():
        if value is None:
            continue
        if isinstance(value, HyperParameter):
            for possible in extremes(value):
                check_arguments(**{name: (possible, rule)})
        elif rule is int:
            _checks.integer(name, value)
        elif rule is bool and value not in (True, False):
            raise TypeError(f"{name} must be True, False or None, but is {value!r}.")
        elif rule is float and value != 0:
            _checks.between(name, value, 0, 1)
        elif isinstance(rule, tuple):
            _checks.one_of(name, value, rule)


def _in_name_scope(build: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a block's hyperparameters apart from those of other blocks, nested ones included."""

    @functools.wraps(build)
    def scoped(self: Block, hp: HyperParameters, *args: Any, **kwargs: Any) -> Any:
        with build_context() as context:
            parent, used = context.open[-1] if context.open else (None, Counter())
            if parent is self:  # super().build(...)
                return build(self, hp, *args, **kwargs)
            context.open.append((self, Counter()))
            try:
                with hp.name_scope(self.name or next_name(self, used)):
                    return build(self, hp, *args, **kwargs)
            finally:
                context.open.pop()

    return scoped
