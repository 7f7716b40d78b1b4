"""Boosted trees as a layer."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from keras import ops

from fastak import _clock
from fastak.backend import framework
from fastak.layers._base import INT, integers, register
from fastak.layers._estimators import _lightgbm
from fastak.layers._estimators._base import FitData, HeadEstimator
from fastak.layers._estimators._custom_loss import CustomLoss

# Untuned. These three trade a category's detail against overfitting and cost.
_NARROW = 32  # up to this many categories, a split picks one out; more go by their mean target
_MAX_MEANS = 8  # the outputs whose mean target is a feature
_PRIOR_ROWS = 10  # a category's mean is shrunk as if it had 10 more rows at the overall mean
# Untuned. Trees get at least 1,000 columns, and 200 for each second that they have.
_MIN_COLUMNS, _COLUMNS_PER_SECOND, _SCREENED_ROWS = 1000, 200, 2000
# On all rows, smaller steps make up for most of what the mean of the folds gained. On the learning
# tables, half the rate gained 0.2% over the same rate, for twice the trees.
_REFIT_RATE, _MORE_ROUNDS = 0.7, 1.6
_FAR = 1e38
# Splits fall on 0 and on simple fractions, which a computed number may meet or miss by its last
# bit. They are moved by this share: far more than that bit, and less than float16's.
_NUDGE = 1.37e-4


@register
class Forest(HeadEstimator):
    """Boosted trees over a dict of `numbers`, with NaN for gaps, `Lookup`'s `ids`, or both.

    All trees are walked at once, a level at a time. A node sends a row to `child`, or to the node
    after that if its feature is above `threshold` (for a narrow category, equal to it). A leaf is
    its own child. The features are there twice, with gaps as low and as high, so that a node says
    where gaps go by the copy that it reads.

    Args:
        sizes: The number of ids in each categorical column.
        settings: LightGBM's parameters, `max_depth` and `learning_rate` among them.
        inexact: How many leading `numbers` are computed, with last bits that differ by backend.
    """

    _arrays: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("roots", "feature", "child"), INT),
        **dict.fromkeys(("threshold", "value", "bias", "means"), "float32"),
    }

    def __init__(
        self,
        units: int,
        task: str,
        sizes: Sequence[int],
        settings: Mapping[str, Any],
        shapes: Mapping[str, Sequence[int]] | None = None,
        inexact: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, task, shapes, **kwargs)
        self.sizes = tuple(sizes)
        self.settings = dict(settings)
        self.inexact = inexact
        self._packed: Any = None

    def build(self, input_shape: Mapping[str, Any]) -> None:
        self._width = sum(shape[1] for shape in input_shape.values())
        nodes = dict.fromkeys(("feature", "child", "threshold", "value"), (1,))
        self._add_arrays(roots=(self.outputs, 1), bias=(self.outputs,), means=(1, 1), **nodes)

    @framework.integer_arithmetic
    def call(self, inputs: Mapping[str, Any]) -> Any:
        return self.from_sums(self._walk(self.features(inputs)))

    def features(self, inputs: Mapping[str, Any]) -> Any:
        """Compute the row that the nodes read, in which each feature is there twice."""
        parts = [ops.clip(inputs["numbers"], -_FAR, _FAR)] if "numbers" in inputs else []
        parts = [ops.where(ops.isnan(inputs["numbers"]), np.nan, part) for part in parts]
        if len(wide := self._columns(wide=True)):
            ids = ops.take(inputs["ids"], wide, axis=1)
            means = framework.gather(
                ops.convert_to_tensor(self.means), ids + integers(self._starts())
            )
            parts += [
                ops.cast(ids, "float32"),
                ops.reshape(means, (-1, math.prod(means.shape[1:]))),
            ]
        if len(narrow := self._columns(wide=False)):
            parts.append(ops.cast(ops.take(inputs["ids"], narrow, axis=1), "float32"))
        x = ops.concatenate(parts, axis=1)
        both = ops.stack([ops.where(ops.isnan(x), gap, x) for gap in (-3e38, 3e38)], axis=-1)
        return ops.reshape(both, (-1, 2 * x.shape[1]))

    def from_sums(self, sums: Any) -> Any:
        """Compute the layer's output from the sum of each output's leaves."""
        return self._for_head(sums + self.bias)

    @property
    def first_category(self) -> int:
        """The place in `features` from which on nodes test for equality."""
        wide, narrow = (len(self._columns(wide=is_wide)) for is_wide in (True, False))
        return 2 * (self._width - narrow + wide * self.means.shape[1])

    def freeze(self) -> None:
        """Pack each node's feature and child into one number, which speeds XLA up by two thirds.

        Call this only once the weights are final.
        """
        feature, child = (weight.numpy() for weight in (self.feature, self.child))
        self._packed = integers((feature << self._child_bits) + child - np.arange(len(child)))

    @property
    def _child_bits(self) -> int:
        """The bits that the distance from a node to its child needs."""
        return (2 * self.settings["num_leaves"]).bit_length()

    def _walk(self, x: Any) -> Any:
        flat, row = ops.reshape(x, (-1,)), ops.arange(ops.shape(x)[0], dtype="int32") * x.shape[1]
        features, children = integers(self.feature), integers(self.child)
        thresholds, values = map(ops.convert_to_tensor, (self.threshold, self.value))

        def step(node: Any, level: Any) -> Any:
            if self._packed is None:
                feature, child = (framework.gather(own, node) for own in (features, children))
            else:
                packed = framework.gather(self._packed, node)
                feature = ops.right_shift(packed, self._child_bits)
                child = node + ops.bitwise_and(packed, (1 << self._child_bits) - 1)
            found, threshold = (
                framework.gather(flat, row + feature),
                framework.gather(thresholds, node),
            )
            right = found > threshold
            if self.first_category < x.shape[1]:
                by_number = feature < self.first_category
                right = (by_number & right) | (~by_number & ops.equal(found, threshold))
            return child + ops.cast(right, "int32")

        # With the rows on the last axis, one tree stays in the cache, which is twice as quick.
        roots = integers(self.roots)[..., None] + ops.zeros_like(row)
        node = framework.descend(step, roots, self.settings["max_depth"])
        return ops.transpose(ops.sum(framework.gather(values, node), axis=1))

    @property
    def steps(self) -> int:
        """How many steps down a tree one row takes."""
        return math.prod(self.roots.shape) * self.settings["max_depth"]

    def fit_flops(self) -> float:
        rounds = 20 / self.settings["learning_rate"] * self.outputs
        return (
            rounds
            * (min(self._width, _MIN_COLUMNS) + 10)
            * 90
            * math.log2(self.settings["num_leaves"])
        )

    def fit_targets(self, data: FitData) -> None:
        inputs, wanted = data.all_inputs(), self._wanted(data)
        parts = [inputs.pop("numbers")] if "numbers" in inputs else []
        means = np.zeros((1, 1))
        if len(wide := self._columns(wide=True)):
            ids = inputs["ids"][:, wide]
            means, encoded = self._mean_targets(ids + self._starts(), wanted, data)
            parts += [ids, encoded.reshape(len(ids), -1)]
        narrow = self._columns(wide=False)
        parts += [inputs["ids"][:, narrow]] if len(narrow) else []
        x = np.asarray(np.hstack(parts, dtype="float32") if parts[1:] else parts[0], "float32")
        del parts, inputs
        x.clip(-_FAR, _FAR, out=x)
        # Otherwise a split may fall between two equal values that were rounded differently.
        computed = x[:, : self.inexact]
        computed[:] = computed.round(4, out=computed).astype("float16")
        budget = data.parameter_budget - means.size
        loss = CustomLoss(self.target_loss, data) if self.target_loss else None
        kept = _most_telling(x, wanted, data)
        categories = int(np.sum(kept >= x.shape[1] - len(narrow)))
        settings = dict(self.settings)
        if directions := settings.get("monotone_constraints"):
            padded = np.pad(directions, (0, x.shape[1] - len(directions)))
            settings["monotone_constraints"] = padded[kept].tolist()
        if data.is_refit:
            settings["learning_rate"] *= _REFIT_RATE
            data.memo.update(rounds=math.ceil(_MORE_ROUNDS * self.roots.shape[1]), rows=data.rows)
        x = x if len(kept) == x.shape[1] else x[:, kept]
        problem = _lightgbm.Problem(x, categories, wanted, self.task, self.outputs, loss)
        grown = _lightgbm.grow(problem, settings, data, budget)
        grown["feature"] = 2 * kept[grown["feature"] // 2] + grown["feature"] % 2
        limits = grown["threshold"]
        moved = (grown["feature"] // 2 < self.inexact) & (np.abs(limits) < _FAR)
        limits[moved] += np.copysign(_NUDGE * (np.abs(limits[moved]) + 0.1), limits[moved])
        self._hold(means=means, **grown)

    def _columns(self, *, wide: bool) -> np.ndarray:
        return np.flatnonzero((np.array(self.sizes) > _NARROW) == wide).astype("int32")

    def _starts(self) -> np.ndarray:
        """Return where each wide column's ids begin in `means`."""
        sizes = np.array(self.sizes)[self._columns(wide=True)] + 1
        return (np.cumsum(sizes) - sizes).astype("int32")

    def _mean_targets(
        self, places: np.ndarray, wanted: np.ndarray, data: FitData
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute each category's mean target, and for each row that mean without its own unit."""
        if wanted.ndim == 1:
            counts = np.bincount(wanted[: data.rows].astype("int64"))
            wanted = wanted[:, None] == np.argsort(-counts, kind="stable")[:_MAX_MEANS]
        centred = wanted[:, :_MAX_MEANS] - wanted[: data.rows, :_MAX_MEANS].mean(0)
        size = int((np.array(self.sizes)[self._columns(wide=True)] + 1).sum())

        def table(rows: np.ndarray) -> np.ndarray:
            flat, repeats = places[rows].reshape(-1), places.shape[1]
            sums = [np.bincount(flat, np.repeat(t, repeats), size) for t in centred[rows].T]
            return (sums / (np.bincount(flat, minlength=size) + _PRIOR_ROWS)).T.astype("float32")

        rows = np.random.default_rng(data.seed).permutation(data.rows)
        means = table(rows)
        encoded = means[places]
        turns = np.arange(len(rows)) if data.units is None else pd.factorize(data.units[rows])[0]
        for is_held in (turns % 5 == k for k in range(5)):
            encoded[rows[is_held]] = table(rows[~is_held])[places[rows[is_held]]]
        return means, encoded


def _most_telling(x: np.ndarray, wanted: np.ndarray, data: FitData) -> np.ndarray:
    """Choose as many columns as there is time for, by their correlation with the targets."""
    most = max(_MIN_COLUMNS, _COLUMNS_PER_SECOND * (data.deadline - _clock.now()))
    if x.shape[1] <= most:
        return np.arange(x.shape[1])
    rows = slice(min(data.rows, _SCREENED_ROWS))
    y = wanted[rows, None] == np.unique(wanted[rows]) if wanted.ndim == 1 else wanted[rows]
    y, scores = (y - y.mean(0)).astype("float32"), []
    for part in np.array_split(x[rows], x.shape[1] // _MIN_COLUMNS, axis=1):
        part = np.nan_to_num(part).astype("float64")
        # The distance from the mean finds a column whose effect is no trend.
        for _ in range(2):
            part -= part.mean(0)
            scores.append(np.square(y.T @ part).sum(0) / (np.square(part).sum(0) + 1e-30))
            part = np.abs(part)
    best = np.maximum(np.concatenate(scores[::2]), np.concatenate(scores[1::2]))
    return np.sort(np.argsort(-best, kind="stable")[: int(most)])
