"""Several models of one shape as one set of variables, with a leading axis for the instances.

A model trains alone if it has an RNN, constrained weights, a user's optimizer object or a layer
that cannot be vectorised; in float16, on several devices and on PyTorch; and if it has
convolutions, except on JAX with a GPU.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from fastak.backend import framework


class Snapshot:
    """The arrays of a stack's instances, which stay on the device until they are read.

    Args:
        stacked: For each array, whether it has an axis of instances or is shared by them all.
    """

    def __init__(self, arrays: Sequence[Any], stacked: Sequence[bool] | None = None) -> None:
        self.arrays, self._stacked = list(arrays), stacked or [False] * len(arrays)

    @property
    def is_on_host(self) -> bool:
        return all(isinstance(array, np.ndarray) for array in self.arrays)

    def to_host(self) -> None:
        if not self.is_on_host:
            self.arrays = framework.to_host(self.arrays, frozen=True)

    def instance(self, index: int) -> list[np.ndarray]:
        self.to_host()
        pairs = zip(self.arrays, self._stacked, strict=True)
        return [np.array(array[index]) if stacked else array for array, stacked in pairs]

    def part(self, places: Sequence[int]) -> Snapshot:
        return Snapshot([self.arrays[i] for i in places], [self._stacked[i] for i in places])


class Slot(NamedTuple):
    """One instance's place in a snapshot, or with `take`, the arrays that `take` selects."""

    snapshot: Snapshot
    instance: int = 0
    take: Callable[[list[np.ndarray]], list[np.ndarray]] | None = None

    def read(self) -> list[np.ndarray]:
        self.snapshot.to_host()
        return (
            self.take(self.snapshot.arrays) if self.take else self.snapshot.instance(self.instance)
        )


class StackedVariables:
    """The variables of `width` instances, and a way to run one instance's code for them all.

    A stack of one has no leading axis, and uses the model's own variables. Instances share the
    states of random generators: each would draw the same numbers alone, so they are drawn once.

    Args:
        extras: Variables that the model reads and does not own.
    """

    def __init__(self, model: keras.Model, extras: Sequence[keras.Variable], width: int) -> None:
        self.width = width
        self._own = [*model.variables, *extras]
        stacked = {id(v) for v in (*model.weights, *extras)} if width > 1 else set()
        self.variables = [self._widened(v) if id(v) in stacked else v for v in self._own]
        self._by_own = dict(zip(map(id, self._own), self.variables, strict=True))
        self.trainable_variables = [self.of(v) for v in model.trainable_variables]
        trainable = set(map(id, self.trainable_variables))
        self.non_trainable_variables = [v for v in self.variables if id(v) not in trainable]

    def of(self, variable: keras.Variable) -> keras.Variable:
        """Return the stack's variable for one of the model's variables."""
        return self._by_own[id(variable)]

    def each(self, numbers: Any, like: Any) -> Any:
        """Reshape one number for each instance to broadcast against the stacked `like`."""
        if self.width == 1:
            return numbers
        return ops.reshape(numbers, (self.width, *[1] * (len(like.shape) - 1)))

    def map(
        self,
        function: Callable[[Any], list[Any]],
        batch: Any,
        replacing: Mapping[int, keras.Variable] | None = None,
    ) -> list[Any]:
        """Call `function` on each instance's rows, with that instance's values in the model.

        Args:
            batch: Tensors that hold the instances' rows in turn.
            replacing: Substitutes for some of the stack's variables, by the replaced variable's id.
        """
        if self.width == 1 and not replacing:
            return function(batch)
        sources = [(replacing or {}).get(id(v), v) for v in self.variables]
        if self.width == 1:
            with keras.StatelessScope(zip(self._own, sources, strict=True)):
                return function(batch)

        values = [ops.convert_to_tensor(v) for v in sources]
        stacked = [i for i, own in enumerate(self._own) if self.variables[i] is not own]
        changed: list[int] = []

        def instance(arguments: tuple[list[Any], Any]) -> tuple[list[Any], list[Any]]:
            own = dict(enumerate(values)) | dict(zip(stacked, arguments[0], strict=True))
            mapping = zip(self._own, own.values(), strict=True)
            with keras.StatelessScope(mapping, collect_losses=True) as scope:
                before = list(map(scope.get_current_value, self._own))
                results = function(arguments[1])
            after = list(map(scope.get_current_value, self._own))
            changed[:] = (i for i, value in enumerate(after) if value is not before[i])
            return results, [after[i] for i in changed]

        def split(x: Any) -> Any:
            return ops.reshape(x, (self.width, x.shape[0] // self.width, *x.shape[1:]))

        arguments = [values[i] for i in stacked], keras.tree.map_structure(split, batch)
        results, updates = framework.vectorize(instance, arguments)
        for i, value in zip(changed, updates, strict=True):
            self.variables[i].assign(value if i in stacked else value[0])
        return list(results)

    def _widened(self, variable: keras.Variable) -> keras.Variable:
        zeros = np.zeros((self.width, *variable.shape), variable.dtype)
        return keras.Variable(
            zeros, dtype=variable.dtype, trainable=variable.trainable, name="stacked"
        )
