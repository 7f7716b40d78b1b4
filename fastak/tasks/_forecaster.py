"""The estimator for forecasts."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from fastak import _checks, reporting
from fastak.auto_model import AutoModel, Callbacks, Folder, Unset
from fastak.blocks import (
    FROZEN,
    ForecastHead,
    Graph,
    HistoryInput,
    TimeseriesBlock,
    check_pretrained,
)
from fastak.data import Dataset, series
from fastak.data.series import for_forecasting
from fastak.tasks import _backtest
from fastak.tasks._totals import Totals
from fastak.training import Scorer

_DEFAULT_LOSS = Unset("mean_squared_error")
_MAX_SHUFFLED_ORIGINS = 500


class TimeseriesForecaster(AutoModel):
    """Forecasts one series or many, from their past and from covariates. See docs/forecasting.md.

    A forecast starts from N, a series' last row with a known target, and covers the steps from
    N + `predict_from` to N + `predict_until`.

    Example:
        >>> model = ak.TimeseriesForecaster(predict_until=7, time_column="date")
        >>> model.fit("sales.csv", "units").predict()

    Args:
        output_dim: The number of targets, which is checked against `y`.
        column_names: Names for an array, or for a file without a header.
        column_types: By name, where the inferred one is wrong: "numerical", "categorical", "date"
            or "ignore".
        lookback: How many rows up to N a forecast sees. Unset, it is searched.
        predict_from: The first step to forecast.
        predict_until: The last step to forecast. Unset, it is `predict_from`.
        loss: Unset, models are ranked by squared error, or with many series by MASE.
        metrics: More scores to report: names such as "mase", functions, or Keras metrics.
        project_name: With `directory`, where the search is kept so that it can be resumed.
        max_trials: The most models to try. Without `time_limit`, there is then no limit on time.
        directory: Holds the folder `project_name`. With neither given, nothing is left on disk.
        objective: The score that ranks models: "val_loss", or a metric such as "mase".
        tuner: "greedy", "random", "hyperband", "bayesian", or a KerasTuner oracle.
        overwrite: Start afresh, even if the folder holds this search.
        seed: Decides the split, the initial weights and the search. Unset, one is drawn.
        max_model_size: The most parameters in the delivered model.
        quantiles: Levels to forecast besides the value itself, such as `[0.1, 0.9]`.
        missing_values: Numbers or strings that mark a gap, besides the usual spellings.
        past_columns: Covariates that are not known in advance. All others are.
        static_columns: Covariates that describe a series, and do not change.
        time_column: Makes `x` a long table. Two names stand for a date and a time of day.
        series_column: Tells the series of a long table apart. Several columns may do so together.
        freq: The step, as pandas spells it. Unset, it is inferred.
        fill_gaps: The targets' value at a time for which a series has no row, or "unknown". Unset,
            it is unknown, unless the absent rows may well be zeros, which is an error.
        read_options: Overrides what is detected in a file, such as `{"dayfirst": True}`.
        season: The steps in a season, or a list for several; 1 for none. Unset, it is found.
        non_negative: Keep forecasts and quantiles at or above 0. Unset, True if the targets are.
        point: Forecast the "mean" or the "median". "auto" is the mean for many zeros, or for
            many series of small counts, unless `loss` says otherwise.
        holidays: A code of the `holidays` package, such as "US" or "DE-BY"; a list of dates; or a
            table of dates and names. The days around each count too.
        pretrained: None tries Chronos-2 where the budget allows, True tries only that, and False
            leaves it out. A folder, or "owner/name" on the Hugging Face hub, names a checkpoint.
        time_limit: Seconds for the whole `fit`. With neither limit it ends within 300 s.
        models: The families to search, of "statistical", "linear", "trees", "pretrained", "mlp",
            "cnn" and "rnn".
        optimizer: A name or a Keras optimizer, for networks. Unset, it is searched.
        learning_rate: The networks' peak rate. Unset, it is searched.
        ensemble: Deliver a blend of trials if that is better than the best one.
        refit: Train the winner again on all rows, validation rows included.
        kernels: "auto" falls back when cuDNN fails, "cudnn" raises, and "generic" never uses it.
        parallel_trials: How many trials to run at a time, on Ray.
        distribution_strategy: A `tf.distribute` strategy or a `DataParallel`, for several devices.
        verbose: 0 is silent, 1 shows progress, and 2 shows it as plain lines.
    """

    loss: Any
    metrics: Any
    lookback: int | None
    season: int | Sequence[int] | None
    non_negative: bool | None
    point: str
    pretrained: bool | Folder
    holidays: Any

    @_checks.strict
    def __init__(
        self,
        output_dim: int | None = None,
        column_names: Sequence[str] | None = None,
        column_types: Mapping[str, str] | None = None,
        lookback: int | None = None,
        predict_from: int = 1,
        predict_until: int | None = None,
        loss: Any = _DEFAULT_LOSS,
        metrics: Any = None,
        project_name: str = Unset("time_series_forecaster"),
        max_trials: int | None = None,
        directory: Folder = None,
        objective: Any = "val_loss",
        tuner: Any = None,
        overwrite: bool = False,
        seed: int | None = None,
        max_model_size: int | None = None,
        *,
        quantiles: Sequence[float] | None = None,
        missing_values: Sequence[Any] | None = None,
        past_columns: Sequence[str] | None = None,
        static_columns: Sequence[str] | None = None,
        time_column: str | Sequence[str] | None = None,
        series_column: str | Sequence[str] | None = None,
        freq: Any = None,
        fill_gaps: float | str | None = None,
        read_options: Mapping[str, Any] | None = None,
        season: int | Sequence[int] | None = None,
        non_negative: bool | None = None,
        point: str = "auto",
        holidays: Any = None,
        pretrained: bool | Folder = None,
        time_limit: float | None = None,
        models: Sequence[str] | None = None,
        optimizer: Any = None,
        learning_rate: float | None = None,
        ensemble: bool = True,
        refit: bool = False,
        kernels: str = "auto",
        parallel_trials: int | None = None,
        distribution_strategy: Any = None,
        verbose: int | bool = 1,
    ) -> None:
        self._keep(locals())

    @_checks.strict
    def fit(  # type: ignore[override]
        self,
        x: Any = None,
        y: Any = None,
        validation_split: float | None = None,
        validation_data: Any = None,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        callbacks: Callbacks = None,
        verbose: int | bool | None = None,
        time_limit: float | None = None,
        split: str = "auto",
    ) -> Self:
        """Search for the best forecaster, and keep the end of `y` as the history to forecast from.

        Args:
            x: The covariates, if there are any. It may run on past `y`.
            y: `(rows,)` or `(rows, targets)`, or the names of columns of `x`.
            validation_split: The share to hold out, from the end of each series.
            validation_data: `(x, y)` in the same form, from later on.
        """
        return AutoModel.fit(**locals())

    def fit_and_predict(
        self,
        x: Any = None,
        y: Any = None,
        validation_split: float | None = None,
        validation_data: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Call `fit` with these arguments, and return the forecast from the end of `y`."""
        return self.fit(x, y, validation_split, validation_data, **kwargs).predict()

    @_checks.strict
    def predict(  # type: ignore[override]
        self,
        x: Any = None,
        y: Any = None,
        *,
        future: Any = None,
        by: str | Sequence[str] | None = None,
        batch_size: int | None = None,
        verbose: int | None = None,
    ) -> Any:
        """Return the forecast, as an array of `(steps, targets)`.

        With `time_column` it is a DataFrame, which also holds any quantiles.

        Args:
            x: Covariates from the start of the history, which may run on past it. With
                `time_column`, a table with targets, which extends the stored history if it starts
                where that ends, and otherwise takes its place.
            y: Takes the place of the stored history.
            future: The covariates that are known in advance, for the rows after the history alone.
                The forecast is for the series and the steps that it covers.
            by: Series columns, static columns or "total", to have each group's sum instead.
        """
        origins = for_forecasting(self._spec, self._history, x, y, future)
        if by is not None:
            return self._totals(origins, by, batch_size, verbose).forecast()
        values, quantiles = self._forecasts(origins, batch_size, verbose)
        form = self._spec.format
        if not form.times:
            return values[0][origins.covered[0]]
        columns, _, times = origins.labels()
        columns[form.times[0].name] = times
        for index, name in enumerate(form.targets):
            columns[name] = values[..., index].reshape(-1)
            columns |= _backtest.quantile_columns(name, quantiles[:, :, index], self._target)
        return pd.DataFrame(columns)[origins.covered.reshape(-1)].reset_index(drop=True)

    @_checks.strict
    def update(self, x: Any = None, y: Any = None) -> Self:
        """Append new rows to the stored history, without training. `save` keeps them.

        With `time_column`, they may cover any of the series, or start new ones. A row for a time
        that the history has takes the old one's place.
        """
        history = series.updated(self._spec, self._history, x, y)
        self._state = dataclasses.replace(self._fitted, history=history.to_arrays())
        return self

    @_checks.strict
    def predict_quantiles(
        self,
        x: Any = None,
        y: Any = None,
        *,
        future: Any = None,
        batch_size: int | None = None,
        verbose: int | None = None,
    ) -> Any:
        """Return the quantiles as `(steps, targets, quantiles)`, from low to high.

        With `time_column`, return the same DataFrame as `predict`.
        """
        if not self._target.quantiles:
            raise ValueError("This forecaster has no quantiles. Fit one with quantiles=[0.1, 0.9].")
        if self._spec.format.times:
            return self.predict(x, y, future=future, batch_size=batch_size, verbose=verbose)
        origins = for_forecasting(self._spec, self._history, x, y, future)
        return self._forecasts(origins, batch_size, verbose)[1][0][origins.covered[0]]

    @_checks.strict
    def future_frame(self, x: Any = None, y: Any = None) -> pd.DataFrame:
        """Return the rows to fill in and pass as `future`, for the history that `predict` uses."""
        return series.future_rows(self._spec, self._history, x, y)

    @_checks.strict
    def evaluate(  # type: ignore[override]
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | None = None,
        *,
        return_dict: bool = False,
        metrics: Any = None,
    ) -> Any:
        """Return `[loss, *metrics]` over every origin in these rows, or a dict of them by name."""
        return super().evaluate(x, y, batch_size, verbose, return_dict=return_dict, metrics=metrics)

    @_checks.strict
    def score(self, x: Any = None, y: Any = None) -> float:  # type: ignore[override]
        """Return R² over every origin in these rows, averaged over the targets."""
        from sklearn.metrics import r2_score

        rows = self.backtest(x, y).dropna(subset="actual").groupby("target")
        return float(np.mean([r2_score(own["actual"], own["forecast"]) for _, own in rows]))

    @_checks.strict
    def backtest(
        self, x: Any = None, y: Any = None, origins: Any = None, step: int = 1, *, by: Any = None
    ) -> pd.DataFrame:
        """Forecast from rolling origins in these rows, without training, beside what happened.

        The column `seen` marks the origins whose steps `fit` was given, where errors look too good.

        Args:
            origins: How many to take from the end of each series, or a list of their times (without
                `time_column`, of their rows). Unset, all.
            step: Take only every so many, counted back from the last.
            by: "series", "step" or "seen", to have `evaluate`'s scores for each instead. Or what
                `predict` takes, to have those of each group's sum.
        """
        _checks.integer("step", step)
        _checks.integer("origins", origins if isinstance(origins, int | float) else None)
        chosen, history = self._scored(x, y).thinned(origins, step), self._history
        scorer = Scorer(self._fitted.heads, self._fitted.predictor.specs)
        if isinstance(by, str):
            _checks.one_of("by", by, (*_backtest.PARTS, *series.groupings(self._spec)))
        if by is not None and not (isinstance(by, str) and by in _backtest.PARTS):
            return self._totals(chosen, by, None, None).scores(scorer)
        (outputs,) = self._outputs(chosen.inputs(history), None, None)
        if by is None:
            return _backtest.rows(chosen, history, self._target, outputs)
        return _backtest.scores(chosen, history, self._target, outputs, scorer, by)

    @_checks.strict
    def plot_forecast(
        self, x: Any = None, y: Any = None, *, future: Any = None, series: Any = None
    ) -> Any:
        """Plot the history, the forecast and its outermost quantiles in a matplotlib figure.

        Args:
            series: The label of one, or a list. Unset, the first few are drawn.
        """
        origins = for_forecasting(self._spec, self._history, x, y, future).of_series(series)
        return reporting.plot_forecast(
            origins, *self._forecasts(origins, None, 0), self._target.quantiles
        )

    @_checks.strict
    def model_inputs(
        self, x: Any = None, y: Any = None, *, future: Any = None, strings: bool = False
    ) -> Any:
        """Return the exported model's inputs for `predict`'s forecast, with one row per series."""
        origins = for_forecasting(self._spec, self._history, x, y, future)
        return self._as_taken(origins.inputs(self._history), strings)

    def embed(self, x: Any = None, **_: Any) -> NoReturn:
        """Raise `ValueError`: a forecaster's networks only correct a linear model, step by step."""
        raise ValueError("A forecaster has no network whose head sees one vector for each row.")

    @_checks.strict
    def feature_importance(self, x: Any = None, y: Any = None) -> pd.DataFrame:
        """Measure how much worse the objective gets when each covariate is shuffled, most first.

        Pass rows from after the training data. Of over 500 origins, a sample is used.

        Returns:
            The `column`; its `importance`, the mean of five shuffles; and their `std`.
        """
        if not self._spec.tables:
            raise ValueError("feature_importance shuffles covariates, and this model has none.")
        origins, history = self._scored(x, y), self._history
        order = np.random.default_rng(0).permutation(len(origins.rows))
        origins = origins.only(order < _MAX_SHUFFLED_ORIGINS)
        return self._importances(origins.inputs(history), [origins.targets(self._target, history)])

    @property
    def season_(self) -> int | tuple[int, ...]:
        """The steps in the season that the model uses: 1 for none, and a tuple for several."""
        return self._spec.all_seasons if self._spec.seasons else self._spec.season

    @property
    def schema_(self) -> pd.DataFrame:
        """Each column's type and role."""
        return self._spec.schema()

    def _build_graph(self) -> tuple[Any, Any]:
        check_pretrained(self.pretrained)
        history, block = HistoryInput(self.lookback), TimeseriesBlock()
        head = ForecastHead(None if isinstance(self.loss, Unset) else self.loss, self.metrics)
        block.pretrained = self.pretrained
        return history, head(block(history))

    def _read(self, graph: Graph, x: Any, y: Any, **arguments: Any) -> Dataset:
        if any(arguments.get(name) is not None for name in ("class_weight", "sample_weight")):
            raise TypeError("A forecaster takes no class_weight or sample_weight.")
        loss = graph.heads[0].loss
        derived: dict[str, Any] = {
            "point_of_loss": None if loss is None else ForecastHead._point_of(loss),
            "seconds": arguments.get("time_limit", np.inf),
            "is_costly": bool(self.pretrained) or FROZEN in (graph.models or ()),
            "may_be_costly": self.pretrained is None and graph.models is None,
        }
        names = {field.name for field in dataclasses.fields(series.Request)} - derived.keys()
        request = series.Request(**{name: getattr(self, name) for name in names}, **derived)
        split = {name: arguments.get(name) for name in ("splitting", "validation_data")}
        return series.read_series(x, y, request, **split)

    def _compare(
        self,
        x: Any,
        y: Any,
        batch_size: int | None,
        verbose: int | None,
        sample_weight: Any = None,
        by: Any = None,
    ) -> tuple[Any, ...]:
        origins = self._scored(x, y)
        outputs = self._outputs(origins.inputs(self._history), batch_size, verbose)
        return [origins.targets(self._target, self._history)], outputs, np.ones(len(origins.rows))

    def _from_validation(self, *_: Any) -> dict[str, Any]:
        return {}

    @property
    def _validation(self) -> NoReturn:
        raise ValueError("To see a forecaster's errors, call backtest or plot_forecast.")

    def _scored(self, x: Any, y: Any) -> series.Origins:
        return series.for_scoring(self._spec, self._history, self._spec.format.read(x, y), "y")

    def _totals(
        self, origins: series.Origins, by: Any, batch_size: int | None, verbose: int | None
    ) -> Totals:
        if not self._spec.format.times:
            raise ValueError("by adds up series by their times, which needs time_column.")
        inputs, calibration = origins.inputs(self._history), (*self._fitted.calibration, None)[0]
        (outputs,) = self._outputs(inputs, batch_size, verbose)
        return Totals(origins, self._target, calibration or {}, series.listed(by), inputs, outputs)

    def _forecasts(
        self, origins: series.Origins, batch_size: int | None, verbose: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        (outputs,) = self._outputs(origins.inputs(self._history), batch_size, verbose)
        return self._target.split(self._target.restore(outputs))

    @property
    def _spec(self) -> Any:
        return self._fitted.predictor.specs.inputs[0]

    @property
    def _target(self) -> Any:
        return self._fitted.predictor.specs.targets[0]

    @property
    def _history(self) -> series.History:
        return series.History.from_arrays(self._fitted.history)
