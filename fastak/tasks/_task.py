"""The base classes of the ready-made estimators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np

from fastak import _checks, reporting
from fastak.auto_model import AutoModel, Callbacks
from fastak.blocks import ClassificationHead, Head, RegressionHead
from fastak.data import as_stream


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
        folds: Any = None,
        groups: Any = None,
        class_weight: Any = None,
        sample_weight: Any = None,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
    ) -> Self:
        """Search for the best model of `y` given `x`.

        Args:
            x: The rows to learn from, in any form that the task takes.
            y: Their targets, or the name of a column of `x`. A folder of class folders needs none.
            batch_size: Unset, it suits the data and the device.
            epochs: The most for one trial. The time limit outranks it.
            callbacks: Keras callbacks. They see one run at a time.
            validation_split: The share of rows to hold out. Unset, small data is cross-validated.
            validation_data: `(x, y)` to score on, in place of a split.
            verbose: Overrides the constructor's.
            time_limit: Overrides the constructor's.
            split: "auto" goes forward where a table is in the order of a date, and is otherwise
                random and stratified. There are also "random", and "tail" for the last rows.
            folds: Cross-validate: with this number of folds, or a scikit-learn splitter.
            groups: One value a row, or a column's name. No group is on both sides of a split.
                Unset, copies of a row and the rows of an id are groups. False is for none.
            class_weight: A dict by label, or "balanced". Weights affect training only.
            sample_weight: One weight a row, or a column's name.
            steps_per_epoch: The most batches to read, if `x` is a dataset or a generator.
            validation_steps: The same for `validation_data`.
        """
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
    quantiles: Sequence[float] | None
    non_negative: bool | None

    @_checks.strict
    def predict_quantiles(
        self, x: Any, *, batch_size: int | None = None, verbose: int | None = None
    ) -> np.ndarray:
        """Return the `quantiles` of each row, as `(n, targets, quantiles)` from low to high."""
        if not self._fitted.quantiles:
            raise ValueError("This regressor has no quantiles. Fit one with quantiles=[0.1, 0.9].")
        return self._quantiles(
            self._inputs(as_stream(x, batch_size=batch_size)), batch_size, verbose
        )

    def _quantiles(self, inputs: Any, batch_size: int | None, verbose: int | None) -> np.ndarray:
        with reporting.row_counter(self.verbose if verbose is None else verbose) as count:
            _, found = self._fitted.served.outputs(inputs, batch_size, count)
        shift = self._fitted.predictor.specs.targets[0].shift
        return found if shift is None else found + shift[:, None]

    @property
    def _levels(self) -> Any:
        return self.quantiles

    def _head(self) -> Head:
        return RegressionHead(
            self.output_dim, self.loss, self.metrics, non_negative=self.non_negative
        )
