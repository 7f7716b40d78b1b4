"""The layout of a forecast's encoded targets."""

from typing import Any, NamedTuple


class ForecastTargets(NamedTuple):
    """Three arrays of shape (rows, steps or 1, columns).

    Attributes:
        actual: The values, with NaN where they are not known.
        naive_error: The series' mean seasonal difference, by which MASE divides.
        loss_scale: What errors are divided by in training.
    """

    actual: Any
    naive_error: Any
    loss_scale: Any


def unpack_targets(targets: Any) -> ForecastTargets:
    """Split an array or a tensor of targets, whose last two steps are the series' scales."""
    return ForecastTargets(targets[:, :-2], targets[:, -2:-1], targets[:, -1:])
