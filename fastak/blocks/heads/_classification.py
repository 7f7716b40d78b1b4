"""The head for classes."""

from __future__ import annotations

import dataclasses
from typing import Any

from keras import ops
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.blocks.core._block import check_arguments
from fastak.blocks.core._context import build_context
from fastak.blocks.core._helpers import Float
from fastak.blocks.core._numbers import Number
from fastak.blocks.heads import _losses as losses
from fastak.blocks.heads._base import Head, Loss
from fastak.data import LabelSpec, TargetSpec
from fastak.layers import Probabilities, TracedProbabilities


class ClassificationHead(Head):
    """Predicts classes, from labels, one-hot rows, or with `multi_label` rows of 0 and 1.

    Args:
        num_classes: Checked against the targets. Labels from 0 up to it need not all occur.
        loss: A Keras loss, its name, or a function of `(y_true, probabilities)`. Unset,
            cross-entropy.
        metrics: A list of Keras metrics, names or functions. Unset, accuracy.
        pos_label: The positive one of two classes, for binary losses, metrics and the threshold.
            Unset, it is 1 or True among those labels, and otherwise the rarer class.
        loss_weight: Among several heads, this one's share of the loss.
    """

    _cells = "labels"

    @_checks.strict
    def __init__(
        self,
        num_classes: int | None = None,
        multi_label: bool = False,
        loss: Any = None,
        metrics: Any = None,
        dropout: Float = None,
        *,
        pos_label: Any = None,
        loss_weight: float = 1.0,
        name: str | None = None,
    ) -> None:
        super().__init__(loss, metrics, name=name)
        self._weigh(loss_weight)
        _checks.integer("num_classes", num_classes)
        check_arguments(multi_label=(multi_label, bool), dropout=(dropout, float))
        self.num_classes = num_classes
        self.multi_label = multi_label
        self.dropout = dropout
        self.pos_label = pos_label

    def _inspect(self, data: Any, name: str) -> TargetSpec:
        spec = LabelSpec.infer(data, name, multi_label=self.multi_label)
        if spec.form == "labels" and set(spec.classes) < set(range(self.num_classes or 0)):
            kind = type(spec.classes[0])  # a small sample may lack some of the classes
            every = tuple(map(kind, range(self.num_classes or 0)))
            spec = spec if kind is bool else dataclasses.replace(spec, classes=every)
        if self.num_classes not in (None, spec.width):
            raise ValueError(
                f"num_classes={self.num_classes}, but {name} holds {spec.width} classes. "
                "Leave num_classes unset."
            )
        return dataclasses.replace(spec, positive=self._positive(spec))

    def _positive(self, spec: LabelSpec) -> int:
        if self.pos_label is None:
            return spec.positive
        if not spec.is_binary:
            raise ValueError(f"pos_label is for one choice of two classes, not {spec.width}.")
        return spec.index(self.pos_label, "pos_label")

    @property
    def _custom_loss(self) -> Any:
        """The user's loss, or None if it is plain cross-entropy under any of its names."""
        return None if self.loss is None or self.loss in losses.CROSS_ENTROPY else self.loss

    def _takes_temperature(self, spec: Any) -> bool:
        return spec.form != "multi_label" and self._custom_loss is None

    def _finish(
        self, hp: HyperParameters, name: str | None, gradient_free: bool
    ) -> tuple[Any, Loss]:
        spec, smoothing = self._spec, 0.0
        if (
            not gradient_free
            and self._custom_loss is None
            and not self.multi_label
            and spec.width > 2
        ):
            smoothing = self._number(hp, "label_smoothing", [0.1, 0.0])
        with build_context() as context:
            is_traced = context.numbers.as_variables and isinstance(smoothing, Number)
            read = context.numbers.reader(smoothing) if is_traced else lambda: float(smoothing)

        def loss(targets: Any, logits: Any, probabilities: Any) -> Any:
            if self._custom_loss is not None:
                custom = losses.resolve(self.loss)
                pair = losses.arrange(custom, spec, self._positive(spec), targets, probabilities)
                return losses.per_row(custom, *pair)
            if self.multi_label:
                return ops.mean(ops.binary_crossentropy(targets, logits, from_logits=True), axis=1)
            one_hot = ops.one_hot(ops.cast(targets, "int32"), spec.width, dtype="float32")
            wanted = one_hot * (1 - read()) + read() / spec.width
            return -ops.sum(wanted * ops.log_softmax(logits), axis=1)

        if is_traced:
            return TracedProbabilities(read, name=name), loss
        return Probabilities(self.multi_label, float(smoothing), name=name), loss
