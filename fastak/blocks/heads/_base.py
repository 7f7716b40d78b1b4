"""The base class of heads, and what a head takes and gives."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from keras import KerasTensor, layers, ops
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.backend import keep_float32, keras_internals
from fastak.blocks.basic._reductions import reduce
from fastak.blocks.core._block import Block
from fastak.blocks.core._helpers import Float, dense, drop
from fastak.blocks.heads import _losses as losses
from fastak.data import Dataset, LabelSpec, TargetSpec
from fastak.layers import Constant, EstimatorLayer, MemberMean

Loss = Callable[[Any, Any, Any], Any]  # from a batch of `(targets, logits, output)` to a loss a row


@dataclass(frozen=True)
class LogitsBuilder:
    """What a block returns in place of a tensor if it builds each head's logits itself.

    Attributes:
        build: Takes the head's width, and "classes", "flags" or "values". It may give a row of
            logits for each TabM branch.
        log_link: `build` gets "rates" in place of "values", unless the user has chosen the loss.
    """

    build: Callable[[int, str], KerasTensor]
    log_link: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class HeadOutput:
    """The last two tensors of a head, and how to train them.

    Attributes:
        logits: Logits, or standardised values.
        output: Probabilities, or values in the user's units.
        estimator_layers: The layers that learn from the targets without gradients.
    """

    logits: KerasTensor
    output: KerasTensor
    loss: Loss
    estimator_layers: Sequence[Any]


class Head(Block):
    """The base class of `ClassificationHead` and `RegressionHead`."""

    dropout: Float = None
    loss_weight: float = 1
    _spec: Any  # set on the graph's own copy of the head
    _baselines: ClassVar[Sequence[str]] = ("baseline",)  # names on the leaderboard
    _cells = "numbers"  # how to read a table's column as its targets

    @_checks.strict
    def __init__(self, loss: Any = None, metrics: Any = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.loss = loss
        self.metrics = metrics

    @property
    def _layer_name(self) -> str | None:
        """The name of the last layer. Characters that TensorFlow forbids become hex codes."""
        return self.name and re.sub(r"(?a)[^\w.\\>-]", lambda m: f".{ord(m[0]):x}.", self.name)

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        if isinstance(inputs, list) and isinstance(inputs[0], LogitsBuilder):
            labels = isinstance(self._spec, LabelSpec)
            task = "classes" if self._has_class_ids else "flags" if labels else "values"
            is_rate = inputs[0].log_link and task == "values" and self._value_loss() is None
            return inputs[0].build(self._spec.width, "rates" if is_rate else task)
        x = self._only(inputs)
        if len(x.shape) > 2:
            x = reduce(hp, x)
            # A flattened map needs a layer that combines its positions; a pooled one does not.
            # The normalised layer was chosen on the benchmarks: MNIST, Fashion-MNIST and CIFAR-10.
            units = self._choose(hp, "hidden_units", [128, 0, 32, 256], tiny=0, large=0, huge=0)
            if units:
                batchnorm = self._choose(hp, "use_batchnorm", [True, False], few_rows=False)
                x = dense(x, units, batchnorm)
        x = drop(x, self._number(hp, "dropout", [0.0, 0.25, 0.5]))
        return keep_float32(layers.Dense(self._spec.width, dtype="float32"))(x)

    def _weigh(self, loss_weight: float) -> None:
        _checks.between("loss_weight", 0 if loss_weight is None else loss_weight, 0)
        self.loss_weight = loss_weight

    def _inspect(self, data: Any, name: str) -> TargetSpec:
        raise NotImplementedError("Subclass ClassificationHead or RegressionHead, not Head.")

    def _finish(
        self, hp: HyperParameters, name: str | None, gradient_free: bool
    ) -> tuple[Any, Loss]:
        """Return the layer that maps logits to the output, and the loss function."""
        raise NotImplementedError

    def _end(self, hp: HyperParameters, logits: KerasTensor) -> HeadOutput:
        maker, branches = keras_internals.call_that_made(logits).operation, len(logits.shape) == 3
        last, loss = self._finish(
            hp, None if branches else self._layer_name, isinstance(maker, EstimatorLayer)
        )
        estimator_layers = [layer for layer in (maker, last) if isinstance(layer, EstimatorLayer)]
        self._share_loss(maker)
        # The last layer undoes the scaling of the layer before it, so both fit the same rows.
        if len(estimator_layers) > 1:
            last.fit_rows = maker.fit_rows
        if not branches:
            return HeadOutput(logits, last(logits), loss, estimator_layers)

        def branches_loss(targets: Any, stacked: Any, _: Any) -> Any:
            """Average the TabM branches' losses. Trained on their mean, they would not differ."""
            count, flat = stacked.shape[1], ops.reshape(stacked, (-1, stacked.shape[2]))
            each = loss(ops.repeat(targets, count, axis=0), flat, last(flat))
            return ops.mean(ops.reshape(each, (-1, count)), axis=1)

        return HeadOutput(
            logits, MemberMean(name=self._layer_name)(last(logits)), branches_loss, estimator_layers
        )

    def _takes_temperature(self, spec: Any) -> bool:
        """Check whether the head gives probabilities of exclusive classes, scored by log loss."""
        return False

    def _calibration(
        self, spec: Any, targets: np.ndarray, predictions: np.ndarray, dataset: Dataset
    ) -> dict[str, Any] | None:
        """Compute what `_calibrated` needs, as JSON, from the final validation predictions."""
        return None

    def _calibrated(
        self,
        spec: Any,
        output: KerasTensor,
        found: Mapping[str, Any],
        raw: Mapping[str, KerasTensor],
    ) -> KerasTensor:
        """Apply what `_calibration` found. `raw` are the model's inputs, by their columns."""
        raise NotImplementedError

    def _value_loss(self) -> Any:
        """Return the user's loss on encoded values, if this head predicts values and has one."""
        return None

    def _share_loss(self, layer: Any) -> None:
        """Have a layer that learns without gradients minimise the user's loss."""
        if isinstance(layer, EstimatorLayer) and (loss := self._value_loss()) is not None:
            layer.target_loss = losses.on_arrays(loss)

    @property
    def _has_class_ids(self) -> bool:
        return isinstance(self._spec, LabelSpec) and self._spec.form != "multi_label"

    def _has_baseline(self, name: str, specs: Any) -> bool:
        """Check whether inputs with these specs allow the baseline `name`."""
        return True

    def _baseline(self, name: str, raw: Sequence[Mapping[str, KerasTensor]], specs: Any) -> Any:
        """Build the best constant prediction, and return its output and the layer to fit."""
        layer = Constant(self._spec.width, self._has_class_ids, name=self._layer_name)
        layer.lowest = getattr(self._spec, "lowest", ())
        self._share_loss(layer)
        return layer([x for parts in raw for x in parts.values()]), layer
