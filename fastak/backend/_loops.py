"""Loops that change variables, such as those over an epoch's steps and its validation batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True)
class Loop:
    """A function to call many times, for what it does to variables.

    Attributes:
        body: Takes the arguments, the index of the stretch, and the iteration within that stretch.
        block: Every count is a multiple of this. A GPU runs a block of iterations without asking
            the host whether to go on, which it has to do in a loop of varying length.
    """

    body: Callable[[Any, Any, Any], None]
    block: int = 1


class Loops(Protocol):
    """Several loops as one compiled program, which does not compile again for other counts."""

    def __call__(self, arguments: Any, counts: np.ndarray) -> None:
        """Run a stretch for each row of `counts`: each loop in turn, as often as the row says."""

    def compile(self, arguments: Any, counts: np.ndarray) -> None:
        """Start compiling for arguments of these shapes in the background, if that can be done."""

    def read(self, variables: Sequence[Any]) -> list[Any]:
        """Return the variables' values, on the device, as tensors that later calls leave alone."""

    def write(self, variables: Sequence[Any], tensors: Sequence[Any]) -> None:
        """Restore the variables from tensors that `read` returned. The tensors stay usable."""


def run_in_python(
    bodies: Sequence[Callable[[Any, Any, Any], None]], arguments: Any, counts: np.ndarray
) -> None:
    for stretch, row in enumerate(counts):
        for body, count in zip(bodies, row, strict=True):
            for index in range(count):
                body(arguments, np.int32(stretch), np.int32(index))
