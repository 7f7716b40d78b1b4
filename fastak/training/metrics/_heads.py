"""Losses and metrics as functions of one head's encoded targets and predictions.

Losses, accuracy and errors are NumPy, and have a second form that the device sums after every
epoch. The rest are scikit-learn's or Keras's.
"""

from __future__ import annotations

import functools
import math
import threading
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
from fastak.backend import framework, in_float32, keras_internals
from fastak.blocks import ClassificationHead, losses
from fastak.data import UNSEEN, LabelSpec, TargetSpec
from fastak.layers import moments
from fastak.training.metrics._classes import ClassMetrics

_MEASURING = threading.Lock()  # a Keras metric has state, and threads may share one


@dataclass(frozen=True)
class Mean:
    """A metric as a `power` of a mean, which the device can sum a batch at a time.

    Attributes:
        terms: A function from tensors of targets and outputs to each row's part of the sum.
    """

    terms: Callable[[Any, Any], Any]
    power: float = 1.0


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[[np.ndarray, np.ndarray], float]
    direction: str | None  # "min" or "max"; None if it is unknown
    mean: Mean | None = None


def _squared_error(targets: np.ndarray, values: np.ndarray) -> float:
    return np.square(values.astype("float64") - targets).mean()


def _absolute_error(targets: np.ndarray, values: np.ndarray) -> float:
    return np.abs(values.astype("float64") - targets).mean()


def _root_squared_error(targets: np.ndarray, values: np.ndarray) -> float:
    return _squared_error(targets, values) ** 0.5


def _r2(targets: np.ndarray, values: np.ndarray) -> float:
    scorable = len(targets) > 1 and np.isfinite(values).all()
    return sklearn.metrics.r2_score(targets.astype("float64"), values) if scorable else math.nan


def _root_log_error(targets: np.ndarray, values: np.ndarray) -> float:
    """Return the root mean squared log error. A prediction below 0 counts as 0."""
    return _root_squared_error(*(np.log1p(y.astype("float64").clip(0)) for y in (targets, values)))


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
ACCURACY = ("acc", "binary_accuracy", "categorical_accuracy", "sparse_categorical_accuracy")
_OF_CLASSES = (
    *("accuracy", "balanced_accuracy", "f1", "f1_macro", "log_loss"),
    *("auc", "roc_auc", "roc_auc_ovr", "pr_auc", "average_precision"),
)
LOG_ERROR = ("rmsle", "root_mean_squared_log_error")
NEGATED = "neg_"  # as scikit-learn names an error that it has turned into a score


