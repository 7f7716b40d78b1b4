"""The estimators for tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fastak import _checks
from fastak.auto_model import Folder, Unset
from fastak.blocks import MonotoneBlock, StructuredDataBlock, StructuredDataInput
from fastak.tasks._explaining import Explaining
from fastak.tasks._task import Classifier, Regressor


class _TableTask(Explaining):
    column_names: Sequence[str] | None
    column_types: Mapping[str, str] | None
    missing_values: Sequence[Any] | None
    read_options: Mapping[str, Any] | None
    pretrained: bool | Folder
    monotone: Mapping[str, int] | None

    def _build_graph(self) -> tuple[Any, Any]:
        table = StructuredDataInput(
            self.column_names,
            self.column_types,
            missing_values=self.missing_values,
            read_options=self.read_options,
        )
        block = StructuredDataBlock(pretrained=self.pretrained)
        if self.monotone is not None and self.monotone != {}:
            block = MonotoneBlock(self.monotone, self.pretrained)
        return table, self._head()(block(table))


class StructuredDataClassifier(_TableTask, Classifier):
    """Classifies the rows of a DataFrame, an array or a file. `y` may be a column's name.

    Example:
        >>> model = ak.StructuredDataClassifier(time_limit=60).fit("train.csv", "churn")
        >>> model.predict_proba("new.csv")

    Args:
        column_names: Names for an array, or for a file without a header.
        column_types: By name, where the inferred one is wrong: "numerical", "categorical", "date",
            "text", "image" or "ignore".
        num_classes: The number of classes, which is checked against `y`.
        multi_label: A row may have several labels, or none.
        loss: A Keras loss, its name, or a function. Unset, cross-entropy.
        metrics: More scores to report: names such as "f1", functions, or Keras metrics.
        project_name: With `directory`, where the search is kept so that it can be resumed.
        max_trials: The most models to try. Without `time_limit`, there is then no limit on time.
        directory: Holds the folder `project_name`. With neither given, nothing is left on disk.
        objective: The score that ranks models: "val_loss", or a metric such as "f1".
        tuner: "greedy", "random", "hyperband", "bayesian", or a KerasTuner oracle.
        overwrite: Start afresh, even if the folder holds this search.
        seed: Decides the split, the initial weights and the search. Unset, one is drawn.
        max_model_size: The most parameters in the delivered model.
        time_limit: Seconds for the whole `fit`. With neither limit it ends within 300 s.
        models: The families to search, of "trees", "linear", "kernel", "mlp" and "realmlp"; and
            with a column of text or images, "pretrained" and "fine_tuned".
        optimizer: A name or a Keras optimizer, for networks. Unset, it is searched.
        learning_rate: The networks' peak rate. Unset, it is searched.
        ensemble: Deliver a blend of trials if that is better than the best one.
        refit: Train the winner again on all rows, validation rows included.
        kernels: "auto" falls back when cuDNN fails, "cudnn" raises, and "generic" never uses it.
        parallel_trials: How many trials to run at a time, on Ray.
        distribution_strategy: A `tf.distribute` strategy or a `DataParallel`, for several devices.
        verbose: 0 is silent, 1 shows progress, and 2 shows it as plain lines.
        missing_values: Numbers or strings that mark a gap, besides the usual spellings.
        read_options: Overrides what is detected in a file, such as `{"dayfirst": True}`.
        pretrained: True tries only pretrained models, False none, and None those that suit the data
            and the time. A folder, or "owner/name" on the Hugging Face hub, names a checkpoint.
        pos_label: Which of two classes is the positive one. Unset, 1, True or the rarer one.
        threshold: The probability above which the answer is yes, or "auto" for the best one.
        squeeze: `predict` gives `(n,)` for one target, as scikit-learn does, and not `(n, 1)`.
        monotone: By column, 1 if the prediction may never fall with it, or -1 if never rise.
    """

    @_checks.strict
    def __init__(
        self,
        column_names: Sequence[str] | None = None,
        column_types: Mapping[str, str] | None = None,
        num_classes: int | None = None,
        multi_label: bool = False,
        loss: Any = None,
        metrics: Any = None,
        project_name: str = Unset("structured_data_classifier"),
        max_trials: int | None = None,
        directory: Folder = None,
        objective: Any = "val_loss",
        tuner: Any = None,
        overwrite: bool = False,
        seed: int | None = None,
        max_model_size: int | None = None,
        *,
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
        missing_values: Sequence[Any] | None = None,
        read_options: Mapping[str, Any] | None = None,
        pretrained: bool | Folder = None,
        pos_label: Any = None,
        threshold: float | str = 0.5,
        squeeze: bool = False,
        monotone: Mapping[str, int] | None = None,
    ) -> None:
        self._keep(locals())


class StructuredDataRegressor(_TableTask, Regressor):
    """Predicts one or more numbers from each row of a table.

    Example:
        >>> model = ak.StructuredDataRegressor(quantiles=[0.1, 0.9]).fit("sold.csv", "price")
        >>> model.predict_quantiles("for_sale.csv")

    Args:
        column_names: Names for an array, or for a file without a header.
        column_types: By name, where the inferred one is wrong: "numerical", "categorical", "date",
            "text", "image" or "ignore".
        output_dim: The number of targets, which is checked against `y`.
        loss: A Keras loss, its name, or a function, in the targets' units.
        metrics: More scores to report: names such as "mae", functions, or Keras metrics.
        project_name: With `directory`, where the search is kept so that it can be resumed.
        max_trials: The most models to try. Without `time_limit`, there is then no limit on time.
        directory: Holds the folder `project_name`. With neither given, nothing is left on disk.
        objective: The score that ranks models: "val_loss", or a metric such as "mae".
        tuner: "greedy", "random", "hyperband", "bayesian", or a KerasTuner oracle.
        overwrite: Start afresh, even if the folder holds this search.
        seed: Decides the split, the initial weights and the search. Unset, one is drawn.
        max_model_size: The most parameters in the delivered model.
        time_limit: Seconds for the whole `fit`. With neither limit it ends within 300 s.
        models: The families to search, of "trees", "linear", "kernel", "mlp" and "realmlp"; and
            with a column of text or images, "pretrained" and "fine_tuned".
        optimizer: A name or a Keras optimizer, for networks. Unset, it is searched.
        learning_rate: The networks' peak rate. Unset, it is searched.
        ensemble: Deliver a blend of trials if that is better than the best one.
        refit: Train the winner again on all rows, validation rows included.
        kernels: "auto" falls back when cuDNN fails, "cudnn" raises, and "generic" never uses it.
        parallel_trials: How many trials to run at a time, on Ray.
        distribution_strategy: A `tf.distribute` strategy or a `DataParallel`, for several devices.
        verbose: 0 is silent, 1 shows progress, and 2 shows it as plain lines.
        missing_values: Numbers or strings that mark a gap, besides the usual spellings.
        read_options: Overrides what is detected in a file, such as `{"dayfirst": True}`.
        pretrained: True tries only pretrained models, False none, and None those that suit the data
            and the time. A folder, or "owner/name" on the Hugging Face hub, names a checkpoint.
        quantiles: Levels for `predict_quantiles`, such as `[0.1, 0.9]`.
        non_negative: Keep predictions at or above 0. Unset, True for each target that is.
        squeeze: `predict` gives `(n,)` for one target, as scikit-learn does, and not `(n, 1)`.
        monotone: By column, 1 if the prediction may never fall with it, or -1 if never rise.
    """

    @_checks.strict
    def __init__(
        self,
        column_names: Sequence[str] | None = None,
        column_types: Mapping[str, str] | None = None,
        output_dim: int | None = None,
        loss: Any = "mean_squared_error",
        metrics: Any = None,
        project_name: str = Unset("structured_data_regressor"),
        max_trials: int | None = None,
        directory: Folder = None,
        objective: Any = "val_loss",
        tuner: Any = None,
        overwrite: bool = False,
        seed: int | None = None,
        max_model_size: int | None = None,
        *,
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
        missing_values: Sequence[Any] | None = None,
        read_options: Mapping[str, Any] | None = None,
        pretrained: bool | Folder = None,
        quantiles: Sequence[float] | None = None,
        non_negative: bool | None = None,
        squeeze: bool = False,
        monotone: Mapping[str, int] | None = None,
    ) -> None:
        self._keep(locals())
