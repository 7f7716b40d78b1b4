"""The base classes of layers that learn from the targets without gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import keras
import numpy as np
import pandas as pd
from keras import ops

from fastak import _clock
from fastak.backend import (
    ExecutionConfig,
    GpuMatrix,
    assign,
    check_interrupt,
    framework,
    gpu_pays,
    resizable,
)
from fastak.layers._base import Layer
from fastak.layers._preprocessing import moments

# Untuned; both trade noise against time. Without validation rows, a fifth of the rows is held out
# if that is enough, and otherwise the rows are cross-validated.
_INNER_FOLDS = 3
_MIN_VALIDATION_ROWS = 1000
_GRACE_SECONDS = 0.2  # past a deadline, for the few steps without which a model is useless
_MIN_RATE = 1e-6  # LightGBM refuses rates that are all 0
_MAX_GROWTH = 1.5  # Untuned. Caps rates at this times the largest target, since exp runs away.


def timer(deadline: float, wanted: int) -> Callable[[int], bool]:
    """Make a function that, given the steps taken, says whether there is time for another.

    The first step is always taken, and the first `wanted` steps may run a little past the deadline.
    """
    grace = max(deadline, _clock.now()) + _GRACE_SECONDS

    def has_time(steps: int) -> bool:
        check_interrupt()
        return not steps or _clock.now() < (grace if steps < wanted else deadline)

    return has_time


@dataclass(frozen=True)
class FitData:
    """What an estimator layer is fitted on: shuffled rows, and then the validation rows.

    Attributes:
        inputs: Yields the layer's inputs for all the rows, a chunk at a time.
        num_validation: The number of rows at the end that are used only for validation.
        deadline: When fitting must end, on the clock of `_clock.now`.
        parameter_budget: The most parameters that the layer may gain.
        memo: Where the layer may leave what it has tuned, for the same trial's next folds.
        units: Each row's group, if rows form groups that a split must keep together.
        has_gpu: Whether a GPU is free for the layer's large matrix products.
        is_refit: Whether the layer already holds what it learned from one fold of these rows.
    """

    inputs: Callable[[], Iterator[Any]]
    weights: np.ndarray
    targets: np.ndarray
    num_validation: int = 0
    deadline: float = math.inf
    seed: int = 0
    parameter_budget: float = math.inf
    memo: dict[str, Any] = field(default_factory=dict)
    units: np.ndarray | None = None
    has_gpu: bool = False
    is_refit: bool = False

    @property
    def rows(self) -> int:
        """The number of training rows."""
        return len(self.targets) - self.num_validation

    def all_inputs(self) -> dict[str, np.ndarray]:
        """Join the chunks, copying each as it arrives so that the rows are held only once."""
        joined: dict[str, np.ndarray] = {}
        done, count = 0, len(self.targets)
        for chunk in self.inputs():
            joined = joined or {
                n: np.empty((count, *x.shape[1:]), x.dtype) for n, x in chunk.items()
            }
            rows = slice(done, done := done + len(next(iter(chunk.values()))))
            for name, x in chunk.items():
                joined[name][rows] = x
        return {name: x[:done] for name, x in joined.items()}

    def for_products(self, x: Any, columns: int, products: int) -> Any:
        """Move `x` to a GPU if that speeds up `products` products of `columns` columns each."""
        is_worth = (
            self.has_gpu and isinstance(x, np.ndarray) and gpu_pays(x.shape, columns, products)
        )
        return GpuMatrix(x) if is_worth else x

    def first(self, count: int) -> FitData:
        return replace(
            self,
            weights=self.weights[:count],
            targets=self.targets[:count],
            units=None if self.units is None else self.units[:count],
            num_validation=max(count - self.rows, 0),
        )

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return pairs of training and validation rows, drawing the latter if none are given."""
        rows = np.arange(len(self.targets))
        if self.num_validation or len(rows) < 2:
            return [(rows[: self.rows], rows[-self.num_validation :])]
        shuffled = np.random.default_rng(self.seed).permutation(rows)
        if self.targets.ndim == 1:  # dealing out class by class keeps their shares
            shuffled = shuffled[np.argsort(self.targets[shuffled], kind="stable")]
        large = len(rows) >= 5 * _MIN_VALIDATION_ROWS
        stride, count = (5, 1) if large else (min(_INNER_FOLDS, len(rows)),) * 2
        turns = np.arange(len(rows))
        if self.units is not None and len(np.unique(self.units)) >= stride:
            turns = pd.factorize(self.units[shuffled])[0]
        validations = [np.sort(shuffled[turns % stride == k]) for k in range(count)]
        return [(np.setdiff1d(rows, validation), validation) for validation in validations]

    def share(self, share: float) -> FitData:
        return replace(
            self, deadline=self.until(share), parameter_budget=self.parameter_budget * share
        )

    def until(self, share: float) -> float:
        """Return the moment at which `share` of the remaining time will have passed."""
        now = _clock.now()
        return now + share * (self.deadline - now)


