"""Heads: the blocks that meet the targets."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from keras import KerasTensor, layers, ops
from keras_tuner import HyperParameters

from fastak import _checks
from fastak.backend import keep_float32
from fastak.blocks import _losses as losses
from fastak.blocks._block import Block, check_arguments
from fastak.blocks._parts import Float, dense, drop
from fastak.blocks._reductions import reduce
from fastak.data import LabelSpec, TargetSpec, ValueSpec
from fastak.layers._outputs import Constant, MemberMean, Probabilities, Unscale

Loss = Callable[[Any, Any, Any], Any]  # from a batch of `(targets, raw, output)` to one loss a row


@dataclass(frozen=True)
class Handoff:
    """What a block returns in place of a tensor if it makes each head's raw tensor itself.

    Attributes:
        make: Takes `Solved`'s `units` and `task`. It may give a row for each member of an ensemble.
    """

    make: Callable[[int, str], KerasTensor]


@dataclass(frozen=True)
class Ending:
    """The last two tensors of a head, and how to train them.

    Attributes:
        raw: Logits, or standardised values.
        output: Probabilities, or values in the user's units.
        solvers: The layers that learn from the targets without gradients.
    """

    raw: KerasTensor
    output: KerasTensor
    loss: Loss
    solvers: Sequence[Any]


class Head(Block):
    """The base class of `ClassificationHead` and `RegressionHead`."""

    dropout: Float = None
    _spec: Any  # set on the graph's own copy of the head
    _baselines: ClassVar[Sequence[str]] = ("baseline",)  # their names on the leaderboard
    _cells = "numbers"  # as `TargetSpec.cells`

    @_checks.strict
    def __init__(self, loss: Any = None, metrics: Any = None, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.loss = loss
        self.metrics = metrics

    def build(self, hp: HyperParameters, inputs: Sequence[KerasTensor]) -> KerasTensor:
        if isinstance(inputs, list) and isinstance(inputs[0], Handoff):
            labels = isinstance(self._spec, LabelSpec)
            task = "classes" if self._has_class_ids else "flags" if labels else "values"
            return inputs[0].make(self._spec.width, task)
        x = self._only(inputs)
        if len(x.shape) > 2:
            x = reduce(hp, x)
            # A flattened map needs a layer that combines its places; a pooled one does not.
            units = self._choose(hp, "hidden_units", [128, 0, 32, 256], tiny=0, large=0, huge=0)
            if units:
                batchnorm = self._choose(hp, "use_batchnorm", [True, False], few_rows=False)
                x = dense(x, units, batchnorm)
        x = drop(x, self._choose(hp, "dropout", [0.0, 0.25, 0.5]))
        return keep_float32(layers.Dense(self._spec.width, dtype="float32"))(x)

    def _inspect(self, data: Any, name: str) -> TargetSpec:
        raise NotImplementedError("Subclass ClassificationHead or RegressionHead, not Head.")

    def _finish(self, hp: HyperParameters, name: str | None, solved: bool) -> tuple[Any, Loss]:
        """The layer from the raw tensor to the output, and the loss."""
        raise NotImplementedError

    def _end(self, hp: HyperParameters, raw: KerasTensor) -> Ending:
        maker, members = raw._keras_history.operation, len(raw.shape) == 3
        last, loss = self._finish(hp, None if members else self.name, hasattr(maker, "solve"))
        solvers = [layer for layer in (maker, last) if hasattr(layer, "solve")]
        if not members:
            return Ending(raw, last(raw), loss, solvers)

        def members_loss(targets: Any, raws: Any, _: Any) -> Any:
            """Each learns to answer by itself, or they would not differ."""
            count, flat = raws.shape[1], ops.reshape(raws, (-1, raws.shape[2]))
            each = loss(ops.repeat(targets, count, axis=0), flat, last(flat))
            return ops.mean(ops.reshape(each, (-1, count)), axis=1)

        return Ending(raw, MemberMean(name=self.name)(last(raw)), members_loss, solvers)

    @property
    def _has_class_ids(self) -> bool:
        return isinstance(self._spec, LabelSpec) and self._spec.form != "multi_label"

    def _baseline(self, name: str, raw: Sequence[Mapping[str, KerasTensor]], specs: Any) -> Any:
        """The output, and the layer to solve, of the best answer that ignores the inputs."""
        layer = Constant(self._spec.width, self._has_class_ids, name=self.name)
        return layer([x for parts in raw for x in parts.values()]), layer


class ClassificationHead(Head):
    """Predicts classes, from labels, one-hot rows, or with `multi_label` rows of 0 and 1.

    Args:
        num_classes: Checked against the targets. Labels from 0 up to it need not all occur.
        loss: A Keras loss, its name, or a function of `(y_true, probabilities)`. Unset,
            cross-entropy.
        metrics: A list of the same. Unset, accuracy.
        pos_label: Which of two classes binary losses, metrics and the threshold are about.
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
        name: str | None = None,
    ) -> None:
        super().__init__(loss, metrics, name=name)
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
        self._positive(spec)
        return spec

    def _positive(self, spec: LabelSpec) -> int:
        if self.pos_label is None:
            return 1
        if spec.width != 2 or spec.form == "multi_label":
            raise ValueError(f"pos_label is for one choice of two classes, not {spec.width}.")
        return spec.index(self.pos_label, "pos_label")

    @property
    def _custom_loss(self) -> Any:
        """None if the loss is plain cross-entropy, under any of its names."""
        return None if self.loss is None or self.loss in losses.CROSS_ENTROPY else self.loss

    def _finish(self, hp: HyperParameters, name: str | None, solved: bool) -> tuple[Any, Loss]:
        spec, smoothing = self._spec, 0.0
        if not solved and self._custom_loss is None and not self.multi_label and spec.width > 2:
            smoothing = self._choose(hp, "label_smoothing", [0.1, 0.0])

        def loss(targets: Any, logits: Any, probabilities: Any) -> Any:
            if self._custom_loss is not None:
                custom = losses.resolve(self.loss)
                pair = losses.arrange(custom, spec, self._positive(spec), targets, probabilities)
                return losses.per_row(custom, *pair)
            if self.multi_label:
                return ops.mean(ops.binary_crossentropy(targets, logits, from_logits=True), axis=1)
            one_hot = ops.one_hot(ops.cast(targets, "int32"), spec.width, dtype="float32")
            wanted = one_hot * (1 - smoothing) + smoothing / spec.width
            return -ops.sum(wanted * ops.log_softmax(logits), axis=1)

        return Probabilities(self.multi_label, smoothing, name=name), loss


