"""One trial's models on the folds that train together, and their best checkpoint."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastak._records import Status, Weights
from fastak.data import Fold
from fastak.training._messages import CandidateInfo, TrainRequest
from fastak.training._on_device import joined
from fastak.training._problem import SearchProblem
from fastak.training._stack import Slot, Snapshot

# Untuned. Choosing the best epoch on fewer rows would inflate a cross-validated score.
_MIN_ROWS_TO_PICK_EPOCH = 400


@dataclass(frozen=True)
class Checkpoint:
    """A run at the end of an epoch, with a slot for each fold. Scores need validation rows."""

    epoch: float
    scores: dict[str, float]
    weights: Sequence[Slot]
    predictions: Sequence[Slot]


class Run:
    """A trial on some of a request's folds, which share their epochs and their pooled scores.

    Attributes:
        indices: The folds' positions in the request.
        states: Each instance's state at the end of the last epoch, to resume from after a fault.
        best: The checkpoint to deliver: the best epoch, or the last for one small fold of several.
        order: The `weight_order` of the model whose weights the slots hold.
        epochs: The epochs trained so far.
        midpoint_loss: The validation loss at half time, if an epoch ended near there.
    """

    def __init__(
        self,
        problem: SearchProblem,
        request: TrainRequest,
        info: CandidateInfo,
        indices: Sequence[int],
    ) -> None:
        self.info, self.indices, self._problem, self._request = info, indices, problem, request
        self.folds = [request.folds[index] for index in indices]
        self.status, self.order = Status.RUNNING, info.weight_order
        self.error: BaseException | None = None
        self.restart()

    def restart(self) -> None:
        self.states: list[Slot] = []
        self.best: Checkpoint | None = None
        self.history: dict[str, list[float]] = defaultdict(list)
        self.epochs = 0.0
        self.midpoint_loss: float | None = None

    def given_weights(self, index: int) -> Weights | None:
        """Return the request's starting weights for a fold, arranged in `order`."""
        given = self._request.weights
        return _reordered(given[index], self.info.weight_order, self.order) if given else None

    def rows_to_fit(self, fold: Fold) -> Fold:
        """Return the fold for estimator layers, less validation rows too few for early stopping."""
        enough = len(fold.validation) >= _MIN_ROWS_TO_PICK_EPOCH or len(self._request.folds) == 1
        return fold if enough else Fold(fold.train, fold.validation[:0])

    def keep_if_best(self, checkpoint: Checkpoint) -> None:
        rows = sum(len(fold.validation) for fold in self.folds)
        picks = len(self.folds) == len(self._request.folds) or rows >= _MIN_ROWS_TO_PICK_EPOCH
        rival, rank = self.best if checkpoint.scores and picks else None, self._problem.scorer.rank
        if rival is None or rank(checkpoint.scores) < rank(rival.scores):
            self.best = checkpoint

    def end(self, status: Status, error: BaseException | None = None) -> None:
        """End the run. Copy its best checkpoint to the host, which frees the stack's arrays."""
        if self.best and error is None:
            own = (self.best.weights, self.best.predictions)
            slots = ([Slot(Snapshot(slot.read())) for slot in part] for part in own)
            self.best = Checkpoint(self.best.epoch, self.best.scores, *slots)
        self.status, self.error, self.states = status, error, []

    def to_host(self) -> None:
        kept = (*self.best.weights, *self.best.predictions) if self.best else ()
        for slot in (*self.states, *kept):
            slot.snapshot.to_host()

    def weights(self) -> list[Weights]:
        """Return each fold's best weights, in the order of the trial's own model."""
        slots = self.best.weights if self.best else ()
        return [_reordered(slot.read(), self.order, self.info.weight_order) for slot in slots]


def pooled(
    problem: SearchProblem, slots: Sequence[Slot], rows: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], dict[str, float]]:
    """Return the folds' concatenated predictions for their `rows`, and the pooled scores."""
    heads = len(problem.dataset.specs.targets)
    if not sum(map(len, rows)):
        return [], {}
    own = [joined(slot.read(), heads, len(some)) for slot, some in zip(slots, rows, strict=True)]
    predictions = list(map(np.concatenate, zip(*own, strict=True)))
    check_finite(predictions)
    return predictions, problem.scorer(problem.dataset.targets(np.concatenate(rows)), predictions)


def check_finite(arrays: Sequence[np.ndarray]) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError("The model's predictions or weights are not finite.")


def check_rankable(problem: SearchProblem, scores: dict[str, float]) -> None:
    for name in problem.scorer.ranking if scores else ():
        if not math.isfinite(scores[name]):
            raise FloatingPointError(f"The score val_{name} is {scores[name]}.")


def _reordered(weights: Weights, order: Sequence[int], wanted: Sequence[int]) -> list[Any]:
    """Rearrange weights from one `weight_order` to another."""
    places = dict(zip(wanted, order, strict=True))
    return [weights[places.get(place, place)] for place in range(len(weights))]
