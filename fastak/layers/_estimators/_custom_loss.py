"""A user's loss, for layers that learn without gradients. Derivatives are finite differences."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastak.layers._estimators._base import FitData
from fastak.layers._preprocessing import moments

# Untuned. Lengths are in standard deviations of the targets.
_SAMPLE_ROWS = 5000  # the rows on which the best constant is chosen
LEVELS = np.linspace(0.005, 0.995, 199)  # the quantiles that are tried as the constant
_SLOPE_STEP = 0.02
_MIN_ERROR = 0.01  # a lower bound on the typical size of an error
_MAX_STRIDE = 10  # a row's Newton step is at most this many times its error


class CustomLoss:
    """A loss as a function of standardised predictions, scaled to be like half the squared error.

    Attributes:
        constant: The standardised prediction that does best when it is given to every row.
    """

    def __init__(self, loss: Callable[[np.ndarray, np.ndarray], np.ndarray], data: FitData) -> None:
        self._loss, self._targets, self._unit = loss, data.targets, 1.0
        self._mean, self._deviation = moments(data.targets[: data.rows], (0,))
        self._wanted = (data.targets - self._mean) / self._deviation
        rows = np.arange(min(data.rows, _SAMPLE_ROWS))
        self.constant = self._best_constant(rows, data.weights[rows])
        start = np.tile(self.constant, (len(rows), 1))
        self._unit = float(np.mean([self._derive(rows, start, k)[2] for k in range(len(start.T))]))

    def __call__(self, rows: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Return each row's loss, which is infinite where `z` is outside the loss's domain."""
        found = self._loss(self._targets[rows], self.in_units(z)) / self._unit
        return np.where(np.isfinite(found), found, np.inf)

    def in_units(self, z: np.ndarray) -> np.ndarray:
        return z * self._deviation + self._mean

    def slope(self, rows: np.ndarray, z: np.ndarray, k: int) -> np.ndarray:
        """Return the derivative of each row's loss with respect to output `k`."""
        ends = self._moved(rows, z, k, _SLOPE_STEP * np.array([-1, 1]))
        return self._slope(ends, _SLOPE_STEP, z[:, k] - self._wanted[rows, k])

    def newton(self, rows: np.ndarray, z: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the slope and curvature for output `k`, scaled to a typical curvature of 1."""
        slope, own, usual = self._derive(rows, z, k)
        errors = np.abs(z[:, k] - self._wanted[rows, k])
        least = np.abs(slope) / (_MAX_STRIDE * errors.clip(max(errors.mean(), _MIN_ERROR)))
        return slope / usual, (np.maximum(own, least) / usual).clip(1.0)

    def _derive(
        self, rows: np.ndarray, z: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return each row's slope and curvature for output `k`, and the typical curvature.

        The curvature is measured across a typical error, so that a kink in the loss has curvature.
        """
        errors = z[:, k] - self._wanted[rows, k]
        size = max(np.abs(errors).mean(), _MIN_ERROR)
        found = self._moved(rows, z, k, size * np.array([-_SLOPE_STEP, _SLOPE_STEP, -1, 0, 1]))
        with np.errstate(invalid="ignore"):
            own = (found[2] - 2 * found[3] + found[4]) / size**2
        known = own[np.isfinite(own)].clip(0)
        usual = known.clip(0, np.quantile(known, 0.9) or None).mean() if len(known) else 0.0
        slope = self._slope(found[:2], size * _SLOPE_STEP, errors)
        return slope, np.where(np.isfinite(own), own, 0.0), float(usual) or 1.0

    @staticmethod
    def _slope(ends: np.ndarray, step: float, errors: np.ndarray) -> np.ndarray:
        """Take central differences. Outside the loss's domain, use the squared error's slope.

        That slope leads back into the domain.
        """
        with np.errstate(invalid="ignore"):
            found = (ends[1] - ends[0]) / (2 * step)
        return np.where(np.isfinite(found), found, errors)

    def _moved(self, rows: np.ndarray, z: np.ndarray, k: int, steps: np.ndarray) -> np.ndarray:
        """Return the losses after moving output `k` by each step, in one call: calls are slow."""
        moves = np.outer(steps, np.arange(z.shape[1]) == k)
        moved = (z + moves[:, None]).reshape(-1, z.shape[1])
        return self(np.tile(rows, len(moves)), moved).reshape(len(moves), -1)

    def _best_constant(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        rows, weights = rows[weights > 0], weights[weights > 0]
        z = np.zeros((len(rows), self._wanted.shape[1]))
        for k, column in enumerate(self._wanted[rows].T):
            options = np.r_[0, np.unique(np.quantile(column, LEVELS))]
            parts = np.array_split(options, min(z.shape[1], len(options)))  # to bound the memory
            totals = np.concatenate([self._moved(rows, z, k, part) @ weights for part in parts])
            z[:, k] = options[np.argmin(totals)]
        return z[0]