class EstimatorLayer(Layer):
    """A layer that is fitted to one head's targets without gradients.

    Attributes:
        fit_rows: The most rows that the layer learns from; None for all.
        target_loss: The head's custom loss, if any. It maps targets and predictions to row losses.
        samples_itself: Whether the layer itself drops the rows that it has no time for.
    """

    samples_itself = False
    fit_rows: int | None = None
    target_loss: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def fit_targets(self, data: FitData) -> None:
        raise NotImplementedError

    def _on_arrays(self, method: Callable[[Any], Any], inputs: Mapping[str, np.ndarray]) -> Any:
        """Run one of the layer's methods on the CPU, as one program, and return arrays."""
        compiled = self.__dict__.setdefault("_compiled", {})
        if method.__name__ not in compiled:
            # Where single operations need no compiling, a trace would cost more than it saves.
            config = ExecutionConfig(cpu=True, eager=framework.RUNS_WITHOUT_XLA)
            compiled[method.__name__] = framework.compile_call(
                lambda given: keras.tree.flatten(method(given)), self.variables, config
            )
        return framework.to_host(compiled[method.__name__](dict(inputs)))

    def fit_flops(self) -> float:
        """Estimate the cost of `fit_targets` for one row, in flops of a matrix product."""
        return 0.0


class HeadEstimator(EstimatorLayer):
    """Gives a head's logits or standardised values, from weights that are sized during fitting.

    Args:
        units: The head's width.
        task: "classes" for one class a row, "flags" for several, or "values". "rates" are values
            too, but the model is of the logarithm of their mean, as in Poisson regression. That
            suits skewed targets, and unlike a model of their logarithms it is not biased.
        shapes: The shapes of the weights, by name, once they are known.
    """

    _arrays: ClassVar[Mapping[str, str]]  # the weights' names and dtypes

    def __init__(
        self, units: int, task: str, shapes: Mapping[str, Sequence[int]] | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.task = task
        self._given_shapes = shapes

    @property
    def shapes(self) -> Any:
        found = {weight.name: list(weight.shape) for weight in self.weights}
        return found or self._given_shapes

    @property
    def outputs(self) -> int:
        """The number of outputs to learn for a row. Two classes need only one."""
        return 1 if self.task == "classes" and self.units == 2 else self.units

    def compute_output_spec(self, inputs: Mapping[str, Any]) -> Any:
        return keras.KerasTensor((next(iter(inputs.values())).shape[0], self.units), "float32")

    def finalize_state(self) -> None:
        """Do nothing. As in Keras, having this method marks that new weights need recompiling."""

    def _add_arrays(self, **smallest: Sequence[int]) -> None:
        for name, dtype in self._arrays.items():
            shape = (self._given_shapes or smallest)[name]
            weight = self.add_weight(tuple(shape), "zeros", dtype, trainable=False, name=name)
            setattr(self, name, resizable(weight))
        if self.task == "rates":  # the largest logarithm, and a factor and a shift for the rate
            self.link = self.add_weight((3, self.outputs), "zeros", trainable=False, name="link")

    def _hold(self, **arrays: np.ndarray) -> None:
        for name in self._arrays:
            assign(getattr(self, name), arrays[name].astype(getattr(self, name).dtype))

    def _wanted(self, data: FitData) -> np.ndarray:
        """Return the targets as class ids, or as columns with values scaled for `Unscale`."""
        if self.task not in ("values", "rates"):
            return data.targets[:, None] if self.outputs < self.units else data.targets
        mean, deviation = moments(data.targets[: data.rows], (0,))
        if self.task == "values":
            return (data.targets - mean) / deviation
        low = data.targets[: data.rows].min(axis=0, keepdims=True).clip(None, 0)
        unit = np.where(mean > low, mean - low, 1.0)
        rates = ((data.targets - low) / unit).clip(_MIN_RATE)
        most = np.log(_MAX_GROWTH * rates[: data.rows].max(axis=0, keepdims=True))
        self.link.assign(np.vstack([most, unit / deviation, (low - mean) / deviation], dtype="f4"))
        return rates

    def _for_head(self, outputs: Any) -> Any:
        if self.task == "rates":
            return ops.exp(ops.minimum(outputs, self.link[0])) * self.link[1] + self.link[2]
        if self.outputs == self.units:
            return outputs
        return ops.concatenate([ops.zeros_like(outputs), outputs], axis=1)
