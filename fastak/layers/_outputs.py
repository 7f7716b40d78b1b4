"""Layers that turn a network's raw outputs into predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from fastak.layers._base import Layer, Shape, register
from fastak.layers._estimators._base import EstimatorLayer, FitData
from fastak.layers._estimators._custom_loss import CustomLoss
from fastak.layers._preprocessing import moments
from fastak.layers._series._windows import constant

MIN_PROBABILITY = 1e-30  # whose logarithm is finite in float32


@register
class Probabilities(Layer):
    """Turns logits into probabilities, and undoes label smoothing.

    Smoothing by `s` teaches a network to give each of `k` classes at least `s / k`. That helps it
    rank the classes, and ruins its probabilities. So a class that is near that floor is turned
    down, smoothly and in a way that keeps the classes' order.
    """

    def __init__(self, multi_label: bool = False, smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.multi_label = multi_label
        self.smoothing = smoothing

    def call(self, logits: Any) -> Any:
        if self.multi_label:
            return ops.sigmoid(logits)
        if self.smoothing:
            logits = undo_smoothing(logits, float(np.log(self.smoothing / logits.shape[-1])))
        return ops.softmax(logits)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


def undo_smoothing(logits: Any, log_floor: Any) -> Any:
    # The slope and the midpoint are untuned. Saved models depend on them.
    return logits + ops.log_sigmoid(1.5 * (ops.log_softmax(logits) - log_floor - 2.5))


@register
class Unscale(EstimatorLayer):
    """Turns standardised values into the targets' units, no lower than each target's `lowest`."""

    def __init__(self, lowest: Sequence[float] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lowest = tuple(lowest)

    def build(self, input_shape: Shape) -> None:
        shape = (1, input_shape[-1])
        self.mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
        self.deviation = self.add_weight(shape, "ones", trainable=False, name="deviation")

    def fit_targets(self, data: FitData) -> None:
        mean, deviation = moments(data.targets[: data.rows], (0,))
        self.mean.assign(mean.astype("float32"))
        self.deviation.assign(deviation.astype("float32"))

    def call(self, inputs: Any) -> Any:
        values = inputs * self.deviation + self.mean
        if not self.lowest:
            return values
        lowest = constant(self.lowest)
        return ops.where(values < lowest, lowest, values)  # lets the NaN of a divergence through

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class Constant(EstimatorLayer):
    """Gives every row the same answer: the value of least loss, or the classes' frequencies."""

    lowest: Sequence[float] = ()  # the bound on each value that is fitted

    def __init__(self, units: int, class_ids: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.class_ids = class_ids

    def build(self, input_shape: Any) -> None:
        self.value = self.add_weight((1, self.units), "zeros", trainable=False, name="value")

    def fit_targets(self, data: FitData) -> None:
        targets, weights = data.targets[: data.rows], data.weights[: data.rows]
        if self.target_loss:
            loss = CustomLoss(self.target_loss, data)
            value = loss.in_units(loss.constant)
        elif self.class_ids:
            totals = np.bincount(targets.astype("int64"), weights, minlength=self.units)
            value = totals / weights.sum(dtype="float64")
        else:
            value = weights.astype("float64") @ targets / weights.sum(dtype="float64")
        value = np.maximum(value, list(self.lowest) or -np.inf)
        self.value.assign(value.reshape(1, -1).astype("float32"))

    def call(self, inputs: Sequence[Any]) -> Any:
        return ops.broadcast_to(self.value, (ops.shape(inputs[0])[0], self.units))

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[0][0], self.units)


@register
class Quantiles(Layer):
    """Maps `[values]` or `[values, spreads]` to quantiles of shape (rows, targets, levels).

    A quantile is the value, plus the spread times an error that is interpolated by the value.

    Args:
        centres: For each target, the rising values between which errors are interpolated.
        errors: For each target and level, the error at each centre.
        lowest: For each target, the least that a quantile may be.
    """

    def __init__(
        self,
        centres: Sequence[Sequence[float]],
        errors: Sequence[Sequence[Sequence[float]]],
        lowest: Sequence[float],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.centres, self.errors, self.lowest = centres, errors, lowest

    def call(self, inputs: Sequence[Any]) -> Any:
        found = []
        for target, (centres, errors) in enumerate(zip(self.centres, self.errors, strict=True)):
            value, *spread = (x[:, target : target + 1] for x in inputs)
            # The first ramp is always complete, and brings the error to that of the first centre.
            starts, rises = np.r_[-1e30, centres[:-1]], np.diff(errors, prepend=0).T
            lengths = np.r_[1e29, np.maximum(np.diff(centres), 1e-30)]
            ramps = ops.clip((value - constant(starts)) / constant(lengths), 0.0, 1.0)
            error = ops.sum(ramps[..., None] * constant(rises), axis=1)
            error = error * spread[0] if spread else error
            found.append(ops.maximum(value + error, self.lowest[target]))
        return ops.stack(found, axis=1)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (*input_shape[0], len(self.errors[0]))


@register
class MemberMean(Layer):
    """Averages the predictions of the TabM branches that `Members` made."""

    def call(self, inputs: Any) -> Any:
        return ops.mean(inputs, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], *input_shape[2:])


@register
class WeightedMean(Layer):
    """Blends the predictions of several members.

    Args:
        shares: The members' weights, which add up to 1.
        temperature: For class probabilities, the divisor of the blend's logarithms.
    """

    def __init__(self, shares: Sequence[float], temperature: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shares = tuple(float(share) for share in shares)
        self.temperature = temperature

    def call(self, inputs: Sequence[Any]) -> Any:
        first, *others = [x * share for x, share in zip(inputs, self.shares, strict=True)]
        mean = sum(others, first)
        if self.temperature == 1:
            return mean
        return ops.softmax(ops.log(ops.maximum(mean, MIN_PROBABILITY)) / self.temperature)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]
