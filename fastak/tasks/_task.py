"""The base classes of the ready-made estimators."""

from __future__ import annotations

from typing import Any, Self

import keras

from fastak import _checks
from fastak.auto_model import AutoModel, Callbacks
from fastak.blocks import ClassificationHead, Head, RegressionHead


class Task(AutoModel):
    """An estimator that keeps its arguments, and makes its graph from them in `_build_graph`."""

    loss: Any
    metrics: Any

    @_checks.strict
    def fit(  # type: ignore[override]
        self,
        x: Any = None,
        y: Any = None,
        epochs: int | None = None,
        callbacks: Callbacks = None,
        validation_split: float | None = None,
        validation_data: Any = None,
        *,
        batch_size: int | None = None,
        verbose: int | bool | None = None,
        time_limit: float | None = None,
        split: str = "auto",
        groups: Any = None,
        class_weight: Any = None,
        sample_weight: Any = None,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
    ) -> Self:
        """`AutoModel.fit`, with the positional arguments in the order of AutoKeras's tasks."""
        return AutoModel.fit(**locals())

    @property
    def inputs(self) -> list[Any]:
        return keras.tree.flatten(self._build_graph()[0])

    @property
    def outputs(self) -> list[Any]:
        return keras.tree.flatten(self._build_graph()[1])

    def _head(self) -> Head:
        raise NotImplementedError


class Classifier(Task):
    num_classes: int | None
    multi_label: bool
    pos_label: Any

    def _head(self) -> Head:
        return ClassificationHead(
            self.num_classes, self.multi_label, self.loss, self.metrics, pos_label=self.pos_label
        )


class Regressor(Task):
    output_dim: int | None

    def _head(self) -> Head:
        return RegressionHead(self.output_dim, self.loss, self.metrics)
