"""What blocks share while one model is being built, without `build` having to pass it round."""

from __future__ import annotations

import contextlib
import contextvars
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastak.blocks.core._numbers import TracedNumbers


@dataclass
class BuildContext:
    """The state that blocks share during one `Graph.build`.

    Attributes:
        models: The families that the user allows, or None for all.
        families: The families that the blocks built so far have offered.
        chosen: The family chosen by each block that has offered families so far.
        convolves: Whether any block so far trains convolutions over images from scratch.
        mirroring: Whether the latest augmentation flips images from left to right.
        targets: The specs of the heads that the current block feeds, if it feeds nothing else.
        presets: For each preset, the values that it gives to hyperparameters.
        advice: What an earlier block wants some presets to mean for a later one, by the
            hyperparameter's name and then by the preset.
        open: The blocks whose `build` is running, each with the names given out inside it.
        dependencies: All the graph's dependencies, which outlive a build.
        requirements: The dependencies that this candidate needs.
        frozen: The frozen backbones that the candidate leaves out, by name.
        tuned: Pairs of a pretrained model and the Keras model that starts from its weights.
        numbers: The hyperparameters that a compiled step can take as inputs.
    """

    models: Sequence[str] | None = None
    families: set[str] = field(default_factory=set)
    chosen: list[str] = field(default_factory=list)
    convolves: bool = False
    mirroring: float = False
    targets: Sequence[Any] = ()
    presets: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    advice: dict[str, dict[str, Any]] = field(default_factory=dict)
    open: list[tuple[object, Counter[str]]] = field(default_factory=list)
    dependencies: dict[tuple[Any, ...], Any] = field(default_factory=dict)
    requirements: list[Any] = field(default_factory=list)
    frozen: dict[str, Any] = field(default_factory=dict)
    tuned: list[tuple[Any, Any]] = field(default_factory=list)
    numbers: TracedNumbers = field(default_factory=TracedNumbers)

    def require(self, kind: Any, *arguments: Any) -> Any:
        return self.need(self.dependencies.setdefault((kind, *arguments), kind(*arguments)))

    def need(self, dependency: Any) -> Any:
        self.requirements.append(dependency)
        return dependency


_current: contextvars.ContextVar[BuildContext | None] = contextvars.ContextVar(
    "build", default=None
)


@contextlib.contextmanager
def build_context(context: BuildContext | None = None) -> Iterator[BuildContext]:
    """Enter `context`; without one, stay in the current context or start a blank one."""
    context = context or _current.get() or BuildContext()
    token = _current.set(context)
    try:
        yield context
    finally:
        _current.reset(token)


def next_name(thing: object, used: Counter[str]) -> str:
    """Name `thing` after its class: `conv_block`, then `conv_block_2`, and so on."""
    stem = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(thing).__name__)
    stem = stem.lower().lstrip("_")
    used[stem] += 1
    return stem if used[stem] == 1 else f"{stem}_{used[stem]}"