class RegressionHead(Head):
    """Predicts numbers, in any units: it trains on standardised targets and scales back.

    Args:
        output_dim: Checked against the targets.
        loss: A Keras loss, its name, or a function of `(y_true, y_pred)` in the targets' units.
        metrics: A list of the same. Unset, the mean squared error.
    """

    @_checks.strict
    def __init__(
        self,
        output_dim: int | None = None,
        loss: Any = "mean_squared_error",
        metrics: Any = None,
        dropout: Float = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(loss, metrics, name=name)
        _checks.integer("output_dim", output_dim)
        check_arguments(dropout=(dropout, float))
        self.output_dim = output_dim
        self.dropout = dropout

    def _inspect(self, data: Any, name: str) -> TargetSpec:
        spec = ValueSpec.infer(data, name)
        if self.output_dim not in (None, spec.width):
            raise ValueError(
                f"output_dim={self.output_dim}, but {name} has {spec.width} column(s). "
                "Leave output_dim unset."
            )
        return spec

    @property
    def _custom_loss(self) -> Any:
        """None if the loss is the plain squared error."""
        return None if self.loss is None or self.loss in losses.SQUARED_ERROR else self.loss

    def _finish(self, hp: HyperParameters, name: str | None, solved: bool) -> tuple[Any, Loss]:
        unscale = Unscale(name=name)

        def loss(targets: Any, standardised: Any, values: Any) -> Any:
            mean, deviation = map(ops.convert_to_tensor, (unscale.mean, unscale.deviation))
            if self._custom_loss is None:
                return ops.mean(ops.square(standardised - (targets - mean) / deviation), axis=1)
            # Measured in the loss of an error of one deviation, so that no head drowns another.
            custom = losses.resolve(self.loss)
            unit = ops.abs(losses.per_row(custom, mean + deviation, mean))
            unit = ops.where(ops.isfinite(unit) & (unit > 1e-30), unit, 1.0)
            return losses.per_row(custom, targets, values) / unit

        return unscale, loss
