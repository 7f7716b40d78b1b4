"""L-BFGS (Liu and Nocedal, 1989) in float32, with a deadline.

SciPy's works in float64 and allows for bounds. With 77 classes, that bookkeeping took twice as long
as the objective itself.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from fastak.layers._estimators._base import timer

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # gives the value and the gradient
# Untuned.
_MEMORY, _MAX_STEPS, _MIN_STEPS, _MAX_TRIES = 6, 100, 5, 15
_FLAT = 1e-4  # a gradient that is nowhere steeper counts as zero
_DECREASE, _CURVATURE = 1e-4, 0.9  # the usual constants of Wolfe's conditions


def minimise(
    objective: Objective, x: np.ndarray, tolerance: float, deadline: float, *, is_scaled: bool
) -> np.ndarray:
    """Descend from `x` until a step gains less than `tolerance` of the value, or time is up.

    `is_scaled` says that the objective's curvature is about 1 in every direction.
    """
    has_time = timer(deadline, _MIN_STEPS)
    value, gradient = objective(x)
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
    for steps in range(1, _MAX_STEPS + 1):
        if np.abs(gradient).max() < _FLAT:
            break
        direction = _direction(gradient, pairs)
        if not (pairs or is_scaled):
            direction /= np.linalg.norm(direction)
        found = _line_search(objective, x, value, _dot(gradient, direction), direction)
        if found is None:
            break
        step, new_value, new_gradient = found
        if (curvature := _dot(step, change := new_gradient - gradient)) > 0:
            pairs.append((step, change, curvature))
        x, gain, value, gradient = x + step, value - new_value, new_value, new_gradient
        if not has_time(steps) or gain <= tolerance * max(abs(value), 1):
            break
    return x


def _direction(
    gradient: np.ndarray, pairs: Sequence[tuple[np.ndarray, np.ndarray, float]]
) -> np.ndarray:
    direction, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(_dot(step, direction) / curvature)
        direction -= shares[-1] * change
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / _dot(change, change)
    for step, change, curvature in pairs:
        direction += (shares.pop() - _dot(change, direction) / curvature) * step
    return direction


def _line_search(
    objective: Objective, x: np.ndarray, value: float, slope: float, direction: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """Find a step that meets the weak Wolfe conditions, which also suit a loss with kinks."""
    low, high, length, found = 0.0, math.inf, 1.0, None
    for _ in range(_MAX_TRIES):
        new_value, gradient = objective(x + (step := length * direction))
        if new_value <= value + _DECREASE * length * slope:
            low, found = length, (step, new_value, gradient)
            if _dot(gradient, direction) >= _CURVATURE * slope:
                break
        else:
            high = length
        length = 4 * low if high == math.inf else (low + high) / 2 if low else high / 4
    return found


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.vdot(a, b))
