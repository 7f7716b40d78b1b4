"""Kernel regression as a layer: a smooth model, whose errors are unlike those of trees."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from keras import ops

from fastak.layers._base import register
from fastak.layers._estimators._base import FitData, HeadEstimator
from fastak.layers._estimators._custom_loss import CustomLoss

# Untuned. The first four constants bound the time, and the memory to about 100 MB.
_MAX_LANDMARKS, _MAX_ROWS = 400, 20_000
_RELEVANCE_ROWS, _RELEVANCE_ROUNDS, _RELEVANCE_OUTPUTS = 1000, 2, 8
_RELEVANCE_PENALTY = 0.1
_POOL_ROWS, _NEIGHBOURS, _BLUR = 2000, 10, 0.1  # _BLUR is a share of each column's spread
_JITTER = 1e-3  # keeps the coefficients small enough for float32
_GAIN = 3.0  # brings the useful penalties into the range that linear models try


@register
class Kernel(HeadEstimator):
    """A linear model of the `dense` numbers, and of their similarity to synthetic points.

    The similarity is the Matérn kernel of order 3/2, and the points are Nyström's landmarks.

    Args:
        distance: How far a typical row is from the mean, in the kernel's length scales.
        relevance: How much the columns that matter are stretched: from 0, which treats all alike,
            to 1, as in a recursive feature machine (Radhakrishnan et al., 2024).
    """

    fit_rows = _MAX_ROWS
    _arrays: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("centre", "scale", "landmarks", "kernel", "bias"), "float32"
    )

    def __init__(
        self,
        units: int,
        task: str,
        distance: float,
        relevance: float,
        shapes: Mapping[str, Sequence[int]] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, task, shapes, **kwargs)
        self.distance = distance
        self.relevance = relevance

    def build(self, input_shape: Mapping[str, Any]) -> None:
        self._width = width = input_shape["dense"][1]
        columns = dict.fromkeys(("centre", "scale"), (width,))
        kernel = (1 + width, self.outputs)
        self._add_arrays(landmarks=(1, width), kernel=kernel, bias=(self.outputs,), **columns)

    def call(self, inputs: Mapping[str, Any]) -> Any:
        x, marks = (inputs["dense"] - self.centre) * self.scale, self.landmarks
        lengths = ops.sum(ops.square(x), axis=1, keepdims=True) + ops.sum(ops.square(marks), axis=1)
        far = ops.sqrt(ops.relu(lengths - 2 * ops.matmul(x, ops.transpose(marks))))
        features = ops.concatenate([(1 + far) * ops.exp(-far), x], axis=1)
        return self._for_head(ops.matmul(features, self.kernel) + self.bias)

    def fit_flops(self) -> float:
        return (self._width + _MAX_LANDMARKS) * (6_000 + 2_000 * self.outputs)

    def fit_targets(self, data: FitData) -> None:
        from fastak.layers._estimators import _regression

        x, wanted = data.all_inputs()["dense"], self._wanted(data)
        x = x - (centre := x[: data.rows].mean(0))
        few = slice(min(data.rows, _RELEVANCE_ROWS))
        x *= (scale := self._scales(x[few].astype("float64"), wanted[few]))

        most = min(data.parameter_budget / (self._width + self.outputs), _MAX_LANDMARKS)
        marks = _landmarks(x[: min(data.rows, _POOL_ROWS)], max(min(int(most), 2 * data.rows), 1))
        among = _likeness(*[marks.astype("float64")] * 2) + _JITTER * np.eye(len(marks))
        whitening = _GAIN * np.linalg.inv(np.linalg.cholesky(among)).T
        features = np.hstack([_likeness(x, marks) @ whitening.astype("float32"), x])
        loss = CustomLoss(self.target_loss, data) if self.target_loss else None
        problem = _regression.Problem([features], wanted, self.task, self.outputs, False, loss)
        kernel, bias = _regression.fit(problem, data)
        kernel = np.vstack([whitening @ kernel[: len(marks)], kernel[len(marks) :]])
        self._hold(centre=centre, scale=scale, landmarks=marks, kernel=kernel, bias=bias)

    def _scales(self, x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Find a scale for each centred column, from the slopes of a rough model of these rows."""

        def normalised(scales: np.ndarray) -> np.ndarray:
            length = np.sqrt(np.square(x * scales).sum(axis=1).mean())
            return scales * self.distance / length if length > 1e-12 else np.zeros_like(scales)

        y = wanted[:, None] == np.arange(self.outputs) if wanted.ndim == 1 else wanted
        y = (y - y.mean(0))[:, np.argsort(-y.var(0), kind="stable")[:_RELEVANCE_OUTPUTS]]
        scales = normalised(np.ones(x.shape[1]))
        for _ in range(_RELEVANCE_ROUNDS * bool(self.relevance)):
            decay = np.exp(-(far := _distances(x * scales, x * scales)))
            system = (1 + far) * decay + _RELEVANCE_PENALTY * np.eye(len(x))
            coefficients = np.linalg.solve(system, y).T[..., None]
            slopes = (decay @ (coefficients * x) - (decay @ coefficients) * x) * scales**2
            if (steepness := np.sqrt(np.square(slopes).mean(axis=(0, 1)))).any():
                scales = normalised(steepness**self.relevance)
        return scales


def _landmarks(x: np.ndarray, count: int) -> np.ndarray:
    """Draw points that lie among the rows but equal none of them, since the model may be shared.

    Each point comes from the normal distribution of some neighbouring rows, and is then blurred.
    The rows seed the draws, so that nobody who lacks the rows can work back to them.
    """
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(x.tobytes()).digest()))
    size, marks = min(_NEIGHBOURS, len(x)), []
    for distances in _distances(x[np.arange(count) % len(x)], x):
        near = x[np.sort(np.argpartition(distances, size - 1)[:size])]
        marks.append(near.mean(0) + rng.normal(0, size**-0.5, size) @ (near - near.mean(0)))
    return rng.normal(marks, _BLUR * x.std(0)).astype("float32")


def _distances(x: np.ndarray, marks: np.ndarray) -> np.ndarray:
    lengths = np.square(x).sum(axis=1, keepdims=True) + np.square(marks).sum(axis=1)
    return np.sqrt(np.maximum(lengths - 2 * x @ marks.T, 0))


def _likeness(x: np.ndarray, marks: np.ndarray) -> np.ndarray:
    far = _distances(x, marks)
    return (1 + far) * np.exp(-far)
