"""Losses and metrics as functions of one head's encoded targets and predictions.

Losses, accuracy and errors are NumPy, and have a second form that the device sums after every
epoch. The rest are scikit-learn's or Keras's.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import sklearn.metrics
from keras import ops
from keras_tuner.engine.metrics_tracking import infer_metric_direction

from fastak import _checks
from fastak._provenance import is_keras
from fastak.backend import framework, keras_internals
from fastak.blocks import ClassificationHead, losses
from fastak.data import UNSEEN, LabelSpec, TargetSpec
from fastak.layers import moments


@dataclass(frozen=True)
class Mean:
    """A metric as a `power` of a mean, which the device can sum a batch at a time.

    Attributes:
        terms: From tensors of targets and outputs to each row's part of the sum.
    """

    terms: Callable[[Any, Any], Any]
    power: float = 1.0


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[[np.ndarray, np.ndarray], float]
    direction: str | None  # "min" or "max"; None if nothing tells
    mean: Mean | None = None


@dataclass(frozen=True)
class _Classes:
    """Metrics of a classification head. An unseen label is one that the model always misses."""

    spec: LabelSpec
    positive: int
    threshold: float

    def crossentropy(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        given = probabilities.astype("float64")
        if self.spec.form == "multi_label":
            right = np.where(targets > 0, given, 1 - given)
        else:
            ids = targets.astype("int64")
            right = np.where(ids == UNSEEN, 0.0, given[np.arange(len(ids)), ids])
        return -np.log(np.clip(right, losses.EPSILON, 1.0)).mean()

    def accuracy(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        return (self._decide(probabilities) == targets).mean()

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
        decided = self._decide(probabilities).reshape(len(targets), -1)
        pairs = zip(targets.reshape(decided.shape).T, decided.T.astype(targets.dtype), strict=True)
        recall = functools.partial(sklearn.metrics.recall_score, average="macro")
        return float(np.mean([recall(*pair, labels=np.unique(pair[0])) for pair in pairs]))

    def f1(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        """The mean over the classes that some row has, or is given."""
        pairs = zip(self._flags(targets).T, self._flags(self._decide(probabilities)).T, strict=True)
        return float(np.mean([sklearn.metrics.f1_score(*p) for p in pairs if np.any(p)] or 0.0))

    def auc(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        return self._mean_area(sklearn.metrics.roc_auc_score, targets, probabilities, 0.5)

    roc_auc = auc

    def pr_auc(self, targets: np.ndarray, probabilities: np.ndarray) -> float:
        area, chance = sklearn.metrics.average_precision_score, self._flags(targets).mean()
        return self._mean_area(area, targets, probabilities, chance)

    def _mean_area(
        self, area: Callable[..., float], targets: np.ndarray, scores: np.ndarray, undefined: float
    ) -> float:
        """The mean of `area` over the classes that some rows have and others lack."""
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

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.spec.decide(probabilities, self.threshold, self.positive)


def _squared_error(targets: np.ndarray, values: np.ndarray) -> float:
    return np.square(values.astype("float64") - targets).mean()


def _absolute_error(targets: np.ndarray, values: np.ndarray) -> float:
    return np.abs(values.astype("float64") - targets).mean()


def _root_squared_error(targets: np.ndarray, values: np.ndarray) -> float:
    return _squared_error(targets, values) ** 0.5


def _r2(targets: np.ndarray, values: np.ndarray) -> float:
    scorable = len(targets) > 1 and np.isfinite(values).all()
    return sklearn.metrics.r2_score(targets.astype("float64"), values) if scorable else math.nan


def _squared_terms(targets: Any, values: Any) -> Any:
    return ops.mean(ops.square(values - targets), axis=1)


_MEANS: dict[Any, Mean] = {
    _squared_error: Mean(_squared_terms),
    _root_squared_error: Mean(_squared_terms, 0.5),
    _absolute_error: Mean(lambda targets, values: ops.mean(ops.abs(values - targets), axis=1)),
}
ERRORS = {
    **dict.fromkeys(losses.SQUARED_ERROR, _squared_error),
    **dict.fromkeys(losses.ABSOLUTE_ERROR, _absolute_error),
    **dict.fromkeys(("root_mean_squared_error", "rmse"), _root_squared_error),
}
_ACCURACY = ("acc", "binary_accuracy", "categorical_accuracy", "sparse_categorical_accuracy")
_OF_CLASSES = ("accuracy", "balanced_accuracy", "f1", "auc", "roc_auc", "pr_auc")


class HeadMetrics:
    """Makes `Metric`s for one head."""

    def __init__(self, head: Any, spec: TargetSpec, threshold: float) -> None:
        self._head, self._shift, self._width = head, spec.shift, spec.width
        self._classes: _Classes | None = None
        if isinstance(head, ClassificationHead) and isinstance(spec, LabelSpec):
            self._classes = _Classes(spec, head._positive(spec), threshold)
        self._names = list(_OF_CLASSES if self._classes else (*ERRORS, "r2"))

    @property
    def loss(self) -> Metric:
        if self._head._custom_loss is None:
            return replace(self.get("crossentropy" if self._classes else "mse"), name="loss")
        custom = self._from_keras(losses.resolve(self._head._custom_loss), "loss")
        return Metric("loss", custom.compute, "min")

    def scaled_loss(self, sample: np.ndarray) -> Metric:
        """The loss as training counts it: in a unit that `sample`, some targets, gives it."""
        if self._classes:
            return self.loss
        mean, deviation = moments(sample, (0,))
        if self._head._custom_loss is None:
            spread = deviation.astype("float32")
            return Metric(
                "loss",
                lambda t, v: _squared_error(t / deviation, v / deviation),
                "min",
                Mean(lambda t, v: _squared_terms(ops.divide(t, spread), ops.divide(v, spread))),
            )
        compute = self.loss.compute
        unit = abs(compute(mean + deviation, mean))
        unit = unit if 0 < unit < math.inf else 1.0
        return Metric("loss", lambda targets, values: compute(targets, values) / unit, "min")

    def count(self, targets: np.ndarray) -> int:
        """What a `Mean` of these targets' rows is divided by."""
        return len(targets)

    def units(self, sample: np.ndarray) -> np.ndarray:
        """The spread of each column that the default loss adds up; empty for any other loss."""
        is_plain = not self._classes and self._head._custom_loss is None
        return moments(sample, (0,))[1].reshape(-1) if is_plain else np.zeros(0)

    @property
    def listed(self) -> list[Metric]:
        given = self._head.metrics
        if given is None:
            given = ["accuracy" if self._classes else "mean_squared_error"]
        return [
            self.get(metric) for metric in (given if isinstance(given, list | tuple) else [given])
        ]

    def get(self, metric: Any) -> Metric:
        """From a name, a function, or a Keras metric or loss."""
        if isinstance(metric, str):
            return self._built_in(metric) or self._from_keras(self._look_up(metric), metric)
        metric = metric() if isinstance(metric, type) else metric
        if not callable(metric):
            raise TypeError(
                f"A metric must be a name, a function or a Keras metric, not {metric!r}."
            )
        function = metric.func if isinstance(metric, functools.partial) else metric
        name = getattr(function, "name", None) or getattr(function, "__name__", None)
        return self._from_keras(metric, name or type(metric).__name__)

    def _built_in(self, name: str) -> Metric | None:
        if self._classes is None:
            if name in _OF_CLASSES or name in _ACCURACY:
                raise ValueError(
                    f"The metric {name!r} is for classes, but this head is a regressor."
                )
            if name == "r2":
                return Metric(name, _r2, "max")
            return (
                Metric(name, ERRORS[name], "min", _MEANS[ERRORS[name]]) if name in ERRORS else None
            )
        if name in losses.CROSS_ENTROPY:
            mean = Mean(self._classes.crossentropy_terms)
            return Metric(name, self._classes.crossentropy, "min", mean)
        if name in ("accuracy", *_ACCURACY):
            return Metric(name, self._classes.accuracy, "max", Mean(self._classes.accuracy_terms))
        return Metric(name, getattr(self._classes, name), "max") if name in _OF_CLASSES else None

    def _look_up(self, name: str) -> Any:
        for module in (keras.metrics, keras.losses):
            try:
                return module.get(name)
            except ValueError:
                continue
        known = [
            *self._names,
            *(n for n in dir(keras.metrics) if n.islower() and "_" in n and n[0] != "_"),
        ]
        raise ValueError(f"The metric {name!r} is unknown. {_checks.suggestion(name, known)}")

    def _from_keras(self, metric: Any, name: str) -> Metric:
        direction: str | None
        if isinstance(metric, keras.Loss):
            direction = "min"
        else:
            direction = keras_internals.direction_of(metric)
            direction = direction or (infer_metric_direction(metric) if is_keras(metric) else None)
        plain = Metric(name, functools.partial(self._with_keras, metric), direction)
        needs_shift = self._shift is not None and losses.depends_on_level(
            plain.compute, self._width
        )
        if needs_shift:
            _checks.warn(
                f"{name!r} depends on the level of the targets, which are so far from zero, for "
                "their spread, that float32 loses its precision. Use an absolute or squared error."
            )
        return self._on_targets(plain, self._shift if needs_shift else None)

    def _on_targets(self, plain: Metric, shift: np.ndarray | None) -> Metric:
        """A metric of plain values as one of encoded targets and outputs, which lack `shift`."""
        if shift is None:
            return plain
        return replace(plain, compute=lambda t, values: plain.compute(t + shift, values + shift))

    def _with_keras(self, measure: Any, targets: np.ndarray, predictions: np.ndarray) -> float:
        if self._classes and targets.ndim == 1:
            targets = np.where(targets == UNSEEN, predictions.argmin(1), targets)
        with framework.on_cpu():
            pair = tuple(
                ops.convert_to_tensor(np.asarray(y, "float32")) for y in (targets, predictions)
            )
            if self._classes:
                pair = losses.arrange(measure, self._classes.spec, self._classes.positive, *pair)
        if isinstance(measure, keras.Metric):  # its variables live on the default device
            measure.reset_state()
            measure.update_state(*pair)
            value = measure.result()
        else:
            with framework.on_cpu():
                value = measure.call(*pair) if isinstance(measure, keras.Loss) else measure(*pair)
        return float(np.mean(ops.convert_to_numpy(value), dtype="float64"))
