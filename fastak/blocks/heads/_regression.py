"""The head for numbers."""

from __future__ import annotations

from typing import Any

from keras import ops
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import check_arguments
from fastak.blocks.core._helpers import Float
from fastak.blocks.heads import _losses as losses
from fastak.blocks.heads._base import Head, Loss
from fastak.data import TargetSpec, ValueSpec
from fastak.layers import Unscale


class RegressionHead(Head):
    """Predicts numbers, in any units: it trains on standardised targets and scales back.

    Args:
        output_dim: Checked against the targets.
        loss: A Keras loss, its name, or a function of `(y_true, y_pred)` in the targets' units.
        metrics: A list of Keras metrics, names or functions. Unset, the mean squared error.
        loss_weight: Among several heads, this one's share of the loss, once its targets are
            standardised.
        non_negative: Keep predictions at or above 0. Unset, True for each non-negative target.
    """

    non_negative: bool | None = None

    @_checks.strict
    def __init__(
        self,
        output_dim: int | None = None,
        loss: Any = "mean_squared_error",
        metrics: Any = None,
        dropout: Float = None,
        *,
        loss_weight: float = 1.0,
        non_negative: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(loss, metrics, name=name)
        self._weigh(loss_weight)
        _checks.integer("output_dim", output_dim)
        check_arguments(dropout=(dropout, float))
        if non_negative is not None:
            _checks.flag("non_negative", non_negative)
        self.non_negative = non_negative
        self.output_dim = output_dim
        self.dropout = dropout

    def _inspect(self, data: Any, name: str) -> TargetSpec:
        spec = ValueSpec.infer(data, name, self.non_negative)
        if self.output_dim not in (None, spec.width):
            raise ValueError(
                f"output_dim={self.output_dim}, but {name} has {spec.width} column(s). "
                "Leave output_dim unset."
            )
        return spec

    @property
    def _custom_loss(self) -> Any:
        """The user's loss, or None if it is the plain squared error."""
        return None if self.loss is None or self.loss in losses.SQUARED_ERROR else self.loss

    def _value_loss(self) -> Any:
        if self._custom_loss is None:
            return None
        return losses.with_shift(losses.resolve(self.loss), self._spec.shift, self._spec.width)

    def _finish(
        self, hp: HyperParameters, name: str | None, gradient_free: bool
    ) -> tuple[Any, Loss]:
        unscale, custom = Unscale(self._spec.lowest, name=name), self._value_loss()

        def loss(targets: Any, standardised: Any, values: Any) -> Any:
            mean, deviation = map(ops.convert_to_tensor, (unscale.mean, unscale.deviation))
            if custom is None:
                return ops.mean(ops.square(standardised - (targets - mean) / deviation), axis=1)
            # Divide by the loss of an error of one standard deviation, so that no head drowns
            # another.
            unit = ops.abs(losses.per_row(custom, mean + deviation, mean))
            unit = ops.where(ops.isfinite(unit) & (unit > 1e-30), unit, 1.0)
            # Use the unclipped prediction, since there is no gradient below the lower bound.
            return losses.per_row(custom, targets, standardised * deviation + mean) / unit

        return unscale, loss
