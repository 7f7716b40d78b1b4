"""The methods that show what a fitted model gets wrong, and which columns it relies on."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastak import _checks, reporting
from fastak.auto_model._importance import importances
from fastak.auto_model._predict import PredictMixin
from fastak.auto_model._validation import Validation
from fastak.blocks import sort_graph
from fastak.data import StringColumn, encode_rows, inputs_of, targets_of
from fastak.layers import single
from fastak.training import Scorer

_MAX_ROWS = 10_000  # untuned; the most rows to shuffle, which bounds the time


class InspectionMixin(PredictMixin):
    @_checks.strict
    def validation_predictions(self) -> Any:
        """Return a DataFrame of the validation rows' predictions, or a list for several heads.

        With cross-validation it has every row, each predicted by a model that did not train on it.
        The index is the row's position in `x`, or in `validation_data`. The columns are `actual`,
        `predicted`, `loss`, for a classifier `p_<class>`, and for photos `file`. These predictions
        are not saved with the model.
        """
        return single(self._validation.frames(self._decoder))

    @_checks.strict
    def plot_errors(self) -> Any:
        """Plot the errors on the validation rows, and return the matplotlib figure.

        It shows a confusion matrix, or predicted against actual values, and any worst images.
        """
        frames = self._validation.frames(self._decoder)
        return reporting.plot_errors(frames, self._decoder.specs, self._validation.images)

    @_checks.strict
    def feature_importance(self, x: Any, y: Any = None) -> pd.DataFrame:
        """Measure how much the objective worsens when each column is shuffled.

        Pass rows that the model has not trained on. Redundant columns stand in for each other, so
        each may look unimportant. With over 10,000 rows, a sample is used.

        Returns:
            A DataFrame, most important first, of the `column`; its `importance`, the mean of five
            shuffles; and their `std`.
        """
        fitted = self._fitted
        specs, (columns, usable) = fitted.predictor.specs, encode_rows(fitted.predictor.specs, x, y)
        rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(usable))[:_MAX_ROWS])
        if len(rows) < 2:
            raise ValueError("feature_importance shuffles values between rows, but x has only one.")
        inputs = [_taken(columns[name], rows) for name in inputs_of(specs)]
        return self._importances(inputs, [columns[name][rows] for name in targets_of(specs)])

    def _importances(self, inputs: Sequence[Any], targets: Sequence[np.ndarray]) -> pd.DataFrame:
        fitted = self._fitted
        specs, objective = fitted.predictor.specs, fitted.arguments["objective"]
        scorer = Scorer(fitted.heads, specs, objective, self._threshold, targets)

        def error(shuffled: Mapping[str, Any]) -> float:
            outputs = fitted.predictor.outputs(list(shuffled.values()))
            return scorer.rank({n: scorer.one(n, targets, outputs) for n in scorer.ranking})[0]

        nodes = sort_graph(*self._as_fitted()._build_graph()).inputs
        columns = dict(zip(inputs_of(specs), inputs, strict=True))
        return importances(specs, [str(node.name) for node in nodes], columns, error, fitted.seed)

    @property
    def _validation(self) -> Validation:
        if self._fitted.validation is None:
            raise ValueError(
                "The validation predictions are kept only in memory, and are not saved or "
                "pickled. Call this on the estimator that fit returned."
            )
        return self._fitted.validation


def _taken(column: Any, rows: np.ndarray) -> Any:
    if isinstance(column, StringColumn):
        return dataclasses.replace(column, codes=column.codes[rows])
    return column[rows]
