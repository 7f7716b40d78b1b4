"""What the device runs in one call: some epochs' steps, their scoring, and keeping their weights.

It records every epoch of the call. The host reads only the losses and the sums of the scores, and
from those chooses each run's best epoch, whose weights and predictions stay on the device.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak.backend import ExecutionConfig, Loop, framework
from fastak.layers import INT
from fastak.training._stack import Slot, Snapshot
from fastak.training._step import TrainingStep
from fastak.training.device._feed import Layout


class Program:
    """The three loops of a stretch (train, score, keep), and the variables that they record in.

    Args:
        outputs: The shape of each head's prediction for one row.
        terms: The number of sums from which the scores are computed.

    Attributes:
        losses: By stretch and instance, the loss summed over the stretch's steps.
        sums: By stretch and scored batch, each instance's `Scorer.terms`.
        records: Each head's predictions, indexed like `sums`. Then, if a call can hold several
            epochs, each instance's float32 weights by stretch, as one vector.
    """

    def __init__(
        self,
        step: TrainingStep,
        layout: Layout,
        config: ExecutionConfig,
        outputs: Sequence[Sequence[int]],
        terms: int,
    ) -> None:
        self._step, self._layout, self._heads = step, layout, len(outputs)
        self._gpu = config.gpu
        delivered = [step.variables[place] for place in step.delivered]
        self._shapes = [tuple(v.shape)[layout.width > 1 :] for v in delivered]
        self._kept = {
            place: v
            for place, v in enumerate(delivered)
            if v.dtype == "float32" and layout.stretches > 1
        }
        width, batches = layout.width, layout.stretches * layout.scored_batches
        size = sum(math.prod(self._shapes[place]) for place in self._kept)
        with framework.initialising():
            self.losses, self.sums = _zeros(layout.stretches, width), _zeros(batches, width, terms)
            self.records = [_zeros(batches, width, layout.score_size, *own) for own in outputs]
            self.records += [_zeros(layout.stretches, width, size)] if self._kept else []
        self.variables = [*step.variables, self.losses, self.sums, *self.records]
        self.loops = [Loop(self._train, layout.block), Loop(self._score), Loop(self._keep)]

    def sums_of(self, sums: np.ndarray, stretch: int, instance: int, batches: range) -> np.ndarray:
        return self._of_stretch(sums, stretch, batches)[:, instance].sum(axis=0, dtype="float64")

    def outputs(self, records: Sequence[Any]) -> Snapshot:
        """Return the part of a call's records that `predictions` reads."""
        return Snapshot(records[: self._heads])

    def predictions(self, outputs: Snapshot, stretch: int, instance: int, batches: range) -> Slot:
        """Return a slot with one array for each head, including the last batch's padding rows."""

        def take(arrays: list[np.ndarray]) -> list[np.ndarray]:
            own = (self._of_stretch(x, stretch, batches)[:, instance] for x in arrays)
            return [np.concatenate(x) for x in own]

        return Slot(outputs, take=take)

    def weights(self, records: Sequence[Any], state: Snapshot) -> Callable[[int, int], Slot]:
        """Return a function from stretch and instance to weights, given a call's records and state.

        All the slots share one snapshot, which is therefore copied to the host only once.
        """
        if not self._kept:
            last = state.part(self._step.delivered)
            return lambda stretch, instance: Slot(last, instance)
        # Weights that are not float32 do not change in training.
        others = [at for place, at in enumerate(self._step.delivered) if place not in self._kept]
        source = Snapshot([records[-1], *state.part(others).arrays])
        return lambda *place: Slot(source, take=functools.partial(self._unflattened, *place))

    def _unflattened(
        self, stretch: int, instance: int, arrays: list[np.ndarray]
    ) -> list[np.ndarray]:
        (vectors, *others), found, start = arrays, [], 0
        for place, shape in enumerate(self._shapes):
            if place in self._kept:
                start += (size := math.prod(shape))
                found.append(vectors[stretch, instance, start - size : start].reshape(shape).copy())
            else:
                found.append(np.array(others.pop(0).reshape(-1, *shape)[instance]))
        return found

    def _of_stretch(self, array: np.ndarray, stretch: int, batches: range) -> np.ndarray:
        return array[stretch * self._layout.scored_batches :][batches.start : batches.stop]

    def _train(self, given: Any, stretch: Any, index: Any) -> None:
        at = ops.cast(stretch * self._layout.capacity + index, INT)
        line, lr_factor = (_entry(given[name], at) for name in ("lines", "lr_factors"))
        lines = line + framework.gather(given["shifts"], stretch)
        lines = ops.where(lines < given["steps"], lines, lines - given["steps"])
        epoch = framework.gather(given["epochs"], stretch)
        rows = _rows(given["order"], given["instances"], lines)
        (loss,) = self._step.train(given["columns"], rows, lr_factor, epoch)
        losses = ops.convert_to_tensor(self.losses)
        totals = ops.where(index > 0, losses, 0.0) + ops.reshape(loss, (1, -1))
        is_now = ops.equal(
            ops.arange(self._layout.stretches, dtype="float32"), ops.cast(stretch, "float32")
        )
        self.losses.assign(ops.where(is_now[:, None], totals, losses))

    def _score(self, given: Any, stretch: Any, index: Any) -> None:
        rows = _rows(given["scored"], given["instances"], ops.cast(index, INT))
        with framework.full_precision(self._gpu):
            found = self._step.score(given["columns"], rows)
        at = ops.cast(stretch * self._layout.scored_batches + index, INT) + given["scored_before"]
        for variable, value in zip([self.sums, *self.records], found, strict=False):
            framework.put(variable, at, ops.reshape(ops.cast(value, "float32"), variable.shape[1:]))

    def _keep(self, given: Any, stretch: Any, index: Any) -> None:
        if self._kept:
            width = self._layout.width
            flat = [
                ops.reshape(v, (width, math.prod(v.shape) // width)) for v in self._kept.values()
            ]
            framework.put(self.records[-1], stretch, ops.concatenate(flat, axis=1))


def _rows(table: Any, instances: Any, lines: Any) -> Any:
    """Look up a batch for each instance in turn, in a table of (folds, lines, places)."""
    _, length, size = table.shape
    places = (instances[:, None] * length + lines) * size + ops.arange(size, dtype=instances.dtype)
    return _entry(table, ops.reshape(places, (-1,)))


def _entry(array: Any, places: Any) -> Any:
    return framework.gather(ops.reshape(array, (-1,)), places)


def _zeros(*shape: int) -> keras.Variable:
    return keras.Variable(np.zeros(shape, "float32"), trainable=False, name="record")
