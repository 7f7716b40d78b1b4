"""Gives a loss or a metric the form of targets and predictions that it expects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from fastak import _checks
from fastak._provenance import is_keras
from fastak.backend import framework
from fastak.data import LabelSpec

EPSILON = 1e-7
SQUARED_ERROR = ("mean_squared_error", "mse", "MSE")
ABSOLUTE_ERROR = ("mean_absolute_error", "mae", "MAE")
CROSS_ENTROPY = (
    "crossentropy",
    "categorical_crossentropy",
    "sparse_categorical_crossentropy",
    "binary_crossentropy",
)


def resolve(loss: Any) -> Callable[[Any, Any], Any]:
    """Turn a Keras loss, its name, or a plain function into a callable loss."""
    if isinstance(loss, str):
        try:
            loss = keras.losses.get(loss)
        except ValueError:
            names = _checks.function_names(keras.losses)
            raise ValueError(
                f"loss={loss!r} is unknown. {_checks.suggestion(loss, names)}"
            ) from None
    loss = loss() if isinstance(loss, type) else loss
    if not callable(loss):
        raise TypeError(f"loss must be a name, a function or a Keras loss, but is {loss!r}.")
    return loss


def per_row(loss: Callable[[Any, Any], Any], y_true: Any, y_pred: Any) -> Any:
    # A Keras loss averages over the batch in `__call__`, which would lose the rows' weights.
    values = ops.convert_to_tensor(
        loss.call(y_true, y_pred) if isinstance(loss, keras.Loss) else loss(y_true, y_pred)
    )
    values = ops.cast(values, "float32")
    if len(values.shape) == 0:
        return ops.broadcast_to(values, (ops.shape(y_pred)[0],))
    return ops.mean(ops.reshape(values, (ops.shape(y_pred)[0], -1)), axis=1)


def lacks_target(targets: Any) -> Any:
    """Flag the rows of a batch that have no target for this head, which is one of several."""
    gaps = ops.cast(ops.isnan(targets), "float32")
    return ops.sum(ops.reshape(gaps, (ops.shape(gaps)[0], -1)), axis=1) > 0


def over_known(loss: Callable[[Any, Any, Any], Any], weight: float) -> Callable[..., Any]:
    """Wrap a head's loss so that it is scaled by `weight`, and 0 for rows without a target."""

    def each(targets: Any, logits: Any, outputs: Any) -> Any:
        # Another row's target stands in, since NaN would reach the gradient through any mask.
        gaps = ops.isnan(targets)
        other = ops.max(ops.where(gaps, -np.inf, targets), axis=0)
        filled = ops.where(gaps, ops.where(other > -np.inf, other, 1.0), targets)
        return ops.where(lacks_target(targets), 0.0, weight * loss(filled, logits, outputs))

    return each


def on_arrays(loss: Callable[[Any, Any], Any]) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Wrap `loss` as a NumPy function that gives one loss per row."""

    def each(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        with framework.on_cpu():
            pair = (ops.convert_to_tensor(np.asarray(y, "float32")) for y in (y_true, y_pred))
            return ops.convert_to_numpy(per_row(loss, *pair)).astype("float64")

    return each


def depends_on_level(measure: Callable[[np.ndarray, np.ndarray], Any], width: int) -> bool:
    """Check whether `measure` changes when a constant is added to targets and predictions.

    Relative errors do, for example.
    """
    y_true, y_pred = (np.tile(np.array(y, "f4")[:, None], width) for y in ([1, 2, 4], [2, 0.5, 3]))
    return not np.allclose(measure(y_true, y_pred), measure(y_true + 8, y_pred + 8), 1e-4)


def with_shift(
    loss: Callable[[Any, Any], Any], shift: np.ndarray | None, width: int
) -> Callable[[Any, Any], Any]:
    """Adapt `loss` to values from which `shift` was subtracted.

    Adding the shift back costs precision, so it is done only if the loss depends on it.
    """
    if shift is None or not depends_on_level(on_arrays(loss), width):
        return loss
    added = shift.astype("float32")
    return lambda y_true, y_pred: per_row(loss, ops.add(y_true, added), ops.add(y_pred, added))


def is_cross_entropy(loss: Any) -> bool:
    """Check whether `loss` is Keras's plain cross-entropy."""
    function = getattr(resolve(loss), "fn", resolve(loss))
    return is_keras(function) and getattr(function, "__name__", "") in CROSS_ENTROPY


def arrange(
    measure: Any, spec: LabelSpec, positive: int, targets: Any, probabilities: Any
) -> tuple[Any, Any]:
    """Return `(y_true, y_pred)` for `measure`: one-hot, unless it is sparse or the task binary."""
    function = getattr(measure, "fn", None) or getattr(measure, "_fn", measure)
    title = f"{type(measure).__name__} {getattr(function, '__name__', '')}".lower()
    picks_a_class = "categorical" in title or getattr(measure, "threshold", 0.5) is None
    separate = spec.form == "multi_label"
    if not separate and "sparse" not in title:
        targets = ops.one_hot(ops.cast(targets, "int32"), spec.width, dtype="float32")
        if spec.is_binary and not picks_a_class:
            column = slice(positive, positive + 1)
            targets, probabilities, separate = targets[:, column], probabilities[:, column], True
    if not _wants_logits(measure):
        return targets, probabilities
    clipped = ops.clip(probabilities, EPSILON, 1 - EPSILON)
    return targets, ops.log(clipped) - (ops.log1p(-clipped) if separate else 0.0)


def _wants_logits(measure: Any) -> bool:
    settings = {**getattr(measure, "__dict__", {}), **getattr(measure, "_fn_kwargs", {})}
    return bool(settings.get("from_logits") or settings.get("_from_logits"))
