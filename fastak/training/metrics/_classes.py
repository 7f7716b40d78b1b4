"""The built-in metrics of a classification head."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn.metrics
from keras import ops

from fastak.blocks import losses
from fastak.data import UNSEEN, LabelSpec
from fastak.training.metrics._threshold import best_threshold


@dataclass(frozen=True)
class ClassMetrics:
    """Metrics of a classification head. An unseen label is one that the model always misses.

    Attributes:
        threshold: A number, or the name of a metric to use the threshold that is best for it.
    """

    spec: LabelSpec
    positive: int
    threshold: float | str

    def crossentropy(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        return self.row_crossentropy(targets, probabilities).mean()

    def row_crossentropy(self, targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        if self.spec.form == "multi_label":
            given = probabilities.astype("float64")
            right = np.where(targets > 0, given, 1 - given)
        else:
            ids = targets.astype("int64")
            right = np.where(
                ids == UNSEEN, 0.0, probabilities[np.arange(len(ids)), ids].astype("float64")
            )
        return -np.log(np.clip(right, losses.EPSILON, 1.0)).reshape(len(right), -1).mean(axis=1)

    def accuracy(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        return (self._decide(targets, probabilities) == targets).mean()

    def crossentropy_terms(self, targets: Any, probabilities: Any) -> Any:
        if self.spec.form == "multi_label":
            right = ops.where(targets > 0, probabilities, 1 - probabilities)
        else:
            own = ops.equal(targets[:, None], ops.arange(self.spec.width, dtype="float32"))
            right = ops.sum(probabilities * ops.cast(own, "float32"), axis=1, keepdims=True)
        # Clipping may turn NaN into a number, and the sum has to show it.
        return ops.mean(0 * right - ops.log(ops.clip(right, losses.EPSILON, 1.0)), axis=1)

    def accuracy_terms(self, targets: Any, probabilities: Any) -> Any:
        if self.spec.form == "multi_label":
            right = ops.equal(probabilities > self.threshold, targets > 0)
            return ops.mean(ops.cast(right, "float32"), axis=1)
        if self.spec.is_binary:
            is_positive = probabilities[:, self.positive] > self.threshold
            decided = ops.where(is_positive, float(self.positive), 1.0 - self.positive)
        else:  # Keras's `argmax` reinterprets bits, which TensorFlow cannot do for a whole stack
            classes = np.arange(probabilities.shape[1], dtype="float32")
            is_top = probabilities >= ops.max(probabilities, axis=1, keepdims=True)
            decided = ops.min(ops.where(is_top, classes, np.inf), axis=1)
        return ops.cast(ops.equal(decided, targets), "float32")

    def balanced_accuracy(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        decided = self._decide(targets, probabilities).reshape(len(targets), -1)
        pairs = zip(targets.reshape(decided.shape).T, decided.T.astype(targets.dtype), strict=True)
        recall = functools.partial(sklearn.metrics.recall_score, average="macro")
        return float(np.mean([recall(*pair, labels=np.unique(pair[0])) for pair in pairs]))

    def f1(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        """Return the mean F1 over the classes that occur in the targets or the decisions."""
        pairs = zip(
            self._flags(targets).T, self._flags(self._decide(targets, probabilities)).T, strict=True
        )
        return float(np.mean([sklearn.metrics.f1_score(*p) for p in pairs if np.any(p)] or 0.0))

    def f1_macro(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        """Return `f1`, except that with two classes it is the mean over both."""
        if not self.spec.is_binary:
            return self.f1(targets, probabilities)
        decided = self._decide(targets, probabilities)
        return sklearn.metrics.f1_score(targets.astype("int64"), decided, average="macro")

    def best_threshold(self, metric: str, targets: np.ndarray, probabilities: np.ndarray) -> float:
        metric = "f1" if metric == "f1_macro" and not self.spec.is_binary else metric
        return best_threshold(metric, self._flags(targets), probabilities[:, self._columns])

    def auc(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        return self._mean_area(sklearn.metrics.roc_auc_score, targets, probabilities, 0.5)

    roc_auc = roc_auc_ovr = auc

    def pr_auc(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        area, chance = sklearn.metrics.average_precision_score, self._flags(targets).mean()
        return self._mean_area(area, targets, probabilities, chance)

    average_precision = pr_auc

    def _mean_area(
        self, area: Callable[..., float], targets: np.ndarray, scores: np.ndarray, undefined: float
    ) -> float:
        """Return the mean of `area` over the classes that some rows have and others lack."""
        if not np.isfinite(scores).all():  # a diverged step, which the trainer reports itself
            return math.nan
        pairs = zip(self._flags(targets).T, scores[:, self._columns].T, strict=True)
        areas = [area(truth, score) for truth, score in pairs if truth.any() and not truth.all()]
        return float(np.mean(areas or undefined))

    @property
    def _columns(self) -> np.ndarray:
        return np.array([self.positive]) if self.spec.is_binary else np.arange(self.spec.width)

    def _flags(self, encoded: np.ndarray) -> np.ndarray:
        return encoded > 0 if encoded.ndim == 2 else encoded[:, None] == self._columns

    def _decide(self, targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        threshold = self.threshold
        if isinstance(threshold, str):
            threshold = self.best_threshold(threshold, targets, probabilities)
        return self.spec.decide(probabilities, threshold, self.positive)
