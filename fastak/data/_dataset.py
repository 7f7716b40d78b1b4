"""A data set that has been read: its specs, its rows and its folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastak.data._splits import Fold
from fastak.data.columns._sources import Source
from fastak.data.specs._base import Specs
from fastak.data.specs._targets import UNSEEN, LabelSpec

_SAMPLE_NUMBERS = 1 << 20  # enough to measure a spread; untuned, and bounds the memory


@dataclass(frozen=True)
class Dataset:
    """Specs, rows and folds. The source's columns are `inputs_of`, `targets_of` and "weight".

    Attributes:
        trainable: The rows to train on when none is scored, if the folds hold only some of them.
        history: The parts of the training data that predicting needs.
        validation_start: Where the rows of `validation_data` begin, if there are any.
        positions: Where each row was in `x`, if some rows of `x` were left out.
        units: A number for each set of rows that no split may part, if there are such sets.
        is_forward: The reader found the rows to be in the order of time, and split them so.
        files: The path of each of the source's rows, if its first input is photos.
        sums: By grouping, a number for each scored row. Rows with one number are added up.
    """

    specs: Specs
    source: Source
    folds: Sequence[Fold]
    trainable: np.ndarray | None = None
    history: Mapping[str, np.ndarray] = field(default_factory=dict)
    validation_start: int = 0
    positions: np.ndarray | None = None
    units: np.ndarray | None = None
    is_forward: bool = False
    files: Sequence[str] = ()
    sums: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def scored_rows(self) -> np.ndarray:
        """The rows that a trial's predictions are for, in their order."""
        return np.concatenate([fold.validation for fold in self.folds])

    @property
    def independent_rows(self) -> int:
        """The number of scored rows whose targets do not overlap, as forecasts' steps can."""
        steps = max(getattr(spec, "steps", 1) for spec in self.specs.targets)
        return len(np.unique(self.scored_rows // steps))

    def positions_of(self, rows: np.ndarray) -> np.ndarray:
        """Find where validation rows were in `x`, or in `validation_data`."""
        is_moved = self.positions is not None and not self.validation_start
        return np.asarray(self.positions)[rows] if is_moved else rows - self.validation_start

    def targets(self, rows: np.ndarray) -> list[np.ndarray]:
        return list(self.source.take(rows, *targets_of(self.specs)).values())

    def sample_targets(self) -> list[np.ndarray]:
        """Return the targets of evenly spaced rows, which are the same for every split."""
        rows = self.unsplit().folds[0].train
        width = sum(spec.width for spec in self.specs.targets)
        return self.targets(rows[:: len(rows) * width // _SAMPLE_NUMBERS + 1])

    def unsplit(self) -> Dataset:
        """Return a copy that scores no row, and trains on all rows without an unseen label."""
        if self.trainable is not None:
            return replace(self, folds=[Fold(self.trainable, self.trainable[:0])])
        used = np.concatenate([*(fold.train for fold in self.folds), self.scored_rows])
        rows = np.flatnonzero(np.bincount(used))
        for spec, ids in zip(
            self.specs.targets, self.targets(np.arange(len(self.source))), strict=True
        ):
            if isinstance(spec, LabelSpec) and ids.ndim == 1:
                rows = rows[ids[rows] != UNSEEN]
        return replace(self, folds=[Fold(rows, rows[:0])])


def inputs_of(specs: Specs) -> list[str]:
    """Return a name for each of the model's inputs, of which a table has several."""
    return [f"x{i}{part}" for i, spec in enumerate(specs.inputs) for part in spec.parts]


def targets_of(specs: Specs) -> list[str]:
    return [f"y{i}" for i in range(len(specs.targets))]
