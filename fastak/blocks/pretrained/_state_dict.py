"""From PyTorch's state dict of a transformer to weights with the blocks on their first axis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

State = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Blocks:
    """A transformer's blocks. `prefix` begins their weights' names, with `{}` for the number."""

    state: State
    prefix: str
    depth: int

    def stacked(self, *sources: str) -> np.ndarray:
        """The arrays of these names side by side, with a matrix's inputs on its rows."""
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
