"""Gives a loss or a metric the form of labels and probabilities that it expects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from fastak import _checks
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
    """A Keras loss, its name, or a plain function, as a function that gives one loss a row."""
    if isinstance(loss, str):
        try:
            loss = keras.losses.get(loss)
        except ValueError:
            names = [name for name in dir(keras.losses) if name.islower() and name[0] != "_"]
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


def arrange(
    measure: Any, spec: LabelSpec, positive: int, targets: Any, probabilities: Any
) -> tuple[Any, Any]:
    """`(y_true, y_pred)` for `measure`: one-hot rows, unless it is sparse or the task binary."""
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