class HeadMetrics:
    """Makes `Metric`s for one head."""

    def __init__(self, head: Any, spec: TargetSpec, threshold: float | str) -> None:
        self._head, self._shift, self._width = head, spec.shift, spec.width
        self._classes: ClassMetrics | None = None
        if isinstance(head, ClassificationHead) and isinstance(spec, LabelSpec):
            decides = threshold if spec.has_threshold else 0.5
            self._classes = ClassMetrics(spec, head._positive(spec), decides)
        self._names = list(_OF_CLASSES if self._classes else (*ERRORS, "r2", "rmsle"))

    @property
    def loss(self) -> Metric:
        if self._head._custom_loss is None:
            return replace(self.get("crossentropy" if self._classes else "mse"), name="loss")
        custom = self._from_keras(losses.resolve(self._head._custom_loss), "loss")
        return Metric("loss", custom.compute, "min")

    def row_losses(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        if self._head._custom_loss is None:
            if self._classes:
                return self._classes.row_crossentropy(targets, outputs)
            return np.square(outputs.astype("float64") - targets).mean(axis=1)
        loss = losses.resolve(self._head._custom_loss)
        if not self._classes:
            return losses.on_arrays(losses.with_shift(loss, self._shift, self._width))(
                targets, outputs
            )
        with framework.on_cpu():
            return ops.convert_to_numpy(losses.per_row(loss, *self._pair(loss, targets, outputs)))

    def best_threshold(self, metric: str, targets: np.ndarray, outputs: np.ndarray) -> float:
        assert self._classes is not None
        return self._classes.best_threshold(metric, targets, outputs)

    def check(self, metric: Metric, targets: np.ndarray) -> None:
        """Refuse targets that a metric cannot score."""
        lowest = np.nanmin(targets + (0 if self._shift is None else self._shift), initial=0)
        if metric.name.removeprefix(NEGATED) in LOG_ERROR and lowest < 0:
            raise ValueError(
                f"{metric.name} takes logarithms, but y goes down to {lowest:g}. Use rmse or mae."
            )

    def scaled_loss(self, sample: np.ndarray) -> Metric:
        """Return the loss as training scales it, in a unit derived from the targets in `sample`."""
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
        """Return the divisor of a `Mean` over these targets."""
        return len(targets)

    def units(self, sample: np.ndarray) -> np.ndarray:
        """Return the spread of each column that the default loss sums; empty for other losses."""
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
        """Make a `Metric` from a name, a function, or a Keras metric or loss."""
        if isinstance(metric, str):
            return self._named(metric) or self._from_keras(self._look_up(metric), metric)
        metric = metric() if isinstance(metric, type) else metric
        if not callable(metric):
            raise TypeError(
                f"A metric must be a name, a function or a Keras metric, not {metric!r}."
            )
        function = metric.func if isinstance(metric, functools.partial) else metric
        name = getattr(function, "name", None) or getattr(function, "__name__", None)
        return self._from_keras(metric, name or type(metric).__name__)

    def _named(self, name: str) -> Metric | None:
        """Look up one of fastak's metrics, or a negated error by its scikit-learn name."""
        if name.startswith(NEGATED):
            error = self._named(name.removeprefix(NEGATED))
            if error is None or error.direction != "min":
                return None
            return Metric(name, lambda *pair: -error.compute(*pair), "max")
        if name in LOG_ERROR and self._classes is None:
            return self._on_targets(Metric(name, _root_log_error, "min"), self._shift)
        return self._built_in(name)

    def _built_in(self, name: str) -> Metric | None:
        if self._classes is None:
            if name in _OF_CLASSES or name in ACCURACY:
                raise ValueError(
                    f"The metric {name!r} is for classes, but this head is a regressor."
                )
            if name == "r2":
                return Metric(name, _r2, "max")
            return (
                Metric(name, ERRORS[name], "min", _MEANS[ERRORS[name]]) if name in ERRORS else None
            )
        if name in (*losses.CROSS_ENTROPY, "log_loss"):
            mean = Mean(self._classes.crossentropy_terms)
            return Metric(name, self._classes.crossentropy, "min", mean)
        if name in ("accuracy", *ACCURACY):
            is_fixed = not isinstance(self._classes.threshold, str)
            terms = Mean(self._classes.accuracy_terms) if is_fixed else None
            return Metric(name, self._classes.accuracy, "max", terms)
        return Metric(name, getattr(self._classes, name), "max") if name in _OF_CLASSES else None

    @in_float32
    def _look_up(self, name: str) -> Any:
        for module in (keras.metrics, keras.losses):
            try:
                return module.get(name)
            except ValueError:
                continue
        if self._classes and name in (*ERRORS, *LOG_ERROR, "r2"):
            raise ValueError(f"The metric {name!r} is for numbers. Choose from {self._names}.")
        hint = _checks.suggestion(name, self._names, _checks.function_names(keras.metrics))
        raise ValueError(f"The metric {name!r} is unknown. {hint}")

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
        """Adapt a metric of plain values to encoded targets and outputs, which lack `shift`."""
        if shift is None:
            return plain
        return replace(plain, compute=lambda t, values: plain.compute(t + shift, values + shift))

    def _pair(self, measure: Any, targets: np.ndarray, predictions: np.ndarray) -> tuple[Any, ...]:
        """Convert targets and predictions to the tensors that a Keras loss or metric expects."""
        if self._classes and targets.ndim == 1:
            targets = np.where(targets == UNSEEN, predictions.argmin(1), targets)
        with framework.on_cpu():
            pair = tuple(
                ops.convert_to_tensor(np.asarray(y, "float32")) for y in (targets, predictions)
            )
            if self._classes:
                pair = losses.arrange(measure, self._classes.spec, self._classes.positive, *pair)
        return pair

    @in_float32
    def _with_keras(self, measure: Any, targets: np.ndarray, predictions: np.ndarray) -> float:
        pair = self._pair(measure, targets, predictions)
        if isinstance(measure, keras.Metric):  # its variables live on the default device
            with _MEASURING:
                measure.reset_state()
                measure.update_state(*pair)
                value = ops.convert_to_numpy(measure.result())
        else:
            with framework.on_cpu():
                value = measure.call(*pair) if isinstance(measure, keras.Loss) else measure(*pair)
        return float(np.mean(ops.convert_to_numpy(value), dtype="float64"))
