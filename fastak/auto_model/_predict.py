"""What a fitted estimator can do."""

from __future__ import annotations

import copy
import dataclasses
import io
import os
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.metaestimators import available_if

from fastak import _checks, reporting
from fastak._provenance import is_fastak
from fastak.auto_model._params import Params
from fastak.auto_model._state import FittedState, read_state
from fastak.auto_model._unused import refuse_threshold
from fastak.backend import KernelManager
from fastak.blocks import ClassificationHead, input_names, sort_graph
from fastak.data import (
    ArraySpec,
    ColumnData,
    LabelSpec,
    TableSpec,
    as_stream,
    encode_inputs,
    encode_rows,
    inputs_of,
    targets_of,
)
from fastak.layers import single
from fastak.serving import OutputDecoder, as_strings, export, saved_file, unshifted
from fastak.training import AUTO, Scorer


def _classifies(estimator: PredictMixin) -> bool:
    fitted = estimator._state
    heads = fitted.heads if fitted else sort_graph(*estimator._build_graph()).heads
    return any(isinstance(head, ClassificationHead) for head in heads)


class PredictMixin(Params):
    """The methods and attributes of an estimator, apart from fitting."""

    threshold: float | str = 0.5
    squeeze: bool = False
    verbose: int | bool
    _state: FittedState | None = None

    @_checks.strict
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | None = None,
        *,
        steps: int | None = None,
    ) -> Any:
        """Predict each row of `x`. With several heads, return a list with an array for each.

        Labels and single values have shape `(n, 1)`, and labels keep the type that they had in
        `y`. With `squeeze=True` the shape is `(n,)`. One-hot and multi-label targets give rows of
        0 and 1, and lists of labels give lists.

        Args:
            batch_size: The most rows to put on the device at a time.
            steps: The most batches to read, if `x` is a dataset or a generator.
        """
        inputs = self._inputs(as_stream(x, steps=steps, batch_size=batch_size))
        _checks.flag("squeeze", self.squeeze)
        answers = self._decoder.decode(self._outputs(inputs, batch_size, verbose))
        if self.squeeze:
            answers = [a[:, 0] if getattr(a, "shape", ())[1:] == (1,) else a for a in answers]
        return single(answers)

    @available_if(_classifies)
    @_checks.strict
    def predict_proba(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | None = None,
        *,
        steps: int | None = None,
    ) -> Any:
        """Return probabilities of shape `(n, classes)`, in the order of `classes_`.

        With several classification heads, the result is a list with an array for each.
        """
        inputs = self._inputs(as_stream(x, steps=steps, batch_size=batch_size))
        outputs = self._outputs(inputs, batch_size, verbose)
        pairs = zip(self._fitted.predictor.specs.targets, outputs, strict=True)
        return single([output for spec, output in pairs if isinstance(spec, LabelSpec)])

    @_checks.strict
    def embed(
        self, x: Any, *, batch_size: int | None = None, verbose: int | None = None
    ) -> np.ndarray:
        """Return a float32 vector for each row of `x`: the input to the best network's head.

        Rows that the model takes to be alike lie close together. Trees and linear models of
        n-grams or columns have no such vector, so a model made of those alone raises `ValueError`.
        """
        inputs = self._inputs(as_stream(x, batch_size=batch_size))
        with reporting.row_counter(self.verbose if verbose is None else verbose) as count:
            return self._fitted.embedder.outputs(inputs, batch_size, count)[0]

    @_checks.strict
    def evaluate(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | None = None,
        *,
        return_dict: bool = False,
        steps: int | None = None,
        metrics: Any = None,
        by: Any = None,
    ) -> Any:
        """Return `[loss, *metrics]` in the targets' units, or a dict of the scores by name.

        Args:
            metrics: Metrics that replace those given before `fit`, for every head.
            by: A column's name, or one label for each row. The result is then a DataFrame of each
                group's `rows` and scores.
        """
        heads = list(map(copy.copy, self._fitted.heads))
        for head in heads if metrics is not None else ():
            head.metrics = metrics
        scorer = Scorer(heads, self._fitted.predictor.specs, threshold=self._threshold)
        x = as_stream(x, steps=steps, batch_size=batch_size)
        targets, outputs, _, *labels = self._compare(x, y, batch_size, verbose, by=by)
        scorer.check(targets)
        if labels:
            if return_dict:
                raise ValueError("by gives a DataFrame, and return_dict a dict. Pass only one.")
            groups = pd.Series(*labels).groupby(*labels, dropna=False).indices
            rows = [
                {"rows": len(own)} | scorer([t[own] for t in targets], [o[own] for o in outputs])
                for own in groups.values()
            ]
            return pd.DataFrame(rows, pd.Index(groups, name=by if isinstance(by, str) else "group"))
        scores = scorer(targets, outputs)
        return scores if return_dict else list(scores.values())

    @_checks.strict
    def score(self, x: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return accuracy or R², as in scikit-learn. With several heads, return their mean.

        Args:
            sample_weight: One weight a row, or the name of a column of `x`.
        """
        return self._decoder.score(*self._compare(x, y, None, None, sample_weight))

    @_checks.strict
    def export_model(self, strings: bool = False) -> keras.Model:
        """Return a new Keras model from raw inputs to probabilities or values.

        The model uses the current kernels. A regressor with `quantiles` gives them as a second
        output.

        Args:
            strings: Take text, categories and dates as strings, and a table as a dict of its
                columns. Such a model runs on TensorFlow only.
        """
        _checks.flag("strings", strings)
        return self._fitted.served.export(strings)

    @_checks.strict
    def model_inputs(self, x: Any, *, strings: bool = False) -> Any:
        """Check `x`, and return it in the form that `export_model(strings)` takes."""
        return self._as_taken(self._inputs(x), strings)

    @_checks.strict
    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        strings: bool = False,
        named_outputs: bool = False,
    ) -> None:
        """Write the model for a runtime that knows nothing of fastak, and JSON that describes it.

        The export is kept only if that runtime gives `predict`'s answers. This needs TensorFlow's
        backend.

        Args:
            format: "saved_model", "onnx" or "litert". Unset, it follows from the path's suffix.
            strings: As in `export_model`, except for LiteRT. ONNX then also gives labels, and
                names its outputs.
            named_outputs: Name the outputs after their heads, or a single output "probabilities",
                "values" or "forecasts". Otherwise the converter names them, such as "output_0".
        """
        _checks.flag("strings", strings)
        _checks.flag("named_outputs", named_outputs)
        fitted, place = self._fitted, Path(path).expanduser().absolute()
        options = {"strings": strings, "named_outputs": named_outputs}
        decoder = dataclasses.replace(self._decoder, levels=self._levels_fitted)
        export(fitted.served, decoder, place, format, fitted.examples, **options)

    @_checks.strict
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file for `fastak.load`. If writing fails, any file at `path` is left intact."""
        path = Path(path).expanduser()
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"save takes a file's path in a folder that exists, but got {path}.")
        fitted, name = self._fitted, next(filter(is_fastak, type(self).__mro__)).__name__
        arguments = {
            **fitted.arguments,
            "threshold": self._given_threshold,
            "squeeze": self.squeeze,
        }
        arguments = {key: arguments[key] for key in fitted.arguments}
        saved_file.write(path, fitted.to_bytes(fitted.predictor.new_model(), name, arguments))

    @_checks.strict
    def leaderboard(self, *, short: bool = False) -> pd.DataFrame:
        """Return a row for each trial, best first. The first row is the model that `predict` uses.

        Args:
            short: Give each trial's family in place of its hyperparameters, and name the score.
        """
        _checks.flag("short", short)
        table = reporting.short_leaderboard if short else reporting.leaderboard
        return table(self._fitted.rows, self._fitted.objective)

    @_checks.strict
    def plot_search(self) -> Any:
        """Plot score against time and the best trials' curves, and return the matplotlib figure."""
        fitted = self._fitted
        return reporting.plot_search(fitted.rows, fitted.objective, fitted.direction)

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of them if there are several classification heads."""
        specs = [s for s in self._fitted.predictor.specs.targets if isinstance(s, LabelSpec)]
        if not specs:
            raise AttributeError(f"This {type(self).__name__} has no classes: it predicts numbers.")
        return single([spec.labels for spec in specs])

    @property
    def threshold_(self) -> float:
        """The threshold in use: the one given, or with "auto" the best on the validation rows."""
        if not any(getattr(s, "has_threshold", False) for s in self._decoder.specs):
            raise AttributeError("There is no threshold: y has neither two classes nor labels.")
        return self._threshold

    @property
    def pos_label_(self) -> Any:
        """The positive class of a binary task, to which the threshold and scores like F1 refer."""
        pairs = zip(self._decoder.specs, self._decoder.positives, strict=True)
        found = [s.classes[n] for s, n in pairs if isinstance(s, LabelSpec) and s.is_binary]
        if not found:
            raise AttributeError("There is no positive class: y does not have two classes.")
        return single(found)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the table's columns in `fit`, if it had any. Targets are not among them."""
        spec, *others = self._fitted.predictor.specs.inputs
        names = spec.names if isinstance(spec, ArraySpec) else ()
        names = tuple(c.name for c in spec.columns) if isinstance(spec, TableSpec) else names
        if others or names == tuple(map(str, range(len(names)))):
            raise AttributeError("The model was not fitted on one table with named columns.")
        return np.array(names, object)

    @property
    def n_features_in_(self) -> int:
        """The number of the table's columns in `fit`, apart from targets."""
        spec, *others = self._fitted.predictor.specs.inputs
        if others or not isinstance(spec, ArraySpec | TableSpec):
            raise AttributeError("The model was not fitted on one table.")
        return len(spec.columns) if isinstance(spec, TableSpec) else int(spec.shape[0] or 0)

    @property
    def schema_(self) -> Any:
        """A DataFrame of how each column of the table was understood; a list for several tables."""
        specs = [s for s in self._fitted.predictor.specs.inputs if isinstance(s, TableSpec)]
        if not specs:
            raise AttributeError(f"This {type(self).__name__} has no schema: it takes no table.")
        return single([spec.schema() for spec in specs])

    @property
    def kernels_(self) -> str:
        """The kernels that the model now runs on: "cudnn", "generic" or "cpu"."""
        return self._fitted.predictor.kernels_name

    @property
    def history(self) -> dict[str, list[float]]:
        """The best trial's scores by epoch; with cross-validation, the mean over the folds."""
        rows = self._fitted.rows
        best = next((t for t in rows if t.history), rows[0])
        found = best.history or {f"val_{name}": [score] for name, score in best.scores.items()}
        return {name: list(scores) for name, scores in found.items()}

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        classifies, multi_label = _classifies(self), bool(getattr(self, "multi_label", False))
        return utils.Tags(
            estimator_type="classifier" if classifies else "regressor",
            target_tags=utils.TargetTags(required=True, multi_output=multi_label or not classifies),
            classifier_tags=utils.ClassifierTags(multi_label=multi_label) if classifies else None,
            regressor_tags=None if classifies else utils.RegressorTags(),
            input_tags=utils.InputTags(
                three_d_array=True, string=True, allow_nan=True, sparse=True
            ),
        )

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell scikit-learn's routing that `fit` and `score` use any weights and groups."""
        request = MetadataRequest(owner=type(self).__name__)
        for method, name in (
            ("fit", "sample_weight"),
            ("fit", "groups"),
            ("score", "sample_weight"),
        ):
            getattr(request, method).add_request(param=name, alias=True)
        return request

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __getstate__(self) -> dict[str, Any]:
        """Return the arguments as they are, and the fitted state as the saved file's bytes."""
        # A strategy holds the devices of this process, and a tuner's oracle holds the data.
        state = vars(self) | {"distribution_strategy": None, "_tuner": None}
        if fitted := state.pop("_state", None):
            model, kernels = fitted.predictor.new_model(), fitted.predictor.kernels.choice
            code = saved_file.users_code(model)
            state["_saved"] = fitted.to_bytes(model, "", {}), code, kernels, fitted.arguments
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _tuner=None)
        if saved := vars(self).pop("_saved", None):
            packed, code, kernels, arguments = saved
            file, manager = io.BytesIO(packed), KernelManager(kernels)
            fitted = read_state(file, "The pickle", code, manager, trusted=True)[1]
            self._adopt(dataclasses.replace(fitted, arguments=arguments))

    def _adopt(self, fitted: FittedState) -> None:
        """Take a state that was read from a file, and make the heads that it lacks."""
        self._state = fitted
        heads = sort_graph(*self._as_fitted()._build_graph()).heads
        self._state = dataclasses.replace(fitted, heads=heads)

    def _repr_html_(self) -> str | None:
        if self._state is None:
            return None
        return reporting.to_html(repr(self), self._state.rows, self._state.objective)

    def _build_graph(self) -> tuple[Any, Any]:
        """Return the graph's inputs and outputs."""
        raise NotImplementedError

    def _as_fitted(self) -> Self:
        """Return a copy with the arguments that `fit` saw, whatever has been set since."""
        earlier = copy.copy(self)
        earlier._keep(self._fitted.arguments)
        return earlier

    @property
    def _fitted(self) -> FittedState:
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    @property
    def _levels_fitted(self) -> list[float]:
        """The levels of a regressor's quantiles, as they were in `fit`."""
        given = self._fitted.arguments.get("quantiles") if self._fitted.quantiles else None
        return _checks.levels("quantiles", given)

    @property
    def _threshold(self) -> float:
        if not isinstance(given := self._given_threshold, str):
            return given
        refuse_threshold(given, self._fitted.predictor.specs)
        if self._fitted.threshold is None:
            raise ValueError(
                "This model was saved without a best threshold. Set one, or fit again."
            )
        return self._fitted.threshold

    @property
    def _given_threshold(self) -> float | str:
        if isinstance(self.threshold, str) and self.threshold == AUTO:
            return AUTO
        if (
            not isinstance(self.threshold, int | float | np.floating)
            or not 0 <= self.threshold <= 1
        ):
            raise ValueError(
                f"threshold must be from 0 to 1, or 'auto', but is {self.threshold!r}."
            )
        return float(self.threshold)

    @property
    def _decoder(self) -> OutputDecoder:
        heads, specs = self._fitted.heads, self._fitted.predictor.specs.targets
        # A file of format 1 may hold a threshold that has no effect, and must still predict.
        if self._given_threshold != self._fitted.arguments.get("threshold", 0.5):
            refuse_threshold(self._given_threshold, self._fitted.predictor.specs)
        pairs = zip(heads, specs, strict=True)
        positives = [h._positive(spec) if isinstance(spec, LabelSpec) else 1 for h, spec in pairs]
        return OutputDecoder([head.name for head in heads], specs, positives, self._threshold)

    def _inputs(self, x: Any) -> list[ColumnData]:
        return encode_inputs(self._fitted.predictor.specs, x)

    def _as_taken(self, inputs: list[ColumnData], strings: bool) -> Any:
        specs = self._fitted.predictor.specs
        arrays = unshifted([np.array(column[:]) for column in inputs], specs)
        if not strings:
            return single(arrays)
        nodes = sort_graph(*self._as_fitted()._build_graph()).inputs
        return as_strings(arrays, specs, input_names(nodes, specs))

    def _outputs(
        self, inputs: list[ColumnData], batch_size: int | None, verbose: int | None
    ) -> list[np.ndarray]:
        with reporting.row_counter(self.verbose if verbose is None else verbose) as count:
            return self._fitted.predictor.outputs(inputs, batch_size, count)

    def _compare(
        self,
        x: Any,
        y: Any,
        batch_size: int | None,
        verbose: int | None,
        sample_weight: Any = None,
        by: Any = None,
    ) -> tuple[Any, ...]:
        """Return encoded targets, outputs, weights and any `by` labels of rows with a target."""
        specs = self._fitted.predictor.specs
        columns, usable = encode_rows(specs, x, y, sample_weight=sample_weight, by=by)
        outputs = self._outputs([columns[name] for name in inputs_of(specs)], batch_size, verbose)
        targets = [columns[name][usable] for name in targets_of(specs)]
        extras = (columns[name][usable] for name in ("weight", "by") if name in columns)
        return targets, [output[usable] for output in outputs], *extras
