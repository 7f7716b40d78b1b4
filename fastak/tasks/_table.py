"""The estimators for tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fastak import _checks
from fastak.auto_model import Folder, Unset
from fastak.blocks import StructuredDataBlock, StructuredDataInput
from fastak.tasks._task import Classifier, Regressor, Task


class _TableTask(Task):
    column_names: Sequence[str] | None
    column_types: Mapping[str, str] | None
    missing_values: Sequence[Any] | None
    read_options: Mapping[str, Any] | None
    pretrained: bool | Folder = None  # the first release's pickles lack it

    def _build_graph(self) -> tuple[Any, Any]:
        table = StructuredDataInput(
            self.column_names,
            self.column_types,
            missing_values=self.missing_values,
            read_options=self.read_options,
        )
        return table, self._head()(StructuredDataBlock(pretrained=self.pretrained)(table))


class StructuredDataClassifier(_TableTask, Classifier):
    """Classifies the rows of a DataFrame, an array or a file. `y` may be a column's name.

    The arguments are those of `AutoModel`, `ClassificationHead` and `StructuredDataInput`, and
    `StructuredDataBlock`'s `pretrained`. The families for `models` are "trees", "linear" and "mlp";
    and with a column of text or images, "pretrained" and "fine_tuned".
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
        threshold: float = 0.5,
    ) -> None:
        self._keep(locals())


class StructuredDataRegressor(_TableTask, Regressor):
    """Predicts one or more numbers from each row of a table.

    The arguments are as for `StructuredDataClassifier`, with those of `RegressionHead`.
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
    ) -> None:
        self._keep(locals())
