"""The tables that tell the device which rows each step trains on and each epoch is scored on.

A fold's training rows are shuffled once, into a table with a line for each step and a column for
each place in a batch. That table stays on the device. Every epoch takes its lines in a new order
and rotates each column by a new amount, which makes new batches from a few random numbers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np

from fastak.data import Fold, padded_batches, shuffled_batches
from fastak.layers import INT
from fastak.training.device._dataset import BatchIterator, DeviceDataset

_INT = keras.backend.standardize_dtype(INT)
TRAIN, SCORE, KEEP = range(3)  # the loops of a stretch, in their order


@dataclass(frozen=True)
class Layout:
    """The sizes that one program is compiled for.

    Attributes:
        width: The number of instances in a stack.
        folds: The most folds that train together.
        lines: The most steps in an epoch.
        block: Steps are taken in multiples of this.
        capacity: The most steps in one stretch.
        stretches: The most stretches, and so epochs, in one call.
        score_size: The rows of each instance in a batch that is scored.
        validation_batches: The most batches of validation rows. Batches of training rows follow.
    """

    width: int
    batch_size: int
    folds: int
    lines: int
    block: int
    capacity: int
    stretches: int
    score_size: int
    validation_batches: int
    training_batches: int

    @property
    def scored_batches(self) -> int:
        return self.validation_batches + self.training_batches


@dataclass(frozen=True)
class Stretch:
    """Consecutive steps of one epoch, starting at step `first`, and optionally the epoch's scoring.

    Attributes:
        lr_factors: The learning-rate factor of each step.
        reach: How many epochs the run has trained for after this stretch.
        trains: Whether the steps count as training, rather than only updating moving averages.
    """

    epoch: int
    first: int
    lr_factors: np.ndarray
    reach: float
    is_scored: bool = False
    trains: bool = True


class Call(NamedTuple):
    arguments: dict[str, Any]
    counts: np.ndarray


class Feed:
    """Converts a stack's stretches into calls of its program: one, unless the data is streamed.

    Args:
        folds: The folds that train together, by their positions in the request.
        rows: The most training rows in any fold of the request.
        samples: For each fold, the training rows that are scored.
        lengths: Each row's cost. If given, batches hold rows of similar cost, and are not remixed.

    Attributes:
        steps: The steps in an epoch, which are the same on every fold.
        batches: The number of scored batches of validation rows, and of training rows.
    """

    def __init__(
        self,
        data: DeviceDataset,
        layout: Layout,
        folds: Mapping[int, Fold],
        rows: int,
        samples: Sequence[np.ndarray],
        seed: int,
        lengths: np.ndarray | None = None,
    ) -> None:
        self._data, self._layout, self._seed, self._mixes = data, layout, seed, lengths is None
        self._places = {index: place for place, index in enumerate(folds)}
        self.samples, size, block = samples, layout.batch_size, layout.block
        self.steps = math.ceil(rows / size / block) * block
        tables = [
            shuffled_batches(f.train, size, np.random.default_rng([seed, i]), self.steps, lengths)
            for i, f in folds.items()
        ]
        parts = [fold.validation for fold in folds.values()], [samples[i] for i in folds]
        self.batches = [math.ceil(max(map(len, rows)) / layout.score_size) for rows in parts]
        scored = [
            np.stack([padded_batches(some, layout.score_size, count) for some in rows])
            for rows, count in zip(parts, self.batches, strict=True)
        ]
        self._order, self._scored = np.stack(tables), np.concatenate(scored, axis=1)
        self._streamed: tuple[Any, BatchIterator] | None = None
        if not data.streams:
            self._tables = self._placed(self._order, self._scored, layout.folds, layout.lines)

    def calls(self, folds: Sequence[int], stretches: Sequence[Stretch]) -> Iterator[Call]:
        """Yield the calls for instances on `folds`. The first instance fills any spare places."""
        instances = [self._places[index] for index in folds]
        instances += instances[:1] * (self._layout.width - len(instances))
        if self._data.streams:
            yield from self._in_chunks(instances, *stretches)
            return
        counts, plan = self._blank_plan(instances, self.steps)
        for number, stretch in enumerate(stretches):
            lines, plan["shifts"][number] = self._shuffle(stretch.epoch)
            count, plan["epochs"][number] = len(stretch.lr_factors), stretch.epoch
            plan["lines"][number, :count] = lines[stretch.first : stretch.first + count]
            plan["lr_factors"][number, :count] = stretch.lr_factors
            counts[number, TRAIN] = count
            if stretch.is_scored:  # a lone epoch's weights are those of the state
                counts[number, [SCORE, KEEP]] = sum(self.batches), self._layout.stretches > 1
        yield self._call(self._data.columns, self._tables, plan, counts)

    def probe(self) -> Call:
        """Make a call that scores one batch, and so changes no state."""
        scoring = Stretch(0, 0, np.zeros(0, "int32"), 0, is_scored=True)
        call = next(self.calls(list(self._places)[:1], [scoring]))
        return call._replace(counts=np.minimum(call.counts, 1))

    def _shuffle(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw an epoch's order of lines, and the amount by which it rotates each column."""
        rng = np.random.default_rng([self._seed, 0, epoch + 1])
        shifts = rng.integers(self.steps if self._mixes else 1, size=self._layout.batch_size)
        return rng.permutation(self.steps), shifts

    def _in_chunks(self, instances: list[int], stretch: Stretch) -> Iterator[Call]:
        """Yield a stretch's calls for streamed data, which the host gathers and sends in chunks."""
        layout, step, end = self._layout, stretch.first, stretch.first + len(stretch.lr_factors)
        if step < end and (
            self._streamed is None or self._streamed[0] != (instances, stretch.epoch)
        ):
            lines, shifts = self._shuffle(stretch.epoch)
            places = (lines[:, None] + shifts) % self.steps
            batches = self._order[:, places, np.arange(layout.batch_size)][instances]
            self._streamed = (instances, stretch.epoch), self._over(batches)
        while step < end:
            assert self._streamed is not None
            columns, batches = self._streamed[1].at(step)
            batches = batches[: end - step]
            counts, plan = self._blank_plan(range(layout.width), len(batches))
            plan["epochs"][0] = stretch.epoch
            plan["lines"][0, : len(batches)] = range(len(batches))
            plan["lr_factors"][0, : len(batches)] = stretch.lr_factors[step - stretch.first :][
                : len(batches)
            ]
            counts[0, TRAIN], step = len(batches), step + len(batches)
            order = batches.swapaxes(0, 1)
            tables = self._placed(order, self._scored[:0], layout.width, layout.capacity)
            yield self._call(columns, tables, plan, counts)
        done = 0
        for columns, batches in self._over(self._scored[instances]) if stretch.is_scored else ():
            counts, plan = self._blank_plan(range(layout.width), 1)
            plan["scored_before"][...], counts[0, SCORE] = done, len(batches)
            done += len(batches)
            scored = batches.swapaxes(0, 1)
            tables = self._placed(self._order[:0, :0], scored, layout.width, layout.capacity)
            yield self._call(columns, tables, plan, counts)

    def _over(self, batches: np.ndarray) -> BatchIterator:
        """Iterate in chunks of one length, so that training and scoring share a program."""
        layout = self._layout
        least = layout.width * max(layout.batch_size, layout.score_size)
        return self._data.over(batches.swapaxes(0, 1), least)

    def _blank_plan(
        self, instances: Sequence[int], steps: int
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        layout = self._layout
        plan = {
            "instances": np.array(instances, _INT),
            "steps": np.array(steps, _INT),
            "scored_before": np.array(0, _INT),
            "epochs": np.zeros(layout.stretches, _INT),
            "shifts": np.zeros((layout.stretches, layout.batch_size), _INT),
            "lines": np.zeros((layout.stretches, layout.capacity), _INT),
            "lr_factors": np.zeros((layout.stretches, layout.capacity), _INT),
        }
        return np.zeros((layout.stretches, 3), "int32"), plan

    def _placed(self, order: np.ndarray, scored: np.ndarray, folds: int, lines: int) -> Any:
        layout = self._layout
        tables = {
            "order": np.zeros((folds, lines, layout.batch_size), _INT),
            "scored": np.zeros((folds, layout.scored_batches, layout.score_size), _INT),
        }
        for table, given in zip(tables.values(), (order, scored), strict=True):
            table[: len(given), : given.shape[1]] = given
        return self._data.place(tables)

    def _call(self, columns: Any, tables: Any, plan: Any, counts: np.ndarray) -> Call:
        return Call({"columns": columns, **tables, **self._data.place(plan)}, counts)
