"""Reads PyTorch's state dicts, and stacks a transformer's blocks on each weight's first axis."""

from __future__ import annotations

import re
from collections import UserDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

State = Mapping[str, np.ndarray]


class Counted(UserDict[str, np.ndarray]):
    """A state dict that notes which of its arrays are read."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._unread = set(state)

    def __getitem__(self, name: str) -> np.ndarray:
        self._unread.discard(name)
        return super().__getitem__(name)

    def check_used(self, spare: str) -> None:
        """Raise `ValueError` if an array was not read, unless its name matches `spare`."""
        if left := sorted(name for name in self._unread if not re.search(spare, name)):
            raise ValueError(f"{len(left)} of its weights would go unused, such as {left[0]}")


@dataclass(frozen=True)
class Blocks:
    """A transformer's blocks. `prefix` begins their weights' names, with `{}` for the number."""

    state: State
    prefix: str
    depth: int

    def stacked(self, *sources: str) -> np.ndarray:
        """Join the arrays `sources` side by side, inputs on the rows, and stack the blocks."""
        return np.stack([np.hstack([self.state[at + s].T for s in sources]) for at in self._each()])

    def dense(self, name: str, *sources: str) -> dict[str, np.ndarray]:
        return {
            f"{name}_{ours}": self.stacked(*(f"{source}.{theirs}" for source in sources))
            for ours, theirs in (("kernel", "weight"), ("bias", "bias"))
        }

    def norm(self, source: str) -> np.ndarray:
        return np.stack([norm(self.state, at + source) for at in self._each()])

    def _each(self) -> Iterator[str]:
        return map(self.prefix.format, range(self.depth))


def norm(state: State, source: str) -> np.ndarray:
    return np.stack([state[f"{source}.weight"], state[f"{source}.bias"]])


def as_float32(weights: State) -> dict[str, np.ndarray]:
    return {name: np.ascontiguousarray(array, "float32") for name, array in weights.items()}
