"""Hyperparameters that are inputs of a compiled step, and not constants in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

EPOCH = "fastak/epoch"  # the variable in which the trainer counts the epochs


class Number(float):
    """A searched value that a layer can read while it trains. `name` names the hyperparameter."""

    name: str

    @classmethod
    def named(cls, name: str, value: float) -> Number:
        number = cls(value)
        number.name = name
        return number


@dataclass
class TracedNumbers:
    """The searched numbers of one build, and how they affect its layers.

    Attributes:
        as_variables: Build the layers that read numbers from `variables`, which are not among the
            model's weights. Otherwise the ordinary layers get constants.
        idle_size: A layer whose numbers are all 0 does nothing. It stays in the program if its
            input has at most this many values per row, since it then costs less than recompiling.
        values: Each number's value, by the name of its hyperparameter.
        structure: What the numbers have decided about the layers. Trials can share a program only
            if this is the same.
        switches: Groups of numbers. The ordinary layers depend only on which groups are all 0.
    """

    as_variables: bool = False
    idle_size: float = 0
    values: dict[str, float] = field(default_factory=dict)
    variables: dict[str, keras.Variable] = field(default_factory=dict)
    structure: set[str] = field(default_factory=set)
    switches: set[frozenset[str]] = field(default_factory=set)

    def traces(self, x: KerasTensor, *numbers: float) -> bool:
        """Decide whether `x` gets a layer that reads `numbers` at run time, or an ordinary one."""
        names = {number.name for number in numbers if isinstance(number, Number)}
        self.switches.add(frozenset(names))
        size = np.prod([np.inf if n is None else n for n in x.shape[1:]])
        if not any(numbers) and size > self.idle_size:
            self.structure |= {f"without {name}" for name in names}
            return False
        return self.as_variables and bool(names)

    def decides(self, number: float) -> bool:
        """Check whether `number` is non-zero, and record that the layers depend on the answer."""
        if isinstance(number, Number):
            self.switches.add(frozenset([number.name]))
            self.structure |= {f"with {number.name}"} if number else set()
        return bool(number)

    def epoch_reader(self) -> Callable[[], Any]:
        """Return a function that gives the current epoch as a tensor."""
        return self.reader(Number.named(EPOCH, 0))

    def reader(self, number: float) -> Callable[[], Any]:
        """Return a function that gives `number` as a tensor."""
        source: Any = np.float32(number)
        if isinstance(number, Number):
            if number.name not in self.variables:
                self.variables[number.name] = keras.Variable(source, trainable=False, name="number")
            source = self.variables[number.name]
        return lambda: ops.copy(ops.convert_to_tensor(source))
