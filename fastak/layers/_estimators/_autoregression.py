"""Forecasts by linear regression, in closed form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops

from fastak.layers._base import register
from fastak.layers._estimators._bands import best_shift
from fastak.layers._estimators._base import FitData
from fastak.layers._estimators._extrapolation import Arrays, Extrapolation
from fastak.layers._series._scaling import fill_gaps
from fastak.layers._series._targets import unpack_targets

# Untuned. A wide grid of ridge penalties, from which the validation rows choose.
_PENALTIES = (0.003, 0.03, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)


@register
class Autoregression(Extrapolation):
    """Ridge regression from the lags to each step, shared by all targets and series.

    With `covariates` among the inputs, which cover the window and the steps ahead, their effect on
    each target is taken out of the history and put back into the forecast. The same goes for the
    input `further`, an extra effect that a network learns, starting from zero.

    Args:
        centred: The history is centred on its mean, so the covariates' effect is centred too.
        robust: Count large errors less, as the absolute error does.
        rooted: The history went through `Root`.
    """

    def __init__(
        self,
        ahead: Sequence[int],
        quantiles: Sequence[float],
        centred: bool,
        robust: bool,
        rooted: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(ahead, quantiles, **kwargs)
        self.centred = centred
        self.robust = robust
        self.rooted = rooted

    def build(self, input_shape: Mapping[str, Any]) -> None:
        super().build(input_shape)
        shape = (self._lags + 1, len(self.ahead))  # the last row is the bias
        self.kernel = self.add_weight(shape, "zeros", trainable=False, name="kernel")
        if "covariates" in input_shape:
            shape = (input_shape["covariates"][-1], input_shape["history"][-1])
            self.effects = self.add_weight(shape, "zeros", trainable=False, name="effects")

    def fit_flops(self) -> float:
        return self._numbers * (3000 + 4 * self._lags)

    def fit_targets(self, data: FitData) -> None:
        inputs, wanted = self._read(data, self.rooted)
        history, later, rows = inputs["history"], 0.0, data.rows
        # These weights make errors count as they do in training.
        weights = (inputs["scale"] / unpack_targets(data.targets).loss_scale)[:, 0]
        if self.rooted:
            weights = weights * 2 * (inputs["centre"] + inputs["scale"])[:, 0]
        kernel = np.zeros(self.kernel.shape, "float32")
        # The effects are first fitted with all else as noise, and then refitted given the lags.
        for _ in range(2 if "covariates" in inputs else 1):
            if "covariates" in inputs:
                own = {name: x[:rows] for name, x in inputs.items()}
                self.effects.assign(self._effects(own, wanted[:rows], weights[:rows], kernel))
                history, later = self._on_arrays(self._unexplained, inputs)
            x = np.pad(history.transpose(0, 2, 1), ((0, 0), (0, 0), (0, 1)), constant_values=1)
            y = (wanted - later).transpose(0, 2, 1)
            problem = (a.reshape(-1, a.shape[-1]) for a in (x, y, weights[..., None]))
            kernel = self._ridge(*problem, rows=rows * x.shape[1], data=data)
        self.kernel.assign(kernel)
        if self.target_loss:
            kernel[-1] += self._best_shift(inputs, wanted, data)
            self.kernel.assign(kernel)
        if self.quantiles:
            self._calibrate(inputs, wanted, data)

    def _best_shift(self, inputs: Arrays, wanted: np.ndarray, data: FitData) -> np.ndarray:
        loss: Any = self.target_loss
        rows, point = self._checked(inputs, data)

        def shifted(shift: np.ndarray) -> np.ndarray:
            forecast = (point + shift) * inputs["scale"][rows] + inputs["centre"][rows]
            forecast = np.square(forecast.clip(0)) if self.rooted else forecast
            is_dated = "factor" in inputs
            return (
                forecast * inputs["factor"][rows] + inputs["shift"][rows] if is_dated else forecast
            )

        actual = unpack_targets(data.targets[rows]).actual
        return best_shift(loss, actual, wanted[rows] - point, shifted)

    def _point(self, inputs: Mapping[str, Any]) -> Any:
        history, later = self._unexplained(inputs)
        kernel = ops.convert_to_tensor(self.kernel)
        found = ops.matmul(ops.swapaxes(history, 1, 2), kernel[:-1]) + kernel[-1]
        return ops.swapaxes(found, 1, 2) + later

    def _unexplained(self, inputs: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return the history less the covariates' effect, and their effect on the steps ahead."""
        if "covariates" not in inputs:
            return inputs["history"], 0.0
        effect = ops.matmul(inputs["covariates"], self.effects) + inputs.get("further", 0.0)
        known = inputs["known"]
        if self.centred:
            total = ops.sum(effect[:, : self._lags] * known, axis=1, keepdims=True)
            effect = effect - total / ops.maximum(ops.sum(known, axis=1, keepdims=True), 1.0)
        rest = ops.where(known > 0, inputs["history"] - effect[:, : self._lags], np.nan)
        return fill_gaps(rest, 0.0), effect[:, self._lags :]

    def _ridge(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, *, rows: int, data: FitData
    ) -> np.ndarray:
        """Fit the kernel. Each pass fills the gaps in `y` and weights rows by the last pass."""
        gaps, power = np.isnan(y), 1 if self.robust else 2
        guess, trust = np.broadcast_to(x[:rows, -2:-1], y[:rows].shape), np.float32(1)
        share = np.sqrt(1 - gaps[:rows].mean(1, keepdims=True, dtype="float32"))
        for _ in range(2 if self.robust or gaps[:rows].any() else 1):
            factor = weights[:rows] * share * trust
            a, b = x[:rows] * factor, np.where(gaps[:rows], guess, y[:rows]) * factor
            held = data.for_products(a, a.shape[1] + b.shape[1], 1)
            values, vectors = np.linalg.eigh((held.T @ a).astype("float64"))
            values, turned = np.maximum(values, 0)[:, None], vectors.T @ (held.T @ b)
            unit = max(values.sum() / rows, 1e-12)
            kernels = [
                (vectors @ (turned / (values + penalty * unit))).astype("float32")
                for penalty in (_PENALTIES if data.num_validation else (1.0,))
            ]
            errors = (np.abs((x[rows:] @ kernel - y[rows:]) * weights[rows:]) for kernel in kernels)
            kernel = kernels[int(np.argmin([np.nansum(error**power) for error in errors]))]
            guess = x[:rows] @ kernel
            if self.robust:
                size = np.abs(np.where(gaps[:rows], 0, guess - y[:rows]) * weights[:rows]).mean(1)
                trust = (1 / np.sqrt(np.maximum(size, 0.5 * np.median(size) + 1e-12)))[:, None]
        return kernel

    def _effects(
        self, inputs: Arrays, wanted: np.ndarray, weights: np.ndarray, kernel: np.ndarray
    ) -> np.ndarray:
        """Fit the covariates' effects on each target, by ridge regression of the residuals."""
        found, z, lags = [], inputs["covariates"], self._lags
        for target in range(wanted.shape[-1]):
            known = inputs["known"][..., target, None]
            mean = (
                known.swapaxes(1, 2)
                @ z[:, :lags]
                / np.maximum(known.sum(1, keepdims=True), 1)
                * self.centred
            )
            a = z[:, lags:] - mean - kernel[:-1].T @ ((z[:, :lags] - mean) * known)
            b = wanted[..., target] - inputs["history"][..., target] @ kernel[:-1] - kernel[-1]
            factor = np.where(np.isnan(b), 0, weights[:, target, None])
            a = (a * factor[..., None]).reshape(-1, z.shape[-1])
            gram = (a.T @ a).astype("float64")
            gram += np.eye(len(gram)) * (np.square(factor).sum() * (1e-4 + 1 / len(z)) + 1e-12)
            found.append(np.linalg.solve(gram, a.T @ (np.nan_to_num(b) * factor).reshape(-1)))
        return np.array(found, "float32").T
